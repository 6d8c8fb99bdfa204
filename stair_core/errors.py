"""Errors that are the user's to fix. The command prints them without a traceback."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class StairError(Exception):
    """The message names the file, the cause and the way out."""


class UsageError(StairError):
    """A wrong option or setting: exit status 2."""


class Reported(SystemExit):
    """Ends the process as failed, when another process of the job has printed the cause."""


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Around a program's main: print the user's errors as one line, and exit with their status."""
    try:
        yield
    except (StairError, OSError) as error:
        print(f"error: {error}", file=sys.stderr, flush=True)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except MemoryError as error:  # CuPy's OutOfMemoryError too
        print(f"error: out of memory. {error}", *getattr(error, "__notes__", ()), file=sys.stderr, flush=True)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit("interrupted")
