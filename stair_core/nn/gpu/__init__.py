"""The GPU back end (see `stair_core.nn.backend`): cuDNN convolves, cuBLAS multiplies, and our kernels do the rest.

Nothing here waits for the GPU, except the first use of a convolution's shape, which times cuDNN's engines.
"""

from stair_core.nn.gpu.channelwise import batch_norm_backward, batch_norm_forward, bias_relu_backward
from stair_core.nn.gpu.conv import conv_backward, conv_forward
from stair_core.nn.gpu.linear import linear_backward, linear_forward
from stair_core.nn.gpu.lrn import lrn_backward, lrn_forward
from stair_core.nn.gpu.lstm import lstm_backward, lstm_forward
from stair_core.nn.gpu.pointwise import dropout, normalize
from stair_core.nn.gpu.pool import max_pool_backward, max_pool_forward
from stair_core.nn.gpu.sgd import sgd_update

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
    "sgd_update",
]
