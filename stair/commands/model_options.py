"""Options of the commands that put a model to work on raw video."""

import functools
import importlib
import math
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import stair
from stair.commands.options import EXISTING, Command
from stair_core.console import say
from stair_core.errors import StairError
from stair_core.parallel.devices import Resources, choose_gpus
from stair_core.text import printable

if TYPE_CHECKING:
    from stair.prediction.recogniser import Recogniser


class Between(click.FloatRange):
    """A range that refuses NaN too."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = super().convert(value, param, ctx)
        return self.fail("nan is not a number.", param, ctx) if math.isnan(number) else number


class Model(click.ParamType):
    name = "model"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if "://" in value:  # without naming it: it may hold a camera's password
            self.fail("it is an address. The model comes first.", param, ctx)
        if value != stair.ZERO_SHOT:
            EXISTING.convert(value, param, ctx)
        return value


MODEL, PROBABILITY, SECONDS = Model(), Between(0, 1), Between(min=0)

classes_option = click.option(
    "--classes", metavar="A,B,C|FILE", help="The classes of zero-shot, in English. [default: STAIR's 100]"
)
recipe_option = click.option("--recipe", metavar="FILE.py:NAME", help="The recipe of a model of your own.")
min_duration_option = click.option(
    "--min-duration", type=SECONDS, metavar="SECONDS", help="Briefer segments join their neighbours."
)


def window_options(command: Command) -> Command:
    """Add `window`, `stride` and `min_probability`, each None unless it is given."""
    window = click.option("--window", type=float, metavar="SECONDS", help="What is scored at once. [default: about 2]")
    stride = click.option(
        "--stride", type=float, metavar="SECONDS", help="From window to window. [default: half a window]"
    )
    least = click.option("--min-probability", type=PROBABILITY, metavar="P", help='Below it the label is "unknown".')
    return window(stride(least(command)))


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def model_options(command: Command) -> Command:
    """Add `--classes`, `--recipe` and `--gpus`, and pass them on as `loading`, for `load_model`."""

    @classes_option
    @recipe_option
    @click.option("--gpus", metavar="N|none", help="The GPU to use. [default: the first, if there is one]")
    @functools.wraps(command)
    def with_loading(classes: str | None, recipe: str | None, gpus: str | None, **options: Any) -> Any:
        return command(loading={"classes": classes, "recipe": recipe, "gpus": gpus}, **options)

    return with_loading


def load_model(model: str | Path, classes: str | None, recipe: str | None, gpus: str | None) -> "Recogniser":
    names = None
    if classes is not None:
        from stair.results.class_names import read_classes

        names = read_classes(classes)
    resources = Resources(choose_gpus(gpus)[:1])
    say(f"Using {resources}")
    if not resources.gpus:
        import_chainer_for_cpu()
    recogniser = stair.load(model, *resources.gpus, recipe=recipe, classes=names)
    _name_foreign_flow(Path(model))
    return recogniser


def _name_foreign_flow(folder: Path) -> None:
    from stair_core.runs.folder import Run

    with suppress(StairError, OSError):  # predicting needs no record, so it may be missing or damaged
        if flow_dir := Run(folder).record().dataset.flow_dir:
            advice = "`stair evaluate` with --flow-dir scores it on the other tool's."
            say(printable(f"warning: the model learnt from the flow in {flow_dir}, and gets our flow here. {advice}"))


def import_chainer_for_cpu() -> None:
    """Chainer imports each optional library that it finds. These take longer than it does, and go unused here."""
    hidden = [name for name in ("cupy", "scipy") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        importlib.import_module("chainer")
    finally:
        for name in hidden:
            del sys.modules[name]
