"""The motion network. It is small because it learns from a few hundred videos, and on a CPU."""

import math

import chainer
from chainer import Variable
from numpy.typing import NDArray

from resnet3d.model import HE
from stair_core import nn


class MotionNet(chainer.Chain):
    """Motion clips (N, T, size, size, 3) to logits. A unit of the last convolution sees 15 fields."""

    def __init__(self, n_classes: int, size: int, width: int, dropout: float) -> None:
        super().__init__()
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

    def forward(self, x: Variable, keys: NDArray | None = None) -> Variable:
        h = self.conv3(self.conv2(self.conv1(x)))
        h = self.pool(self.conv5(self.conv4(h)))
        return self.fc(self.dropout(nn.global_mean(h), keys))
