"""The `stair` command."""

import atexit
import gc

import click

from stair.commands import Commands
from stair_core.allocator import keep_freed_memory
from stair_core.errors import exit_on_error


@click.group(
    cls=Commands,
    package="stair.commands",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.version_option(package_name="stair-actions")
def stair() -> None:
    """Train, test and use the STAIR Actions paper's action recognisers."""


def main() -> None:
    keep_freed_memory()
    atexit.register(gc.freeze)  # or Python spends 0.4 s of its exit collecting the objects of Numba and Chainer
    with exit_on_error():
        stair(prog_name="stair")
