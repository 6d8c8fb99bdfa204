"""`stair prepare`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from flow.settings import METHODS
from stair.commands.options import FOLDER, cache_option, dataset_options, resource_options
from stair_core.parallel.devices import Resources

if TYPE_CHECKING:
    from stair_core.streams import Stream

flow_option = click.option(
    "--flow", "method", type=click.Choice(list(METHODS)), help="Optical flow too, by this method."
)


def full_size_streams(method: str | None) -> list["Stream"]:
    """What the paper's recipes read."""
    from flow.spec import FlowSpec
    from stair_core.streams import FrameSpec

    return [FrameSpec(), FlowSpec(method=method)] if method else [FrameSpec()]


@click.command()
@click.argument("data", type=FOLDER)
@flow_option
@dataset_options
@cache_option
@resource_options
def prepare(
    data: Path, method: str | None, lists: Path | None, split: int, cache: Path | None, resources: Resources
) -> None:
    """Fill the cache for the paper's recipes ahead of time. Run it again to resume."""
    from stair_core.cache.store import Cache
    from stair_core.datasets import open_dataset
    from stair_core.place import own_share

    dataset, store = open_dataset(data, lists, split, whole=True), Cache(cache)
    dataset.refuse_inside(store.root)
    videos = [dataset.path(video) for video in own_share(dataset.videos)]
    failures = store.fill(videos, full_size_streams(method), resources)
    click.echo(f"{len(videos) - len(failures):,} of {len(videos):,} videos are ready in {store.root}")
    if failures:
        sys.exit(1)
