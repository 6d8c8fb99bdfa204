"""3D ResNets on clips.

The paper's Tables 5 and 6 give 76.5% on STAIR Actions for ResNet-34 on 30 frames. 64 million parameters.
"""

from typing import TYPE_CHECKING

from stair_core.exports import lazily

if TYPE_CHECKING:
    from resnet3d.model import ResNet3D

__all__ = ["ResNet3D"]
__getattr__ = lazily(__name__, ResNet3D="resnet3d.model")
