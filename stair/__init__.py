"""The STAIR Actions paper's recognisers."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stair.prediction.recogniser import Recogniser


def load(path: str | os.PathLike[str], gpu: int | None = None) -> "Recogniser":
    """Open a run folder or its model.npz, to run on the CPU or on the GPU of that index."""
    from stair.catalogue import load_classifier
    from stair.prediction.recogniser import Recogniser
    from stair_core import nn

    classifier = load_classifier(Path(path))
    if gpu is not None:
        nn.use_gpu(gpu)
        nn.self_check()
        classifier.use(gpu)
    return Recogniser(classifier, gpu)
