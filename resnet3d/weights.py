"""Weights for the 3D ResNets: Hara's, trained on video, and 2D ImageNet ones, inflated."""

import re
from pathlib import Path

from resnet3d.inflate import inflate
from resnet3d.model import DEPTHS, BasicBlock, Bottleneck, ResNet3D
from stair_core import nn
from stair_core.errors import StairError
from stair_core.runs.archive import Arrays
from stair_core.weights import IMAGENET, OnHub, Pretrained, locate, read_tensors, translate
from stair_core.weights.formats import Tensors

REVISIONS = {
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet34.a1_in1k": "0e8757122c4c09b15fb9300c0fd09b3fe89e28bf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
}
NAMES = {name: OnHub(name, revision) for name, revision in REVISIONS.items()}

PREPROCESSING = {
    "ImageNet": IMAGENET,
    "Hara's code of 2018": {"mean": (114.7748, 107.7354, 99.4750), "std": (1.0, 1.0, 1.0)},
    "Hara's code of 2020": {"mean": (110.7975, 103.3005, 96.2625), "std": (70.584, 69.1815, 69.7935)},
}
RECIPES = {"ResNet": "resnet3d", "ResNeXt": "resnext3d", "Wide ResNet": "wide-resnet3d"}


def load(name_or_path: str, frames: int | None = None, ndim: int = 3, family: str | None = None) -> Pretrained:
    """All layers but the last. `frames`, the length of the clips to be trained on, is for `inflate`.

    With `ndim` 2, the weights of a 2D network stay as they are. With `family`, no other of RECIPES is accepted.
    """
    path = locate(name_or_path, NAMES)
    saved = read_tensors(path)
    tensors = {name.removeprefix("module."): tensor for name, tensor in saved.items()}
    depth = _depth(path, tensors)
    found, bottleneck = _family(tensors)
    if (family := family or ("ResNet" if ndim == 2 else found)) != found:
        raise StairError(f"{path} is not a {family} but a {found}, which is for the recipe {RECIPES[found]}.")
    shortcut = "B" if any(".downsample." in name for name in tensors) else "A"
    if any(tensor.ndim == 4 for tensor in tensors.values()):
        tensors, origin = inflate(tensors, frames) if ndim == 3 else tensors, "ImageNet"
    else:
        origin = f"Hara's code of {_year(saved)}"
    with nn.skip_init():
        model = ResNet3D(1, depth, shortcut, ndim=ndim, **bottleneck)
    expected = f"a {'2D ' * (ndim == 2)}{family}-{depth} with shortcut {shortcut}"
    arrays = translate(path, tensors, model, their_layer, ["fc"], expected)
    groups = {"cardinality": bottleneck["groups"]} if family == "ResNeXt" else {}
    settings = {"depth": depth, "shortcut": shortcut, **groups, **PREPROCESSING[origin]}
    return Pretrained(arrays, settings, name_or_path, taken_for=f"{expected} from {origin}")


def _family(tensors: Arrays) -> tuple[str, dict[str, int]]:
    """Its name and what `ResNet3D` needs for it, by the first 3x3x3 convolution. `translate` checks all the rest."""
    match getattr(tensors.get("layer1.0.conv2.weight"), "shape", ()):
        case (128, 128, *_) if "layer1.0.conv3.weight" in tensors:
            return "Wide ResNet", {"widen": 2}
        case (128, in_group, *_) if "layer1.0.conv3.weight" in tensors and in_group and 128 % in_group == 0:
            return "ResNeXt", {"widen": 2, "groups": 128 // in_group}
    return "ResNet", {}


def _year(saved: Tensors) -> int:
    """The 2018 code saved its DataParallel wrapper and no scheduler, and its PyTorch did not count batches."""
    counted = any(name.endswith("num_batches_tracked") for name in saved)
    return 2020 if "scheduler" in saved.beside or (counted and "module.conv1.weight" not in saved) else 2018


def _depth(path: Path, tensors: Arrays) -> int:
    blocks = {match.groups() for name in tensors if (match := re.match(r"layer(\d)\.(\d+)\.", name))}
    counts = tuple(sum(stage == wanted for stage, _ in blocks) for wanted in "1234")
    block = Bottleneck if any(".conv3." in name for name in tensors) else BasicBlock
    for depth, layout in DEPTHS.items():
        if layout == (block, counts):
            return depth
    raise StairError(
        f"{path} is not a ResNet of depth {', '.join(map(str, DEPTHS))}: its four stages have {counts} blocks. "
        "docs/weights.md lists the files that fit."
    )


def their_layer(layer: str) -> str | None:
    """layer2/0/conv1/bn is their layer2.0.bn1, and layer2/0/shortcut/conv their layer2.0.downsample.0."""
    if layer == "fc":
        return None
    *block, unit, part = layer.split("/")
    if unit == "shortcut":
        return ".".join([*block, "downsample", "0" if part == "conv" else "1"])
    return ".".join([*block, unit.replace("conv", part)])
