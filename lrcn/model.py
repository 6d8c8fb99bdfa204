"""LRCN (Donahue et al., 2015): AlexNet's fc6 of each frame goes into one LSTM, which is read after the last frame."""

from typing import NamedTuple

import chainer
from chainer import Variable

from stair_core import nn
from stair_core.errors import UsageError
from stair_core.models.sizes import LayerShape, output_side, scaled

HE = chainer.initializers.HeNormal()


class Variant(NamedTuple):
    """Where the two published AlexNets differ."""

    channels: tuple[int, int, int, int, int]
    pad1: int
    groups: int
    lrn: bool
    cover_all: bool


VARIANTS = {
    "bvlc": Variant((96, 256, 384, 384, 256), pad1=0, groups=2, lrn=True, cover_all=True),
    "torchvision": Variant((64, 192, 384, 256, 256), pad1=2, groups=1, lrn=False, cover_all=False),
}


class AlexNet(nn.Model):
    """Frames (N, 3, size, size) to the activations of fc6 (N, 4096)."""

    def __init__(self, size: int, variant: Variant, width: float) -> None:
        super().__init__(shape=(3, size, size))
        c1, c2, c3, c4, c5 = (scaled(channels, width) for channels in variant.channels)
        pool = LayerShape(ksize=3, stride=2, cover_all=variant.cover_all)
        side = output_side(size, [LayerShape(11, 4, variant.pad1), pool, pool, pool])
        self.lrn = variant.lrn
        self.out_size = scaled(4096, width)
        with self.init_scope():
            self.conv1 = nn.Conv(2, 3, c1, ksize=11, stride=4, pad=variant.pad1, relu=True, initialW=HE)
            self.conv2 = nn.Conv(2, c1, c2, ksize=5, pad=2, groups=variant.groups, relu=True, initialW=HE)
            self.conv3 = nn.Conv(2, c2, c3, ksize=3, pad=1, relu=True, initialW=HE)
            self.conv4 = nn.Conv(2, c3, c4, ksize=3, pad=1, groups=variant.groups, relu=True, initialW=HE)
            self.conv5 = nn.Conv(2, c4, c5, ksize=3, pad=1, groups=variant.groups, relu=True, initialW=HE)
            self.fc6 = nn.Linear(c5 * side * side, self.out_size, relu=True, initialW=HE)
            self.norm = nn.LRN(k=1, alpha=2e-5)  # Caffe's alpha, 1e-4, is divided by n = 5
            self.pool = nn.MaxPool(*pool)

    def activations(self, h: Variable) -> nn.Activations:
        yield "conv1", (h := self.conv1(h))
        yield "pool1", (h := self.pool(self.norm(h) if self.lrn else h))
        yield "conv2", (h := self.conv2(h))
        yield "pool2", (h := self.pool(self.norm(h) if self.lrn else h))
        yield "conv3", (h := self.conv3(h))
        yield "conv4", (h := self.conv4(h))
        yield "conv5", (h := self.conv5(h))
        yield "pool5", (h := self.pool(h))
        yield "fc6", self.fc6(nn.flatten(h))


class LRCN(nn.Model):
    """Clips (N, 3, T, size, size) to logits (N, classes)."""

    def __init__(
        self,
        n_classes: int,
        size: int = 224,
        variant: str = "bvlc",
        width: float = 1.0,
        hidden: int = 256,
        dropout: tuple[float, float] = (0.9, 0.5),
    ) -> None:
        super().__init__(shape=(3, "T", size, size))
        if variant not in VARIANTS:
            raise UsageError(f"there is no AlexNet variant {variant!r}. Choose {' or '.join(VARIANTS)}.")
        with self.init_scope():
            self.cnn = AlexNet(size, VARIANTS[variant], width)
            self.drop6 = nn.Dropout(dropout[0], salt=6)
            # Donahue's range, which keeps the gates from saturating on a pretrained fc6; wider for a narrow net.
            self.lstm = nn.LSTM(self.cnn.out_size, hidden, initialW=chainer.initializers.Uniform(0.01 / width))
            self.drop7 = nn.Dropout(dropout[1], salt=7)
            self.fc = nn.Linear(hidden, n_classes, initialW=chainer.initializers.Normal(0.01))

    def activations(self, h: Variable) -> nn.Activations:
        clips, frames, *frame_shape = h.shape
        for name, of_frames in self.cnn.activations(h.reshape(clips * frames, *frame_shape)):
            yield name, (h := of_frames.reshape(clips, frames, *of_frames.shape[1:]))
        yield "lstm", (h := self.lstm(self.drop6(h)))
        yield "fc", self.fc(self.drop7(h))
