"""SigLIP and DETR in `transformers`, to compare ours with."""

import re

import safetensors.torch
import torch
import transformers

from stair.models import detr, siglip


def siglip_tower(name):
    """`Vision` or `Text`."""
    model = getattr(transformers, f"Siglip{name}Model")
    return model.from_pretrained(siglip.WEIGHTS.repository, revision=siglip.WEIGHTS.revision)


def siglip_preprocessor(name):
    """`ImageProcessorPil` or `Tokenizer`."""
    model = getattr(transformers, f"Siglip{name}")
    return model.from_pretrained(siglip.WEIGHTS.repository, revision=siglip.WEIGHTS.revision)


def _resnet_name(name):
    """From timm's names, which the file has, to those of transformers' own ResNet, which needs no torchvision."""
    for theirs, wanted in {
        r"model\.conv1": "model.embedder.embedder.convolution",
        r"model\.bn1": "model.embedder.embedder.normalization",
        r"layer(\d)\.(\d+)": lambda found: f"encoder.stages.{int(found[1]) - 1}.layers.{found[2]}",
        r"\.conv(\d)": lambda found: f".layer.{int(found[1]) - 1}.convolution",
        r"\.bn(\d)": lambda found: f".layer.{int(found[1]) - 1}.normalization",
        r"downsample\.0": "shortcut.convolution",
        r"downsample\.1": "shortcut.normalization",
    }.items():
        name = re.sub(theirs, wanted, name)
    return name


def detr_model():
    tensors = safetensors.torch.load_file(detr.WEIGHTS.fetch())
    config = transformers.DetrConfig(backbone_config=transformers.ResNetConfig(out_features=["stage4"]), num_labels=91)
    state = {_resnet_name(name): tensor for name, tensor in tensors.items() if "num_batches" not in name}
    model, report = transformers.DetrForObjectDetection.from_pretrained(
        None, config=config, state_dict=state, output_loading_info=True
    )
    assert not any(report.values()), report
    return model


def channels_first(x):
    return torch.from_numpy(x).permute(0, 3, 1, 2)
