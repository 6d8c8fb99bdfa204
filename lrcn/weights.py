"""ImageNet weights for LRCN's AlexNet, from Caffe or from torchvision."""

from lrcn.model import LRCN
from stair_core import nn
from stair_core.weights import IMAGENET, Pretrained, Published, from_bgr, is_caffe, locate, read_tensors, translate

NAMES = {
    "bvlc-alexnet": Published(
        "http://dl.caffe.berkeleyvision.org/bvlc_alexnet.caffemodel", "sha1:9116a64c0fbe4459d18f4bb6b56d647b63920377"
    ),
    "torchvision-alexnet": Published(
        "https://download.pytorch.org/models/alexnet-owt-7be5be79.pth",
        "sha256:7be5be791159472b1fbf3c69796f7cb30dca7ad8466c2df70058c37116cdee02",
    ),
}

OUR_LAYERS = ("cnn/conv1", "cnn/conv2", "cnn/conv3", "cnn/conv4", "cnn/conv5", "cnn/fc6")
# variant: their names for those layers, then their two layers after fc6
THEIR_LAYERS = {
    "bvlc": (("conv1", "conv2", "conv3", "conv4", "conv5", "fc6"), ("fc7", "fc8")),
    "torchvision": (
        ("features.0", "features.3", "features.6", "features.8", "features.10", "classifier.1"),
        ("classifier.4", "classifier.6"),
    ),
}
# Caffe subtracts a mean image; these are about its channel means.
PREPROCESSING = {"bvlc": {"mean": (123.0, 117.0, 104.0), "std": (1.0, 1.0, 1.0)}, "torchvision": IMAGENET}


def load(name_or_path: str) -> Pretrained:
    """The layers up to fc6. The LSTM and the last layer are learnt afresh."""
    path = locate(name_or_path, NAMES)
    variant = "bvlc" if is_caffe(path) else "torchvision"
    used, unused = THEIR_LAYERS[variant]
    with nn.skip_init():
        model = LRCN(1, variant=variant)
    layers = dict(zip(OUR_LAYERS, used, strict=True))
    expected = f"the {variant} AlexNet"
    arrays = translate(path, read_tensors(path), model, layers.get, unused, expected)
    if variant == "bvlc":
        arrays["cnn/conv1/W"] = from_bgr(arrays["cnn/conv1/W"])
    return Pretrained(arrays, {"variant": variant, **PREPROCESSING[variant]}, name_or_path, taken_for=expected)
