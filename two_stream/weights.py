"""ImageNet weights for the spatial net: Chatfield et al.'s CNN-M-2048, from Caffe."""

from stair_core import nn
from stair_core.errors import UsageError
from stair_core.weights import Pretrained, Published, from_bgr, is_caffe, locate, read_tensors, translate
from two_stream.model import CNNM

NAMES = {
    "cnn-m-2048": Published(
        "https://www.robots.ox.ac.uk/~vgg/software/deep_eval/releases/bvlc/VGG_CNN_M_2048.caffemodel", checksum=None
    )
}

LAYERS = {name: name for name in ("conv1", "conv2", "conv3", "conv4", "conv5", "fc6", "fc7")}
# It was trained with a mean image. These are the ImageNet channel means that Fast R-CNN uses in its place.
PREPROCESSING = {"mean": (122.7717, 115.9465, 102.9801), "std": (1.0, 1.0, 1.0)}


def load(name_or_path: str) -> Pretrained:
    """All layers but the last."""
    path = locate(name_or_path, NAMES)
    if not is_caffe(path):
        raise UsageError(f"{path} is not a .caffemodel, the only form in which CNN-M-2048 can be imported.")
    with nn.skip_init():
        model = CNNM(1, in_channels=3)
    arrays = translate(path, read_tensors(path), model, LAYERS.get, ["fc8"], "CNN-M-2048")
    arrays["conv1/W"] = from_bgr(arrays["conv1/W"])
    return Pretrained(arrays, dict(PREPROCESSING), name_or_path, taken_for="CNN-M-2048")
