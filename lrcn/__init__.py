"""LRCN: AlexNet on each frame, then an LSTM.

The paper's Table 6 gives 87.2% on UCF101 and 53.3% on HMDB51, and nothing on STAIR Actions. 44 million parameters.
"""

from typing import TYPE_CHECKING

from stair_core.exports import lazily

if TYPE_CHECKING:
    from lrcn.model import LRCN

__all__ = ["LRCN"]
__getattr__ = lazily(__name__, LRCN="lrcn.model")
