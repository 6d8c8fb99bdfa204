"""Channels-last layers for Chainer, with fast back ends for the CPU and for cuDNN. See docs/layers.md."""

from stair_core.nn.check import self_check
from stair_core.nn.freezing import freeze
from stair_core.nn.functions import flatten, global_mean, normalize
from stair_core.nn.layer import configure, skip_init
from stair_core.nn.links import LRN, LSTM, Conv, ConvBN, ConvBNAddReLU, Dropout, Linear, MaxPool
from stair_core.nn.model import Activations, Model
from stair_core.nn.optimizer import MomentumSGD
from stair_core.nn.runtime import set_threads, use_gpu

__all__ = [
    "LRN",
    "LSTM",
    "Activations",
    "Conv",
    "ConvBN",
    "ConvBNAddReLU",
    "Dropout",
    "Linear",
    "MaxPool",
    "Model",
    "MomentumSGD",
    "configure",
    "flatten",
    "freeze",
    "global_mean",
    "normalize",
    "self_check",
    "set_threads",
    "skip_init",
    "use_gpu",
]
