"""`stair evaluate`"""

from pathlib import Path

import click

from stair.commands.options import FOLDER, OUT_FOLDER, cache_option, resource_options
from stair.commands.segment_options import segment_options
from stair_core.parallel.devices import Resources


@click.command()
@click.argument("run", type=FOLDER)
@click.argument("data", type=FOLDER, required=False)
@click.option("--lists", type=FOLDER, help="Folder with the split lists, if they are not in DATA.")
@click.option("--split", type=click.IntRange(min=1), help="Which split. [default: the run's own; of other data, 1]")
@click.option("--out", type=OUT_FOLDER, help="Folder for the results. [default: one in RUN/evaluations]")
@click.option("--recipe", metavar="FILE.py:NAME", help="The recipe of a model of your own.")
@cache_option
@segment_options
@resource_options
def evaluate(
    run: Path,
    data: Path | None,
    lists: Path | None,
    split: int | None,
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

    options = EvaluateOptions(Run(run), data, lists, split, out, recipe)
    with join(resources) as world, evaluate_run(options, Cache(cache), world) as (results, kept):
        if world.is_root:
            if kept:
                write_review(options.run, results)
            click.echo(review(options.run, results, files=kept))
