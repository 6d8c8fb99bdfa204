"""`stair dataset`. Each module here defines the subcommand of its name."""

from stair.commands import Commands

dataset = Commands(__name__, name="dataset", help="Build a dataset from your own recordings, as the paper did.")
