"""The two-stream CNN: one CNN-M-2048 on a frame, one on optical flow, and their fusion.

The paper's Table 4 gives 70.4%, 54.1% and, fused, 73.7% on STAIR Actions. 91 million parameters in each stream.
"""

from typing import TYPE_CHECKING

from stair_core.exports import lazily, refuse_namesake

if TYPE_CHECKING:
    from two_stream.model import CNNM

refuse_namesake("flow")

__all__ = ["CNNM"]
__getattr__ = lazily(__name__, CNNM="two_stream.model")
