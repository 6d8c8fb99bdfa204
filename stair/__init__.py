"""The STAIR Actions paper's recognisers."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from stair_core.errors import UsageError
from stair_core.exports import lazily, refuse_namesake

if TYPE_CHECKING:
    from stair.models.own import ClipRecipe
    from stair.prediction.recogniser import Recogniser
    from stair.training.video_dataset import VideoDataset
    from stair_core.models.classifier import Classifier
    from stair_core.models.recipe import Recipe

ZERO_SHOT = "zero-shot"

refuse_namesake("flow")

__all__ = ["ClipRecipe", "VideoDataset", "load"]
__getattr__ = lazily(__name__, ClipRecipe="stair.models.own", VideoDataset="stair.training.video_dataset")


def load(
    path: str | os.PathLike[str],
    gpu: int | None = None,
    *,
    recipe: "Recipe | str | None" = None,
    classes: Sequence[str] | None = None,
) -> "Recogniser":
    """Open a run folder or its model.npz, to run on the CPU or on the GPU of that index.

    A model of your own needs its `recipe`: the object, or "my_net.py:RECIPE". "zero-shot" tells `classes` apart by
    their names alone.
    """
    from stair.prediction.recogniser import Recogniser

    if path == ZERO_SHOT:
        from stair.prediction.zero_shot import ZeroShot

        classifier: Classifier = ZeroShot(classes)
    elif classes is not None:
        raise UsageError("only zero-shot takes classes: a trained model has its own.")
    else:
        from stair.catalogue import load_classifier

        classifier = load_classifier(Path(path), recipe)
    if gpu is not None:
        classifier.use(gpu)
    return Recogniser(classifier, gpu)
