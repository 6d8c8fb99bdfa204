"""Options that several subcommands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from stair_core.console import say
from stair_core.errors import UsageError
from stair_core.parallel.devices import Resources, choose_gpus

Command = Callable[..., Any]

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
EXISTING = click.Path(exists=True, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUT_FOLDER = click.Path(file_okay=False, path_type=Path)

cache_option = click.option("--cache", type=OUT_FOLDER, help="Folder for frames and flow. [default: the user's cache]")


def _settings(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts]
    for key, equals, _ in pairs:
        if not equals or key.strip() == "name":
            raise click.BadParameter(f"it takes a setting and its value, as in epochs=10, not {key!r}")
    return {key.strip(): value for key, _, value in pairs}


settings_option = click.option(
    "--set", "settings", metavar="KEY=VALUE", multiple=True, callback=_settings, help="Change a setting."
)


_DATA_OPTIONS: dict[str, dict[str, Any]] = {
    "lists": {"type": FOLDER, "help": "Folder with the split lists, if they are not in DATA."},
    "split": {"type": click.IntRange(min=1), "help": "Which split. [default: 1, or a scored run's own]"},
    "group_pattern": {
        "metavar": "REGEX",
        "help": "Finds the recording or person in a file's name, so that an automatic split keeps its clips together.",
    },
    "train_list": {"type": FILE, "help": "Training videos: lines of `path label`, or CSV with a header."},
    "val_list": {"type": FILE, "help": "Validation videos, in the same forms."},
    "flow_dir": {"type": FOLDER, "help": "Read flow that another tool made, and compute none."},
    "flow_bound": {
        "type": click.FloatRange(min=0.01, max=1e4),
        "metavar": "PIXELS",
        "help": "The motion that white stands for in --flow-dir's images. [default: 20]",
    },
}


def data_options(command: Command) -> Command:
    """Add the options that choose data, and pass them on with the argument DATA as one `DataChoice`, `data`."""

    @functools.wraps(command)
    def with_choice(data: Path | None, **options: Any) -> Any:
        from stair.training.data import DataChoice

        choice = DataChoice(data, **{name: options.pop(name) for name in _DATA_OPTIONS})
        return command(data=choice, **options)

    for name, settings in reversed(_DATA_OPTIONS.items()):
        click.option("--" + name.replace("_", "-"), **settings)(with_choice)
    return with_choice


def resource_options(command: Command) -> Command:
    """Add `--gpus`, `--ranks` and `--workers`, and pass them on as `resources`."""

    @click.option("--gpus", metavar="0-7|0,2|none", help="GPUs to use. [default: the first, if there is one]")
    @click.option("--ranks", type=click.IntRange(min=1), help="Number of CPU processes, in place of GPUs.")
    @click.option("--workers", type=click.IntRange(min=0), help="Decoding workers. [default: fitted to the cores]")
    @functools.wraps(command)
    def with_resources(gpus: str | None, ranks: int | None, workers: int | None, **options: Any) -> Any:
        if ranks and gpus not in (None, "none"):
            raise UsageError("--ranks starts CPU processes, and --gpus one for each GPU: give only one of them")
        resources = Resources(() if ranks else choose_gpus(gpus), ranks or 1, workers)
        say(f"Using {resources}")
        return command(resources=resources, **options)

    return with_resources
