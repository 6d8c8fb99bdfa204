"""3D ResNets on clips.

The paper's Tables 5 and 6 give 76.5% on STAIR Actions for ResNet-34 on 30 frames. 64 million parameters.
Its lab later reached 81.68% on v1.1 with a ResNeXt-101 (48 million) that was pretrained on Kinetics.
"""

from typing import TYPE_CHECKING

from stair_core.exports import lazily

if TYPE_CHECKING:
    from resnet3d.model import ResNet3D, ResNeXt3D, WideResNet3D

__all__ = ["ResNeXt3D", "ResNet3D", "WideResNet3D"]
__getattr__ = lazily(__name__, **dict.fromkeys(__all__, "resnet3d.model"))
