"""Recognition without training: SigLIP compares a few frames with a sentence for each class."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from chainer import Variable
from numpy.typing import NDArray

from stair.models.recipes import ProbeRecipe
from stair.models.siglip import BIAS, SCALE, SIZE, WEIGHTS, WIDTH, Features, ImageTower, TextTower, squeeze
from stair.results.class_names import STAIR_CLASSES
from stair_core import nn
from stair_core.cache.source import Source
from stair_core.errors import UsageError
from stair_core.files import user_cache_dir, write_file
from stair_core.loading.views import View
from stair_core.models.network import Network
from stair_core.streams import FrameSpec, Pixels
from two_stream.views import RgbFrame

# Chosen on 162 training videos of nine UCF101 classes. Of eight prompts this one was best, with 154 right from two
# frames (143 from one, 152 from three); the bare name gave 144.
PROMPT = "a person {}"
FEWEST_VIEWS, MOST_VIEWS = 2, 8
FRAME_RATE = 4.0
SPACING = 10  # frames between the views of a longer video
WHOLE_SENTENCE = re.compile(r"(an?|the|no|nobody|nothing|empty|someone|somebody|people)\b")


class ZeroShotNet(nn.Model):
    """Pictures (N, 3, 224, 224) between -1 and 1 to logits. The rows of `fc` are the features of the classes' texts."""

    def __init__(self, n_classes: int) -> None:
        super().__init__(shape=(3, SIZE, SIZE))
        with self.init_scope():
            self.tower = ImageTower.pretrained()
            self.fc = nn.Linear(WIDTH, n_classes, initialW=0)

    def activations(self, h: Variable) -> nn.Activations:
        yield "tower", (h := self.tower(h))
        yield "fc", self.fc(h)


@dataclass(frozen=True)
class SqueezedFrame(RgbFrame):
    """A whole frame, resized as in SigLIP's training."""

    def read(self, source: Source, view: View, pixels: Pixels, affine: NDArray[np.float32]) -> None:
        pixels[...] = squeeze(source.frames(self.indices(source, view)))
        _, affine[0], affine[1] = self.normalisation


@dataclass(frozen=True, kw_only=True)
class ZeroShotRecipe(ProbeRecipe):
    kind: ClassVar[str] = "zero-shot"

    def build(self, n_classes: int) -> ZeroShotNet:
        return ZeroShotNet(n_classes)

    @property
    def input(self) -> RgbFrame:
        return SqueezedFrame(FrameSpec(self.short_side, FRAME_RATE), 1, 1, (127.5,) * 3, (127.5,) * 3)

    def test_views(self, source: Source) -> list[View]:
        """The middle frames of equal parts of the video."""
        count = source.count("frames")
        parts = min(max(round(count / SPACING), self.views), MOST_VIEWS)
        return [View((2 * part + 1) * count // (2 * parts)) for part in range(parts)]


class ZeroShot(Network):
    def __init__(self, classes: Sequence[str] | None = None) -> None:
        names = STAIR_CLASSES if classes is None else tuple(classes)
        if isinstance(classes, str) or len(names) < 2 or not all(isinstance(name, str) for name in names):
            raise UsageError(f"zero-shot needs a list of two or more names of classes, not {classes!r}")
        texts = text_features(prompts(names))  # first, so that the two towers are never held together
        super().__init__(ZeroShotRecipe(name="zero-shot", size=SIZE, views=FEWEST_VIEWS), names)
        self.link.fc.W.array[...], self.link.fc.b.array[...] = SCALE * texts, BIAS
        self.fps = FRAME_RATE


def prompts(classes: Sequence[str]) -> list[str]:
    """`brushing_teeth` and `BrushingTeeth` become "a person brushing teeth"; "an empty room" stays as it is."""
    names: dict[str, str] = {}
    for name in classes:
        words = " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).replace("'", ""))).lower()
        letters = [unicodedata.name(letter, "") for letter in words if letter.isalpha()]
        if not letters or not all(letter.startswith("LATIN") for letter in letters):
            raise UsageError(f"SigLIP knows only English, so it needs a translation of the class {name!r}.")
        prompt = words if WHOLE_SENTENCE.match(words) else PROMPT.format(words)
        if prompt in names:
            raise UsageError(f"the classes {names[prompt]!r} and {name!r} are the same words. Leave one out.")
        names[prompt] = name
    return list(names)


def text_features(texts: Sequence[str], folder: Path | None = None) -> Features:
    """(texts, 768). Each is computed once and kept: STAIR's hundred take longer than a video does.

    `folder` holds the user's copy of SigLIP's files, if they are not to be downloaded.
    """
    kept = user_cache_dir() / "zero-shot" / WEIGHTS.revision
    paths = [kept / hashlib.sha256(text.encode()).hexdigest() for text in texts]
    features = np.zeros((len(texts), WIDTH), np.float32)
    for row, path in zip(features, paths, strict=True):
        with suppress(OSError, ValueError):
            row[:] = np.fromfile(path, np.float32).reshape(WIDTH)
    if missing := np.flatnonzero(~np.isclose(np.linalg.norm(features, axis=1), 1)).tolist():
        features[missing] = TextTower.pretrained(folder).embed([texts[index] for index in missing])
        with suppress(OSError):  # a read-only cache only costs time
            for index in missing:
                write_file(paths[index], features[index].tobytes())
    return features
