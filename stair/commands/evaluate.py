"""`stair evaluate`"""

from pathlib import Path

import click

from stair.commands.options import FOLDER, cache_option, resource_options
from stair_core.parallel.devices import Resources


@click.command()
@click.argument("run", type=FOLDER)
@click.argument("data", type=FOLDER, required=False)
@click.option("--lists", type=FOLDER, help="Folder with the split lists, if they are not in DATA.")
@click.option("--split", type=click.IntRange(min=1), help="Which split. [default: the run's own; of other data, 1]")
@cache_option
@resource_options
def evaluate(
    run: Path, data: Path | None, lists: Path | None, split: int | None, cache: Path | None, resources: Resources
) -> None:
    """Score a run's model with the paper's test protocol.

    Without DATA, on the videos that the run was validated on. Results on any other videos go to RUN/evaluations.
    """
    from stair.results.summary import summary
    from stair.training.evaluate import evaluate_run
    from stair_core.cache.store import Cache
    from stair_core.parallel.world import join
    from stair_core.runs.folder import Run

    with join(resources) as world:
        results = evaluate_run(Run(run), data, lists, split, Cache(cache), world)
        if world.is_root:
            click.echo(summary(results))
