"""The `stair` command."""

import atexit
import gc
import importlib
import pkgutil

import click

from stair import commands
from stair_core.errors import exit_on_error

# Each module of stair/commands defines the command of its name. The others there hold shared options.
COMMANDS = tuple(module.name for module in pkgutil.iter_modules(commands.__path__) if "options" not in module.name)


class Commands(click.Group):
    """Imports only the subcommand that is called."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(importlib.import_module(f"stair.commands.{cmd_name}"), cmd_name)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="stair-actions")
def stair() -> None:
    """Train, test and use the STAIR Actions paper's action recognisers."""


def main() -> None:
    atexit.register(gc.freeze)  # or Python spends 0.4 s of its exit collecting the objects of Numba and Chainer
    with exit_on_error():
        stair(prog_name="stair")
