"""`stair demo`"""

from pathlib import Path

import click

from stair.commands.options import OUT_FOLDER, resource_options
from stair_core.parallel.devices import Resources


@click.command()
@click.option("--out", type=OUT_FOLDER, default=Path("runs/demo"), show_default=True, help="Folder for everything.")
@click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True, help="For videos and training."
)
@click.option("--cache", type=OUT_FOLDER, help="Folder for frames and flow. [default: cache, in --out]")
@resource_options
def demo(out: Path, seed: int, cache: Path | None, resources: Resources) -> None:
    """Draw a small set of videos, and run the whole paper on it."""
    from stair.demo.paper import run_paper
    from stair_core.cache.store import Cache

    click.echo(run_paper(out, seed, Cache(cache or out / "cache"), resources))
