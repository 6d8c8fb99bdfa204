"""The motion network. It is small because it learns from a few hundred videos, and on a CPU."""

import math

import chainer
from chainer import Variable

from resnet3d.model import HE
from stair_core import nn


class MotionNet(nn.Model):
    """Motion clips (N, 3, T, size, size) to logits. A unit of the last convolution sees 15 fields."""

    def __init__(self, n_classes: int, size: int, width: int, dropout: float) -> None:
        super().__init__(shape=(3, "T", size, size))
        with self.init_scope():
            self.conv1 = nn.ConvBN(3, width, 3, stride=(1, 2, 2), pad=1, relu=True, initialW=HE)
            self.conv2 = nn.ConvBN(width, 2 * width, 3, stride=(1, 2, 2), pad=1, relu=True, initialW=HE)
            self.conv3 = nn.ConvBN(2 * width, 4 * width, 3, stride=2, pad=1, relu=True, initialW=HE)
            self.conv4 = nn.ConvBN(4 * width, 4 * width, (3, 1, 1), pad=(1, 0, 0), relu=True, initialW=HE)
            self.conv5 = nn.ConvBN(4 * width, 6 * width, 3, stride=(2, 1, 1), pad=1, relu=True, initialW=HE)
            side = math.ceil(size / 8)
            self.pool = nn.MaxPool((1, side, side), stride=1)  # anywhere in the window, however little of it moves
            self.dropout = nn.Dropout(dropout, salt=1)
            self.fc = nn.Linear(6 * width, n_classes, initialW=chainer.initializers.Normal(0.01))

    def activations(self, h: Variable) -> nn.Activations:
        for name in ("conv1", "conv2", "conv3", "conv4", "conv5"):
            yield name, (h := self[name](h))
        yield "pool5", (h := nn.global_mean(self.pool(h)))
        yield "fc", self.fc(self.dropout(h))
