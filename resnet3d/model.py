"""3D ResNets (Hara, Kataoka and Satoh, 2018). The paper's has depth 34 and shortcut B."""

import functools
from collections.abc import Callable

import chainer
import chainer.functions as F
from chainer import Variable

from stair_core import nn
from stair_core.errors import UsageError

HE = chainer.initializers.HeNormal(fan_option="fan_out")


class Identity(chainer.Link):
    def forward(self, x: Variable) -> Variable:
        return x


class PaddedShortcut(chainer.Link):
    """Shortcut A: subsample, and append channels of zeros."""

    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.extra = out_channels - in_channels

    def forward(self, x: Variable) -> Variable:
        x = x[:, :: self.stride, :: self.stride, :: self.stride]
        return F.concat([x, self.xp.zeros((*x.shape[:-1], self.extra), x.dtype)], axis=-1)


def make_shortcut(kind: str, in_channels: int, out_channels: int, stride: int, ndim: int) -> chainer.Link:
    if stride == 1 and in_channels == out_channels:
        return Identity()
    if kind == "A":
        return PaddedShortcut(in_channels, out_channels, stride)
    return nn.ConvBN(in_channels, out_channels, (1,) * ndim, stride=stride, initialW=HE)


class BasicBlock(chainer.Chain):
    """Two 3x3x3 convolutions around a shortcut."""

    expansion = 1

    def __init__(self, in_channels: int, channels: int, stride: int, shortcut: str, ndim: int) -> None:
        super().__init__()
        with self.init_scope():
            self.conv1 = nn.ConvBN(in_channels, channels, (3,) * ndim, stride=stride, pad=1, relu=True, initialW=HE)
            self.conv2 = nn.ConvBNAddReLU(channels, channels, (3,) * ndim, pad=1, initialW=HE)
            self.shortcut = make_shortcut(shortcut, in_channels, channels, stride, ndim)

    def forward(self, x: Variable) -> Variable:
        h = self.conv1(x)
        return self.conv2(h, add=self.shortcut(x))  # relu(bn(conv(h)) + shortcut(x))


class Bottleneck(chainer.Chain):
    """A narrow 3x3x3 convolution between two 1x1x1 ones, around a shortcut."""

    expansion = 4

    def __init__(
        self, in_channels: int, channels: int, stride: int, shortcut: str, ndim: int, widen: int = 1, groups: int = 1
    ) -> None:
        super().__init__()
        inner, out_channels = channels * widen, channels * self.expansion
        with self.init_scope():
            self.conv1 = nn.ConvBN(in_channels, inner, (1,) * ndim, relu=True, initialW=HE)
            self.conv2 = nn.ConvBN(inner, inner, (3,) * ndim, stride, pad=1, relu=True, groups=groups, initialW=HE)
            self.conv3 = nn.ConvBNAddReLU(inner, out_channels, (1,) * ndim, initialW=HE)
            self.shortcut = make_shortcut(shortcut, in_channels, out_channels, stride, ndim)

    def forward(self, x: Variable) -> Variable:
        h = self.conv2(self.conv1(x))
        return self.conv3(h, add=self.shortcut(x))  # relu(bn(conv(h)) + shortcut(x))


Block = type[BasicBlock] | type[Bottleneck]

# depth: the kind of block, and how many each stage has
DEPTHS: dict[int, tuple[Block, tuple[int, int, int, int]]] = {
    10: (BasicBlock, (1, 1, 1, 1)),
    14: (Bottleneck, (1, 1, 1, 1)),
    18: (BasicBlock, (2, 2, 2, 2)),
    34: (BasicBlock, (3, 4, 6, 3)),
    50: (Bottleneck, (3, 4, 6, 3)),
    101: (Bottleneck, (3, 4, 23, 3)),
}


class Stage(chainer.ChainList):
    """Blocks of one width. `chainer.Sequential` would save three or more of them under each other's names."""

    def __init__(
        self,
        block: Callable[..., chainer.Link],
        count: int,
        in_channels: int,
        channels: int,
        out_channels: int,
        stride: int,
    ) -> None:
        super().__init__(
            block(in_channels, channels, stride), *(block(out_channels, channels, 1) for _ in range(count - 1))
        )

    def forward(self, x: Variable) -> Variable:
        for block in self:
            x = block(x)
        return x


class ResNet3D(nn.Model):
    """Clips (N, 3, T, H, W) of any length and size to logits (N, classes).

    With `ndim` 2 and shortcut B it is He et al.'s network for pictures (N, 3, H, W). `bottleneck` goes to those blocks.
    """

    def __init__(
        self, n_classes: int, depth: int = 34, shortcut: str = "B", width: int = 64, ndim: int = 3, **bottleneck: int
    ) -> None:
        super().__init__(shape=(3, *"THW"[-ndim:]))
        if depth not in DEPTHS:
            raise UsageError(f"there is no 3D ResNet of depth {depth}. Choose from {', '.join(map(str, DEPTHS))}.")
        if shortcut not in ("A", "B"):
            raise UsageError(f"there is no shortcut {shortcut!r}. Choose A (zero channels) or B (a convolution).")
        kind, counts = DEPTHS[depth]
        if bottleneck and kind is not Bottleneck:
            raise UsageError(
                f"{type(self).__name__} is made of bottlenecks, so its depth is 14, 50 or 101, not {depth}."
            )
        block, wide = functools.partial(kind, shortcut=shortcut, ndim=ndim, **bottleneck), width * kind.expansion
        with self.init_scope():
            self.conv1 = nn.ConvBN(3, width, (7,) * ndim, stride=(1, 2, 2)[-ndim:], pad=3, relu=True, initialW=HE)
            self.pool = nn.MaxPool(ksize=3, stride=2, pad=1, cover_all=False)
            self.layer1 = Stage(block, counts[0], width, width, wide, stride=1)
            self.layer2 = Stage(block, counts[1], wide, 2 * width, 2 * wide, stride=2)
            self.layer3 = Stage(block, counts[2], 2 * wide, 4 * width, 4 * wide, stride=2)
            self.layer4 = Stage(block, counts[3], 4 * wide, 8 * width, 8 * wide, stride=2)
            self.fc = nn.Linear(8 * wide, n_classes, initialW=chainer.initializers.Normal(0.01))

    def activations(self, h: Variable) -> nn.Activations:
        yield "conv1", (h := self.conv1(h))
        yield "pool1", (h := self.pool(h))
        yield "layer1", (h := self.layer1(h))
        yield "layer2", (h := self.layer2(h))
        yield "layer3", (h := self.layer3(h))
        yield "layer4", (h := self.layer4(h))
        yield "pool5", (h := nn.global_mean(h))
        yield "fc", self.fc(h)


class ResNeXt3D(ResNet3D):
    """ResNeXt (Xie et al. 2017): bottlenecks twice as wide, whose 3x3x3 convolutions have `cardinality` groups."""

    def __init__(
        self, n_classes: int, depth: int = 101, shortcut: str = "B", width: int = 64, cardinality: int = 32
    ) -> None:
        if 2 * width % cardinality:
            raise UsageError(
                f"a cardinality of {cardinality} does not divide the {2 * width} channels of width {width}."
            )
        super().__init__(n_classes, depth, shortcut, width, widen=2, groups=cardinality)


class WideResNet3D(ResNet3D):
    """Wide ResNet (Zagoruyko and Komodakis 2016) with k = 2: bottlenecks twice as wide."""

    def __init__(self, n_classes: int, depth: int = 50, shortcut: str = "B", width: int = 64) -> None:
        super().__init__(n_classes, depth, shortcut, width, widen=2)
