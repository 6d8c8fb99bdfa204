"""Weight files of other frameworks, read into float32 arrays under names such as `conv1.weight`."""

import importlib.util
import pickle
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from stair_core.errors import StairError, UsageError
from stair_core.weights.caffe import read_caffe


class Tensors(dict[str, Any]):
    beside: frozenset[str] = frozenset()  # the other entries of a checkpoint, which tell what code wrote it


def is_caffe(path: Path) -> bool:
    return path.suffix.lower() == ".caffemodel"


def read_tensors(path: Path) -> Tensors:
    if path.suffix.lower() not in READERS:
        raise UsageError(f"{path} is not a weight file that can be imported: those end in {', '.join(READERS)}.")
    try:
        tensors = READERS[path.suffix.lower()](path)
        if not tensors:
            raise ValueError("it holds no weights")
        result = Tensors({name: np.asarray(tensor, np.float32) for name, tensor in tensors.items()})
        result.beside = getattr(tensors, "beside", result.beside)
        return result
    except (StairError, PermissionError):
        raise
    except Exception as error:  # on a damaged file the parsers raise errors of every kind
        raise StairError(
            f"{path} cannot be read as a {path.suffix} file: {str(error).strip() or type(error).__name__}. "
            "If it is cut off or damaged, delete it and download it again."
        ) from error


def read_torch(path: Path) -> Tensors:
    """A state dict, alone or as the entry `state_dict` of a checkpoint."""
    if not importlib.util.find_spec("torch"):
        raise StairError(f'reading {path} needs PyTorch. From the checkout, run: pip install ".[torch]"')
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):  # about pickle protocols, and of no use to our user
            content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        # PyTorch's own message advises loading it unsafely.
        raise ValueError("it is no plain state dict, and loading anything else could run code") from error
    state = content.get("state_dict", content) if isinstance(content, Mapping) else content
    if not (isinstance(state, Mapping) and all(map(torch.is_tensor, state.values()))):
        raise ValueError("it is neither a state dict nor a checkpoint with the entry `state_dict`")
    tensors = Tensors({str(name): tensor.detach().float().numpy() for name, tensor in state.items()})
    tensors.beside = frozenset(() if state is content else content)
    return tensors


READERS: dict[str, Callable[[Path], dict[str, Any]]] = {
    ".caffemodel": read_caffe,
    ".safetensors": safetensors.numpy.load_file,
    ".pth": read_torch,
    ".pt": read_torch,
    ".bin": read_torch,
}
