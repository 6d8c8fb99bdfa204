"""`stair watch`"""

from contextlib import closing
from typing import Any

import click

from stair.commands.model_options import (
    MODEL,
    PROBABILITY,
    SECONDS,
    Between,
    given,
    load_model,
    model_options,
    window_options,
)
from stair_core.errors import UsageError
from stair_core.text import json_line


# Click would repeat an extra argument in its error, and that may be an address with a password.
@click.command(context_settings={"allow_extra_args": True})
@click.argument("model", type=MODEL)
@click.argument("source", envvar="STAIR_SOURCE")
@click.option("--only", metavar="CLASS", multiple=True, help="Print alerts for this class, in place of windows.")
@click.option("--above", type=PROBABILITY, metavar="P", help="The probability that an alert needs. [default: 0.5]")
@click.option("--for", "lasting", type=SECONDS, metavar="SECONDS", help="How long it must stay above. [default: 0]")
@window_options
@click.option(
    "--timeout",
    type=Between(0.1, 3600),
    default=5,
    metavar="SECONDS",
    help="Without a frame for this long, the picture is lost. [default: 5]",
)
@model_options
def watch(
    model: str,
    source: str,
    only: tuple[str, ...],
    above: float | None,
    lasting: float | None,
    timeout: float,
    loading: dict[str, Any],
    **options: Any,
) -> None:
    """Recognise actions in live video, and print each event as a line of JSON.

    MODEL is a run folder, its model.npz, or zero-shot. SOURCE is a camera's number, an RTSP or HTTP address, a pipe,
    or - for standard input. It may be given as the variable STAIR_SOURCE, where other users cannot see its password.
    """
    if click.get_current_context().args:
        raise UsageError("watch takes one model and one source. Start one command for each camera.")
    recogniser = load_model(model, **loading)
    from stair.prediction import watching
    from stair_core.video.cameras import Camera

    watching.check_classes(only, recogniser.classes)
    rule = given({"above": above, "lasting": lasting})
    with closing(watching.watch(recogniser, Camera(source, timeout), **given(options))) as events:
        for event in watching.alerts(events, only or recogniser.classes, **rule) if only or rule else events:
            click.echo(json_line(event))
