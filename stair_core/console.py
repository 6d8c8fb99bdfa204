"""Messages and progress, on standard error and once for the whole job."""

import sys
from typing import Any

from stair_core.place import outer_job


def say(message: str) -> None:
    """Tell the user, once for the whole job."""
    job = outer_job()
    if not job or job.rank == 0:
        print(message, file=sys.stderr, flush=True)


class _Lines:
    """Gives each state of a bar a line of its own."""

    def write(self, text: str) -> None:
        if text := text.strip():
            print(text, file=sys.stderr, flush=True)


def progress_bar(label: str, total: int, unit: str, done: int = 0) -> Any:
    """A tqdm bar on rank 0. In a log file it writes a line now and then."""
    from tqdm import tqdm

    rank, _ = outer_job() or (0, 1)
    style: dict[str, Any] = {"mininterval": 0.2} if sys.stderr.isatty() else {"mininterval": 10, "file": _Lines()}
    return tqdm(desc=label, total=total, initial=done, unit=unit, disable=rank > 0, smoothing=0.02, **style)
