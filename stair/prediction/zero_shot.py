"""Recognition without training: SigLIP compares a few frames with a sentence for each class."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import chainer
import chainer.functions as F
import numpy as np

from stair.models.siglip import BIAS, SCALE, SIZE, WEIGHTS, WIDTH, Features, ImageTower, TextTower, logits
from stair.results.class_names import STAIR_CLASSES
from stair_core.cache.source import Source
from stair_core.errors import UsageError
from stair_core.files import user_cache_dir, write_file
from stair_core.models.classifier import Classifier, Probabilities, log_softmax
from stair_core.models.network import Network
from stair_core.nn.check import check_gpu
from stair_core.runs.archive import Arrays
from stair_core.streams import FrameSpec, Stream
from two_stream.views import RgbFrame

# Chosen on 162 training videos of nine UCF101 classes. Of eight prompts this one was best, with 154 right from two
# frames (143 from one, 152 from three); the bare name gave 144.
PROMPT = "a person {}"
FEWEST_FRAMES, MOST_FRAMES = 2, 8
FRAMES = FrameSpec(short_side=256, max_fps=4.0, crop_bars=True)
SPACING = 10  # of those frames, between the ones that are looked at in a longer video
WHOLE_SENTENCE = re.compile(r"(an?|the|no|nobody|nothing|empty|someone|somebody|people)\b")


class ZeroShotNet(chainer.Chain):
    """From pictures (N, 3, H, W) between -1 and 1 to logits."""

    def __init__(self, tower: ImageTower, texts: Features) -> None:
        super().__init__()
        self.add_persistent("texts", texts)
        with self.init_scope():
            self.tower = tower

    def forward(self, x: chainer.Variable) -> chainer.Variable:
        return SCALE * F.linear(self.tower(F.moveaxis(x, 1, -1)), self.texts) + BIAS


class ZeroShot(Classifier):
    input, size = RgbFrame(FRAMES, 1, 1, mean=(127.5,) * 3, std=(127.5,) * 3), SIZE

    def __init__(self, classes: Sequence[str] | None = None) -> None:
        self.classes = STAIR_CLASSES if classes is None else tuple(classes)
        if isinstance(classes, str) or len(self.classes) < 2 or not all(isinstance(name, str) for name in self.classes):
            raise UsageError(f"zero-shot needs a list of two or more names of classes, not {classes!r}")
        self.trained_on = np.zeros(0, np.uint64)
        self._texts = text_features(prompts(self.classes))  # first, so that the two towers are never held together
        self.link = ZeroShotNet(ImageTower.pretrained(), self._texts)
        self._latest: dict[bytes, Features] = {}

    @property
    def networks(self) -> tuple[Network, ...]:
        return ()

    @property
    def adapted_streams(self) -> tuple[Stream, ...]:
        return (FRAMES,)

    def features(self, source: Source) -> Features:
        return self._embedded(source).mean(axis=0)

    def _embedded(self, source: Source) -> Features:
        """(frames, 768), of the middles of equal parts of the video."""
        count = source.count("frames")
        parts = min(max(round(count / SPACING), FEWEST_FRAMES), MOST_FRAMES)
        frames = source.frames((2 * part + 1) * count // (2 * parts) for part in range(parts))
        keys = [hashlib.sha256(frame.data).digest() for frame in frames]
        # Windows that overlap by half share a frame, so each costs one.
        known = {key: row for key, row in self._latest.items() if key in keys}
        new = {key: frame for key, frame in zip(keys, frames, strict=True) if key not in known}
        self._latest = known = known | dict(zip(new, self.link.tower.embed(list(new.values())), strict=True))
        return np.stack([known[key] for key in keys])

    def score(self, source: Source) -> Probabilities:
        return np.exp(log_softmax(logits(self._embedded(source), self._texts))).mean(axis=0).astype(np.float32)

    def combine(self, probabilities: Sequence[Probabilities]) -> Probabilities:
        return probabilities[0]

    def use(self, gpu: int | None) -> None:
        if gpu is not None:
            check_gpu(gpu, "fast", "fp32")
        self.link.to_device("@numpy" if gpu is None else f"@cupy:{gpu}")

    def contents(self) -> tuple[dict[str, Any], Arrays]:
        raise UsageError("zero-shot has no model file. Load it again with the same classes.")


def prompts(classes: Sequence[str]) -> list[str]:
    """`brushing_teeth` and `BrushingTeeth` become "a person brushing teeth"; "an empty room" stays as it is."""
    names: dict[str, str] = {}
    for name in classes:
        words = " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).replace("'", ""))).lower()
        letters = [unicodedata.name(letter, "") for letter in words if letter.isalpha()]
        if not letters or not all(letter.startswith("LATIN") for letter in letters):
            raise UsageError(f"zero-shot knows only English, and cannot read the class {name!r}. Translate it.")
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
    if missing := list(np.flatnonzero(~np.isclose(np.linalg.norm(features, axis=1), 1))):
        features[missing] = TextTower.pretrained(folder).embed([texts[index] for index in missing])
        with suppress(OSError):  # a read-only cache only costs time
            for index in missing:
                write_file(paths[index], features[index].tobytes())
    return features
