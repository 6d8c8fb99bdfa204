"""CNN-M-2048, the network of both streams (Simonyan and Zisserman, 2014)."""

import chainer
from chainer import Variable

from stair_core import nn
from stair_core.models.sizes import LayerShape, output_side, scaled

HE = chainer.initializers.HeNormal()
POOL = LayerShape(ksize=3, stride=2, cover_all=True)


class CNNM(nn.Model):
    """Frames (N, 3, size, size) or stacks of flow fields (N, 20, size, size) to logits (N, classes)."""

    def __init__(
        self, n_classes: int, in_channels: int = 3, size: int = 224, dropout: float = 0.5, width: float = 1.0
    ) -> None:
        super().__init__(shape=(in_channels, size, size))
        c1, c2, c3, f6, f7 = (scaled(channels, width) for channels in (96, 256, 512, 4096, 2048))
        side = output_side(size, [LayerShape(7, 2), POOL, LayerShape(5, 2, 1), POOL, POOL])
        self.spatial = in_channels == 3
        with self.init_scope():
            self.conv1 = nn.Conv(2, in_channels, c1, ksize=7, stride=2, relu=True, initialW=HE)
            self.conv2 = nn.Conv(2, c1, c2, ksize=5, stride=2, pad=1, relu=True, initialW=HE)
            self.conv3 = nn.Conv(2, c2, c3, ksize=3, pad=1, relu=True, initialW=HE)
            self.conv4 = nn.Conv(2, c3, c3, ksize=3, pad=1, relu=True, initialW=HE)
            self.conv5 = nn.Conv(2, c3, c3, ksize=3, pad=1, relu=True, initialW=HE)
            self.fc6 = nn.Linear(c3 * side * side, f6, relu=True, initialW=HE)
            self.fc7 = nn.Linear(f6, f7, relu=True, initialW=HE)
            self.fc = nn.Linear(f7, n_classes, initialW=chainer.initializers.Normal(0.01))
            self.norm = nn.LRN()
            self.pool = nn.MaxPool(*POOL)
            self.drop6 = nn.Dropout(dropout, salt=6)
            self.drop7 = nn.Dropout(dropout, salt=7)

    def activations(self, h: Variable) -> nn.Activations:
        yield "conv1", (h := self.conv1(h))
        yield "pool1", (h := self.pool(self.norm(h)))
        yield "conv2", (h := self.conv2(h))
        yield "pool2", (h := self.pool(self.norm(h) if self.spatial else h))
        yield "conv3", (h := self.conv3(h))
        yield "conv4", (h := self.conv4(h))
        yield "conv5", (h := self.conv5(h))
        yield "pool5", (h := self.pool(h))
        yield "fc6", (h := self.fc6(nn.flatten(h)))
        yield "fc7", (h := self.fc7(self.drop6(h)))
        yield "fc", self.fc(self.drop7(h))
