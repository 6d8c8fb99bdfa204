"""`stair reproduce`, which the scripts in experiments/ call."""

from pathlib import Path

import click

from stair.commands.options import FOLDER, OUT_FOLDER, cache_option, resource_options, settings_option
from stair_core.console import say
from stair_core.errors import UsageError
from stair_core.parallel.devices import Resources
from stair_core.text import printable


@click.command()
@click.argument("data", type=FOLDER)
@click.option("--out", type=OUT_FOLDER, required=True, help="Folder for the runs and the report.")
@click.option("--only", metavar="PART", multiple=True, help="Such as figure7 or table4. [default: the whole report]")
@click.option("--small", is_flag=True, help="Use the -small recipes, which suit a CPU.")
@click.option("--lists", type=FOLDER, help="Folder with the split lists, if they are not in DATA.")
@click.option("--split", "splits", type=click.IntRange(min=1), multiple=True, help="[default: all that there are]")
@click.option("--seed", "seeds", type=click.IntRange(0, 2**32 - 1), multiple=True, help="Repeat the runs with each.")
@settings_option
@cache_option
@resource_options
def reproduce(
    data: Path,
    out: Path,
    only: tuple[str, ...],
    small: bool,
    lists: Path | None,
    splits: tuple[int, ...],
    seeds: tuple[int, ...],
    settings: dict[str, str],
    cache: Path | None,
    resources: Resources,
) -> None:
    """Run the paper's experiments, and write its figures and tables. Run it again to resume.

    Each free GPU takes the next run. A key of --set goes to the recipes that have it.
    """
    from stair.training import experiments
    from stair.training.data import DataChoice
    from stair_core.cache.store import Cache
    from stair_core.datasets import available_splits
    from stair_core.parallel.world import join

    if unknown := set(only) - set(experiments.PARTS):
        raise UsageError(f"--only takes {', '.join(experiments.PARTS)}; not {unknown.pop()!r}.")
    choice = DataChoice(data, lists)
    repeats = experiments.repeats(out, choice, splits or available_splits(data, lists), seeds, settings)
    with join(resources) as world:
        click.echo(experiments.reproduce(out, repeats, only, small, Cache(cache), world), nl=world.is_root)
    say(printable(f"Wrote {out / 'report'}"))
