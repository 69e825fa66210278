from pathlib import Path
from typing import Annotated

import typer

from collector.errors import InputError
from inv import options
from inv.options import Exit, FormatOrNodeset
from inv.render import output


def advisories(
    hosts: options.Hosts = None,
    folders: Annotated[
        list[Path] | None,
        typer.Option(
            "--from",
            metavar="DIR",
            help="Where the advisories are; repeatable. [default: advisories: in the inventory]",
            readable=False,
        ),
    ] = None,
    at: options.At = None,
    format: options.HostsFormat = FormatOrNodeset.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """List known CVEs, and releases past their end of life.

    It reads clones of NVIDIA/product-security and endoflife.date, and your own YAML.

    \b
    Examples: inv advisories
              inv advisories @h100 --from feeds/product-security
    Exit codes: 0 none; 1 some; 2 bad input, or none, but not all could be read.
    """
    from inv.render import advisories as render
    from reports import advisories

    with options.reading(db, inventory, judges=True) as connection:
        matches = advisories.of_fleet(connection, hosts, at, folders or ())
    if matches.feed.is_empty and not matches.feed.problems:
        raise InputError(
            "there are no advisories to check against; give --from DIR, or set advisories: in the inventory"
        )
    if not matches.feed.is_empty:
        render.print_advisories(matches, format)
    for problem in matches.feed.problems:
        output.note(f"advisories could not be read from the path {problem}")
    if matches.exposed or matches.unsupported:
        raise typer.Exit(Exit.FOUND)
    raise typer.Exit(Exit.BAD_INPUT if matches.feed.problems else Exit.FINE)
