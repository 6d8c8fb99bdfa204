"""The paper's figures and class groups, read from published.toml."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class PublishedAccuracy:
    value: float  # top-1, in percent
    origin: str  # the paper's own run, or quoted
    note: str = ""
    level: str = "video_top1"  # the attribute of a run's `Accuracy` that is measured in the same way
    unlike: str = ""  # why no run of ours can be set against it


@dataclass(frozen=True, eq=False)
class PublishedDataset:
    title: str
    version: str
    splits: int
    size: dict[str, int]
    accuracy: dict[str, PublishedAccuracy]  # by model
    gaps: dict[str, str]  # why a model of the paper has no accuracy


def _dataset(entry: dict[str, Any]) -> PublishedDataset:
    sources, cells = _FILE["sources"], entry["accuracy"].items()
    accuracy = {model: PublishedAccuracy(cell["value"], **sources[cell["source"]]) for model, cell in cells}
    size, gaps = entry.get("size", {}), entry.get("gaps", {})
    return PublishedDataset(entry["title"], entry["version"], entry["splits"], size, accuracy, gaps)


def fusion_model(kind: str) -> str:
    """The model whose row a fused run's main result fills."""
    return _FILE["fusions"].get(kind, kind)


_FILE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))

MODELS: dict[str, str] = _FILE["models"]
HEADINGS: dict[str, dict[str, str]] = _FILE["headings"]
DATASETS = {name: _dataset(entry) for name, entry in _FILE["datasets"].items()}
OWN_DATASET = DATASETS["stair"]
GROUPS: dict[str, list[str]] = _FILE["groups"]
HARD_GROUPS: dict[str, list[list[str]]] = _FILE["hard_groups"]
