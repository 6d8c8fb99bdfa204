"""`stair evaluate`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from stair.commands.options import FOLDER, OUT_FOLDER, cache_option, data_options, resource_options
from stair.commands.segment_options import segment_options
from stair_core.parallel.devices import Resources

if TYPE_CHECKING:
    from stair.training.data import DataChoice


@click.command()
@click.argument("run", type=FOLDER)
@click.argument("data", type=FOLDER, required=False)
@click.option("--out", type=OUT_FOLDER, help="Folder for the results. [default: one in RUN/evaluations]")
@click.option("--recipe", metavar="FILE.py:NAME", help="The recipe of a model of your own.")
@cache_option
@segment_options
@data_options
@resource_options
def evaluate(
    run: Path,
    data: "DataChoice",
    out: Path | None,
    recipe: str | None,
    cache: Path | None,
    resources: Resources,
) -> None:
    """Score a run's model, and show what it gets wrong.

    Without DATA, on the videos that the run was validated on. The run's own results are never changed.
    """
    from stair.report.review import review, write_review
    from stair.training.evaluate import EvaluateOptions, evaluate_run
    from stair_core.cache.store import Cache
    from stair_core.parallel.world import join
    from stair_core.runs.folder import Run

    options = EvaluateOptions(Run(run), data, out, recipe)
    with join(resources) as world, evaluate_run(options, Cache(cache), world) as (results, kept):
        if world.is_root:
            if kept:
                write_review(options.run, results)
            click.echo(review(options.run, results, files=kept))
