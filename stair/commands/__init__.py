"""One module for each subcommand. Heavy imports stay inside the functions, so that `--help` is quick."""

import importlib
import pkgutil
from typing import Any

import click


class Commands(click.Group):
    """The modules of a package, each defining the command of its name. Only the one that is called is imported."""

    def __init__(self, package: str, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.package = package

    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = pkgutil.iter_modules(importlib.import_module(self.package).__path__)
        return [module.name for module in modules if "options" not in module.name]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return getattr(importlib.import_module(f"{self.package}.{cmd_name}"), cmd_name)
