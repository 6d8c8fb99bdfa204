"""`stair finetune`: train both networks as runs of their own inside the run folder, then fuse them."""

from collections.abc import Mapping, Sequence

from stair.models.recipes import APPEARANCE, MOTION, ON_CPU, ON_GPU
from stair.models.vote import Vote
from stair.report.review import write_review
from stair.training.data import DataChoice
from stair.training.fuse import fused_record, load_network, refuse_other_run, write_fusion
from stair.training.initial import is_run
from stair.training.train import RunOptions, train
from stair_core.cache.store import Cache
from stair_core.console import say
from stair_core.errors import StairError, UsageError
from stair_core.parallel.world import World
from stair_core.runs.folder import Run


def finetune(
    data: DataChoice,
    run: Run,
    init: str | None,
    settings: Mapping[str, str],
    appearance_weight: float,
    cache: Cache,
    world: World,
) -> None:
    orders = world.on_root(lambda: plan_orders(data, run, init, settings, on_gpu=world.gpu is not None))
    dataset = world.on_root(lambda: data.open(Vote.kind))
    world.on_root(lambda: dataset.refuse_inside(run.folder, cache.root))
    with world.held_by_root(run.locked()):
        if dataset.note:
            say(dataset.note)
        for order in orders:
            train(order, cache, world)
        world.on_root(lambda: _fuse([order.run for order in orders], appearance_weight, run))


def plan_orders(
    data: DataChoice, run: Run, init: str | None, settings: Mapping[str, str], on_gpu: bool
) -> list[RunOptions]:
    """What to train, appearance first. Whatever is wrong with either order shows before the first one starts."""
    if (earlier := run.earlier_record()) and earlier["kind"] != Vote.kind:
        raise StairError(f"{run.folder} holds another run, {earlier['name']}. Choose another --out.")
    runs = [Run(run.folder / preset.kind) for preset in ON_CPU]
    if begun := runs[0].earlier_record():  # it goes on as it began, on any device
        on_gpu = begun["name"] == ON_GPU[0].name
    inits = init, init if init and is_run(init) else None  # published weights are for pictures
    orders = []
    for preset, own_run, own_init in zip(ON_GPU if on_gpu else ON_CPU, runs, inits, strict=True):
        own = _settings_of(preset.kind, settings)
        preset.changed(own)
        orders.append(RunOptions(preset, data, own_run, own_init, own, quiet=True))
    return orders


def _settings_of(kind: str, settings: Mapping[str, str]) -> dict[str, str]:
    """`lr` is for both networks, and `motion.lr` for one, which it is stronger for."""
    shared, own = {}, {}
    for key, value in settings.items():
        network, dot, name = key.partition(".")
        if not dot:
            shared[key] = value
        elif network not in (APPEARANCE.kind, MOTION.kind) or name == "name":
            raise UsageError(f"there is no setting {key!r}. Write seed=1, appearance.size=160 or motion.lr=0.02.")
        elif network == kind:
            own[name] = value
    return shared | own


def _fuse(streams: Sequence[Run], appearance_weight: float, out: Run) -> None:
    record = fused_record(Vote.kind, streams)
    refuse_other_run(out, record)
    record["recipe"]["appearance_weight"] = appearance_weight
    appearance, motion = map(load_network, streams)
    write_fusion(Vote(appearance, motion, appearance_weight), streams, record, out)
    write_review(out)
