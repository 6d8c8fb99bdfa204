"""Finding, reading and renaming pretrained weights. The model packages hold the name maps. See docs/weights.md."""

from stair_core.weights.download import OnHub, Published, locate
from stair_core.weights.formats import is_caffe, read_tensors
from stair_core.weights.pretrained import IMAGENET, Pretrained, from_bgr, translate

__all__ = [
    "IMAGENET",
    "OnHub",
    "Pretrained",
    "Published",
    "from_bgr",
    "is_caffe",
    "locate",
    "read_tensors",
    "translate",
]
