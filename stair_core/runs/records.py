"""A run's recipe.json and metrics.json. They hold facts; what follows from those is worked out when they are read."""

import re
from typing import Any, Self

import msgspec
from msgspec.structs import asdict, replace

from stair_core.runs.data_record import Counts, DatasetId, DatasetRecord

FORMAT = 2
RANDOM = "random"  # the `init` of a network that starts from no weights


class Training(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How a network was trained, beyond what its recipe says."""

    init: str = RANDOM
    init_settings: dict[str, Any] = {}  # the recipe's fields that came with those weights
    norm_views: tuple[int, ...] = ()  # the views that one batch norm saw at once; several if a resume changed them
    fps: float | None = None  # of the training videos, to which slower ones are raised


class Record(Training, frozen=True, kw_only=True):
    """recipe.json: what was run, and on what."""

    name: str
    kind: str
    recipe: dict[str, Any]  # a fusion has its own settings, and each part's recipe under the part's kind
    dataset: DatasetRecord
    parts: dict[str, Training] = {}  # of a fusion, by kind
    versions: dict[str, str] = {}

    def __post_init__(self) -> None:
        for fields in [self.recipe.get(kind) for kind in self.parts] or [self.recipe]:
            if not isinstance(fields, dict) or not fields.keys() >= {"name", "epochs", "seed"}:
                raise ValueError("a recipe needs the keys `name`, `epochs` and `seed`")

    @property
    def networks(self) -> list[Self]:
        """The record itself, or one for each part of a fusion."""
        return [
            replace(self, name=self.recipe[kind]["name"], kind=kind, recipe=self.recipe[kind], parts={}, **asdict(part))
            for kind, part in self.parts.items()
        ] or [self]

    @property
    def training(self) -> Training:
        return Training(**{name: getattr(self, name) for name in Training.__struct_fields__})

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        if content.pop("format") == 1:
            deviations = "\n".join(content.pop("deviations", ()))
            recipes = {kind: own for kind, own in content.get("recipe", {}).items() if isinstance(own, dict)}
            content["parts"] = {kind: _part_of_format_1(kind, own, deviations) for kind, own in recipes.items()}
        return msgspec.convert(content, cls)

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, "name": self.name} | msgspec.to_builtins(self)


def _part_of_format_1(kind: str, fields: dict[str, Any], deviations: str) -> Training:
    """Format 1 told of a part's weights only in a sentence, and only if they were not the recipe's."""
    other = re.search(rf"^{re.escape(kind)}: It starts from (.*) weights, where", deviations, re.MULTILINE)
    settings: dict[str, Any] = {name: fields[name] for name in ("mean", "std") if name in fields}
    return Training(init=other[1] if other else fields.get("pretrained") or RANDOM, init_settings=settings)


class ClassAccuracy(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    videos: int
    top1: float | None  # None without videos


class Accuracy(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    video_top1: float
    video_top5: float
    clip_top1: float | None  # over the test protocol's single views; a fusion has none
    interval: tuple[float, float]  # 95%, of video_top1
    per_class: dict[str, ClassAccuracy]

    @property
    def chance(self) -> float:
        return 1 / len(self.per_class)

    @property
    def commonest(self) -> float:
        """The accuracy of always answering with the class that has the most videos."""
        counts = [own.videos for own in self.per_class.values()]
        return max(counts) / sum(counts)

    @property
    def top5(self) -> float | None:
        """`video_top5`, if there are classes enough for it to mean something."""
        return self.video_top5 if len(self.per_class) >= 10 else None


class Scored(Counts, frozen=True, kw_only=True):
    scored: int
    seen_in_training: int


class Metrics(Accuracy, frozen=True, kw_only=True):
    """metrics.json: how a model did, and on what."""

    dataset: DatasetId
    videos: Scored
    alternatives: dict[str, Accuracy] = {}  # of a fusion's other rules; in the file, each is an entry of the top level

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        if content.pop("format") == 1:
            content = {key: own for key, own in content.items() if key not in ("not_comparable", "validation_used_for")}
        others = [key for key, own in content.items() if isinstance(own, dict) and "interval" in own]
        content["alternatives"] = {key: content.pop(key) for key in others}
        return msgspec.convert(content, cls)

    def to_json(self) -> dict[str, Any]:
        content = msgspec.to_builtins(self)
        alternatives = content.pop("alternatives")
        return {"format": FORMAT, **content, **alternatives}
