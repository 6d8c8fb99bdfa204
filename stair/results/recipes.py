"""The recipes that a run has recorded."""

from collections.abc import Mapping, Sequence
from typing import Any

from stair.catalogue import KINDS, RECIPES
from stair.models.recipes import PARTS
from stair_core.errors import StairError, UsageError
from stair_core.models.recipe import Recipe
from stair_core.runs.folder import Run
from stair_core.runs.records import RANDOM, Record

PRESETS = RECIPES | {recipe.name: recipe for recipe in PARTS}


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
        fields |= _of_part(whole, record, (recipe.fields() if recipe else record.recipe) | {"init": record.init})
    if whole.dataset.flow_dir:
        fields |= {"flow_dir": whole.dataset.flow_dir, "flow_dir_bound": whole.dataset.flow_bound}
    return fields


def usual_fields(run: Run) -> dict[str, Any]:
    """What `recorded_fields` would be had the user changed nothing, as far as the recipes are this package's."""
    whole = run.record()
    fields: dict[str, Any] = dict.fromkeys(("flow_dir", "flow_dir_bound"))
    if whole.parts:  # its seed is its first part's
        fields["seed"] = whole.recipe.get("seed")
    for record in whole.networks:
        if (preset := PRESETS.get(record.name)) and preset.kind == record.kind:
            usual = preset.stretched(max(1, whole.dataset.train.listed)).changed(record.init_settings)
            moved = usual.drops_for(record.recipe.get("epochs", usual.epochs))
            if tuple(record.recipe.get("lr_drops", ())) == moved:
                usual = usual.changed({"lr_drops": moved})
            fields |= _of_part(whole, record, usual.fields() | {"init": preset.pretrained or RANDOM})
    return fields


def varying(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """The names of those that are not the same in all."""
    names = dict.fromkeys(name for own in settings for name in own)
    return [name for name in names if any(own.get(name) != settings[0].get(name) for own in settings)]


def setting_text(value: Any) -> str:
    """As `--set` takes it."""
    if isinstance(value, list | tuple):
        return ",".join(map(str, value)) or "none"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def settings_text(settings: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={setting_text(value)}" for name, value in settings.items())


def _of_part(whole: Record, part: Record, fields: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{part.kind}.{name}" if whole.parts else name: value for name, value in fields.items()}
