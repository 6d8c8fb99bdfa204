"""The paper's figures and class groups, read from published.toml."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Accuracy:
    value: float  # top-1, in percent
    origin: str  # the paper's own run, or quoted
    note: str = ""


@dataclass(frozen=True, eq=False)
class PublishedDataset:
    title: str
    version: str
    splits: tuple[int, ...]
    size: dict[str, int]
    accuracy: dict[str, Accuracy]  # by model
    gaps: dict[str, str]  # why a model of the paper has no accuracy


def _dataset(entry: dict[str, Any]) -> PublishedDataset:
    sources = _FILE["sources"]
    accuracy = {model: Accuracy(cell["value"], **sources[cell["source"]]) for model, cell in entry["accuracy"].items()}
    return PublishedDataset(
        entry["title"], entry["version"], tuple(entry["splits"]), entry.get("size", {}), accuracy, entry.get("gaps", {})
    )


_FILE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))

DATASETS = {name: _dataset(entry) for name, entry in _FILE["datasets"].items()}
GROUPS: dict[str, list[str]] = _FILE["groups"]
HARD_GROUPS: dict[str, list[list[str]]] = _FILE["hard_groups"]
