"""Telling from its name which side of a split a folder or a list holds."""

import re
from collections.abc import Iterable
from typing import NamedTuple

TRAIN_WORDS = ("train", "training")
VAL_WORDS = ("val", "valid", "validation", "test", "validate", "eval", "evaluation", "dev", "testing")  # best first
_WORDS = (*TRAIN_WORDS, *VAL_WORDS)
_NAME = re.compile(rf"(|.*[\W_])({'|'.join(_WORDS)})((?:set|list|data|videos)?(?:[\W_\d].*)?)")


class SideName(NamedTuple):
    rank: int
    side: str  # train or val
    rest: str  # what the name has beside that word


def side_of(name: str) -> SideName | None:
    if not (match := _NAME.fullmatch(name.lower())):
        return None
    return SideName(_WORDS.index(match[2]), "train" if match[2] in TRAIN_WORDS else "val", f"{match[1]} {match[3]}")


def best_named(names: Iterable[str], side: str) -> list[str]:
    """Those that name the side with its best word: `val` comes before `test`."""
    ranks = {name: named.rank for name in names if (named := side_of(name)) and named.side == side}
    return [name for name, rank in ranks.items() if rank == min(ranks.values())]
