"""`stair finetune`"""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stair.commands.options import (
    FOLDER,
    OUT_FOLDER,
    cache_option,
    data_options,
    resource_options,
    settings_option,
)
from stair_core.parallel.devices import Resources

if TYPE_CHECKING:
    from stair.training.data import DataChoice


def _weight(context: click.Context, option: click.Parameter, weight: float | None) -> float | None:
    if weight is not None and not 0 <= weight < math.inf:
        raise click.BadParameter(f"it takes a number from 0 up, not {weight}")
    return weight


@click.command()
@click.argument("data", type=FOLDER)
@click.option("--out", type=OUT_FOLDER, required=True, help="The run folder.")
@click.option("--init", metavar="WEIGHTS", help="SigLIP's file, a timm ResNet's name or file, or an earlier run.")
@click.option(
    "--appearance-weight",
    type=float,
    callback=_weight,
    help="How much single frames count against motion. A change trains nothing. [default: 1; 0.5 for a ResNet]",
)
@settings_option
@data_options
@cache_option
@resource_options
def finetune(
    data: "DataChoice",
    out: Path,
    init: str | None,
    appearance_weight: float | None,
    settings: dict[str, str],
    cache: Path | None,
    resources: Resources,
) -> None:
    """Make a recogniser from your own videos. Run it again to resume.

    DATA has a folder of clips for each class, or train/ and val/ with such folders. Two networks are trained:
    --set seed=1 changes both, --set motion.lr=0.02 or --set appearance.size=160 one of them.
    """
    from stair.report.review import review
    from stair.training import finetune as running
    from stair_core.cache.store import Cache
    from stair_core.parallel.world import join
    from stair_core.runs.folder import Run

    run = Run(out)
    with join(resources) as world:
        running.finetune(data, run, init, settings, appearance_weight, Cache(cache), world)
        if world.is_root:
            click.echo(review(run))
