"""The layers on the CPU: `stair_core.nn.backend.Backend`, in Numba and BLAS."""

from stair_core.nn.cpu.batch_norm import batch_norm_backward, batch_norm_forward
from stair_core.nn.cpu.conv import conv_backward, conv_forward
from stair_core.nn.cpu.dense import linear_backward, linear_forward, lstm_backward, lstm_forward
from stair_core.nn.cpu.elementwise import bias_relu_backward, dropout, normalize
from stair_core.nn.cpu.lrn import lrn_backward, lrn_forward
from stair_core.nn.cpu.pooling import max_pool_backward, max_pool_forward
from stair_core.nn.cpu.sgd import sgd_update
from stair_core.nn.cpu.threads import set_threads

__all__ = [
    "batch_norm_backward",
    "batch_norm_forward",
    "bias_relu_backward",
    "conv_backward",
    "conv_forward",
    "dropout",
    "linear_backward",
    "linear_forward",
    "lrn_backward",
    "lrn_forward",
    "lstm_backward",
    "lstm_forward",
    "max_pool_backward",
    "max_pool_forward",
    "normalize",
    "set_threads",
    "sgd_update",
]
