"""`stair dataset annotate`."""

from pathlib import Path

import click

from stair.commands.options import FOLDER
from stair_core.console import say


@click.command()
@click.argument("project", type=click.Path(file_okay=False, path_type=Path))
@click.option("--classes", metavar="a,b,c|FILE", help="The actions to label. [default: the project's, or STAIR's 100]")
@click.option("--host", default="127.0.0.1", show_default=True, help="This machine's network address lets others in.")
@click.option("--port", type=click.IntRange(0, 65535), default=8410, show_default=True, help="0 takes any free port.")
@click.option("--siglip", type=FOLDER, help="Folder with SigLIP's files, in place of a download.")
@click.option("--no-guess", is_flag=True, help="Do not load SigLIP to put the clips in order.")
def annotate(project: Path, classes: str | None, host: str, port: int, siglip: Path | None, no_guess: bool) -> None:
    """Serve the pages for labelling, checking and filming, and print the owner's secret link.

    With --classes, PROJECT may be a new folder, for a dataset that is all filmed on request.
    """
    from stair.building.labelling.classes import add_guess, choose_classes
    from stair.building.project import Project
    from stair.building.web.server import Server
    from stair.results.class_names import read_classes

    names = None if classes is None else read_classes(classes)
    with Project(project, create=names is not None) as opened, Server(opened, host, port) as server:
        choose_classes(opened, names)
        if not no_guess:
            add_guess(opened, siglip)
        server.queue_clips()
        say("Open the owner's page, and keep its address secret. Ctrl+C stops the server.")
        click.echo(server.owner_link())
        server.run()
