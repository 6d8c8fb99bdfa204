"""Errors that are the user's to fix. The command prints them without a traceback."""


class StairError(Exception):
    """The message names the file, the cause and the way out."""


class UsageError(StairError):
    """A wrong option or setting: exit status 2."""
