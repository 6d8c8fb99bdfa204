"""`stair cache`."""

from pathlib import Path

import click

from stair.commands.options import cache_option

NAMED_FOLDERS = 10


@click.command()
@cache_option
@click.option("--prune", is_flag=True, help="Remove the entries of videos that are gone or have changed.")
@click.option("--unclaimed", is_flag=True, help="With --prune, also those of unmounted disks and of version 0.1.0.")
def cache(cache: Path | None, prune: bool, unclaimed: bool) -> None:
    """Show what the cache of frames and flow holds.

    A video that was moved counts as gone until a command has read it in its new place.
    """
    from stair_core.cache import usage
    from stair_core.cache.store import Cache
    from stair_core.text import printable

    if unclaimed and not prune:
        raise click.UsageError("--unclaimed goes with --prune")
    store = Cache(cache)
    found = usage.survey_cache(store)
    if prune:
        click.echo(f"Removed {usage.amount(usage.prune(store, found, unclaimed))}.")
        found = usage.survey_cache(store)
    click.echo(printable(f"{store.root} holds {usage.amount(found.entries)}."))
    for stream, entries in found.by_stream().items():
        click.echo(printable(f"  {stream}: {usage.amount(entries)}"))
    if gone := found.in_state("gone"):
        click.echo(
            f"Stored twice, or of videos that are gone or have changed: {usage.amount(gone)}. --prune removes them."
        )
        for folder, count in found.gone_folders().most_common(NAMED_FOLDERS):
            click.echo(printable(f"  {count:,} gone from {folder}"))
    if unsure := found.in_state("unclaimed"):
        click.echo(
            "Of disks that are not mounted, or of version 0.1.0, which did not note their videos: "
            f"{usage.amount(unsure)}. Any command that reads a dataset claims its entries. "
            "--prune --unclaimed removes the rest."
        )
