"""The recipes that a run has recorded."""

from typing import Any

from stair.catalogue import KINDS
from stair_core.errors import StairError, UsageError
from stair_core.models.recipe import Recipe
from stair_core.runs.folder import Run
from stair_core.runs.records import Record


def recipes_of(run: Run) -> list[tuple[Record, Recipe | None]]:
    """The record and the recipe of each of its networks. A kind that the catalogue lacks has no recipe."""
    try:
        return [
            (record, KINDS[record.kind].from_fields(record.recipe) if record.kind in KINDS else None)
            for record in run.record().networks
        ]
    except (UsageError, TypeError) as error:
        raise StairError(f"{run.record_path} is damaged: {error}") from error


def recorded_fields(run: Run) -> dict[str, Any]:
    """Its settings, with the defaults of those added since it was run. A part's are named as in `spatial.lr`."""
    whole = run.record()
    fields = {name: value for name, value in whole.recipe.items() if whole.parts and name not in whole.parts}
    for record, recipe in recipes_of(run):
        own = (recipe.fields() if recipe else record.recipe) | {"init": record.init}
        fields |= {f"{record.kind}.{name}" if whole.parts else name: value for name, value in own.items()}
    if whole.dataset.flow_dir:
        fields |= {"flow_dir": whole.dataset.flow_dir, "flow_dir_bound": whole.dataset.flow_bound}
    return fields
