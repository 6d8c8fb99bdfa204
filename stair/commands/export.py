"""`stair export`"""

from pathlib import Path

import click

from stair.commands.model_options import MODEL, classes_option, load_model, recipe_option
from stair_core.errors import UsageError
from stair_core.text import printable


@click.command()
@click.argument("model", type=MODEL)
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), required=True, metavar="FILE.onnx")
@classes_option
@recipe_option
def export(model: str, out: Path, classes: str | None, recipe: str | None) -> None:
    """Write a model as ONNX, with its normalisation and class names.

    MODEL is a run folder, its model.npz, or zero-shot. A fused model's rule goes to FILE.onnx, and its parts beside it.
    """
    if out.suffix.lower() != ".onnx":
        raise UsageError(f"--out must end in .onnx: {out}")
    recogniser = load_model(model, classes, recipe, gpus="none")
    from stair.prediction.export import files

    for path in files.export(recogniser.classifier, out):
        click.echo(printable(str(path)))
