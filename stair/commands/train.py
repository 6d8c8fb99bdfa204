"""`stair train`"""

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


@click.command()
@click.argument("recipe")
@click.argument("data", type=FOLDER)
@click.option("--out", type=OUT_FOLDER, required=True, help="The run folder.")
@click.option("--init", metavar="WEIGHTS", help="Weights to start from: a name, a file, a run folder, or random.")
@settings_option
@data_options
@cache_option
@resource_options
def train(
    recipe: str,
    data: "DataChoice",
    out: Path,
    init: str | None,
    settings: dict[str, str],
    cache: Path | None,
    resources: Resources,
) -> None:
    """Train a recipe, then test it. Run it again to resume.

    RECIPE is lrcn, spatial, temporal or resnet3d, as in the paper; resnext3d or wide-resnet3d; one of those with
    -small, for a CPU; spatial-pretrain, for folders of images; or FILE.py:NAME, a recipe of your own.
    """
    from stair.catalogue import recipe_named
    from stair.results.summary import summary
    from stair.training import train as training
    from stair_core.cache.store import Cache
    from stair_core.parallel.world import join
    from stair_core.runs.folder import Run

    options = training.RunOptions(recipe_named(recipe), data, Run(out), init, settings)
    with join(resources) as world:
        training.train(options, Cache(cache), world)
        if world.is_root:
            click.echo(summary(options.run))
