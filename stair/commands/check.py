"""`stair check`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stair.commands.options import FOLDER, cache_option, data_options
from stair.commands.prepare import flow_option, full_size_streams

if TYPE_CHECKING:
    from stair.training.data import DataChoice


@click.command()
@click.argument("data", type=FOLDER)
@data_options
@flow_option
@cache_option
@click.option("--quick", is_flag=True, help="Decode only each video's first frame. Misses videos that are cut off.")
@click.option("--figure", type=click.Path(dir_okay=False, path_type=Path), help="Draw statistics (.png, .pdf, .svg).")
@click.option("--workers", type=click.IntRange(min=0), help="Decoding workers. [default: fitted to the cores]")
@click.option("--print-splits", is_flag=True, help="Only print the numbers of the splits that there are.")
def check(
    data: "DataChoice",
    method: str | None,
    cache: Path | None,
    quick: bool,
    figure: Path | None,
    workers: int | None,
    print_splits: bool,
) -> None:
    """Count a dataset's videos, find its faults, and estimate what `stair prepare` will take.

    The exit status is 1 if a video is missing or unreadable, a class is empty, or validation videos leak.
    """
    from stair_core.datasets import available_splits

    if print_splits and data.root:
        click.echo(" ".join(map(str, available_splits(data.root, data.lists))))
        return
    from stair.analysis.check.estimate import describe_cost
    from stair.analysis.check.survey import survey_dataset
    from stair.analysis.check.text import describe
    from stair_core.cache.store import Cache
    from stair_core.parallel.devices import cpu_count
    from stair_core.text import printable

    store = Cache(cache)
    dataset = data.open(cache=store)
    dataset.refuse_inside(*filter(None, [figure]))
    if figure:
        from stair.analysis.check.figure import draw_statistics
        from stair.figures.style import figure_format, save_figure
        from stair_core.files import Outputs

        figure_format(figure)  # a wrong name is refused before hours of decoding
        Outputs(figure.parent).check(figure)
    cores = cpu_count() if workers is None else min(max(workers, 1), cpu_count())
    survey = survey_dataset(dataset, quick, cores)
    click.echo("\n".join(map(printable, describe(survey))))
    click.echo("\n".join(map(printable, describe_cost(survey, full_size_streams(dataset, method), store, cores))))
    if figure:
        save_figure(draw_statistics(survey), figure)
    if not survey.sound:
        sys.exit(1)
