"""What timing has chosen, kept on disk for each kind of card, so that later processes need not time it again."""

import hashlib
from contextlib import suppress
from pathlib import Path

from cupy.cuda import runtime

from stair_core.files import user_cache_dir, write_file
from stair_core.nn.gpu import context, cudnn

VERSION = 1  # of the lists that a choice is a place in: the allowed engines, and the foldings


def recall(problem: object, count: int) -> int | None:
    """The place, among `count` options, of the one that was chosen before."""
    with suppress(OSError, ValueError):
        if (index := int(_path(problem).read_text())) in range(count):
            return index
    return None


def remember(problem: object, index: int) -> None:
    with suppress(OSError):  # a cache that is full or read-only costs only time
        write_file(_path(problem), b"%d" % index)


def _path(problem: object) -> Path:
    where = context.current()
    key = VERSION, where.card, where.processors, runtime.driverGetVersion(), cudnn.version(), problem
    return user_cache_dir() / "gpu-choices" / hashlib.sha256(repr(key).encode()).hexdigest()[:32]
