"""`stair prepare`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from flow.settings import METHODS
from stair.commands.options import FOLDER, cache_option, data_options, resource_options
from stair_core.errors import StairError, UsageError
from stair_core.parallel.devices import Resources

if TYPE_CHECKING:
    from stair.training.data import DataChoice
    from stair_core.datasets import Dataset
    from stair_core.streams import Stream

flow_option = click.option(
    "--flow", "method", type=click.Choice(list(METHODS)), help="Include optical flow, made by this method."
)


def full_size_streams(dataset: "Dataset", method: str | None) -> list["Stream"]:
    """What the paper's recipes read of it."""
    from flow.spec import FlowSpec
    from stair.training.data import rate_of, streams_for
    from stair_core.streams import FrameSpec

    if method and dataset.flow_dir:
        raise UsageError("--flow computes flow, and --flow-dir reads it: give only one of them")
    return streams_for(dataset, [FrameSpec(), FlowSpec(method=method)] if method else [FrameSpec()], rate_of(dataset))


@click.command()
@click.argument("data", type=FOLDER)
@flow_option
@data_options
@cache_option
@resource_options
def prepare(data: "DataChoice", method: str | None, cache: Path | None, resources: Resources) -> None:
    """Fill the cache for the paper's recipes ahead of time. Run it again to resume."""
    from stair_core.cache.store import Cache
    from stair_core.parallel.launch import take_share

    store = Cache(cache)
    try:
        dataset = data.open(cache=store)
    except StairError:  # data that cannot be trained on may still be scored
        dataset = data.open(cache=store, whole=True)
    videos, resources = take_share([dataset.file(video) for video in dataset.videos], resources)
    failures = store.fill(videos, full_size_streams(dataset, method), resources)
    click.echo(f"{len(videos) - len(failures):,} of {len(videos):,} videos are ready in {store.root}")
    if failures:
        sys.exit(1)
