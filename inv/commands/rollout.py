from typing import Annotated

import typer

from collector.errors import InputError, unknown
from inv import options
from inv.options import FormatOrNodeset


def rollout(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="Only this rollout. [default: all]")
    ] = None,
    state: Annotated[
        list[str] | None,
        typer.Option(
            "--state",
            metavar="STATE",
            help="Only the hosts that are done, reboot_pending, behind, rolled_back or unknown; repeatable.",
        ),
    ] = None,
    at: options.At = None,
    format: options.HostsFormat = FormatOrNodeset.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Show how far each rollout has come, declared or not.

    \b
    Examples: inv rollout
              inv rollout r580 --state behind --format nodeset
    Exit codes: 0 fine; 2 bad input.
    """
    from inv.render import rollout as render
    from reports import ledger, rollouts
    from reports.audit.progress import State

    words = [
        word.strip().lower().replace("-", "_") for argument in state or () for word in argument.split(",")
    ]
    if wrong := [word for word in words if word not in list(State)]:
        raise InputError(unknown("state", wrong[0], list(State), f"there are {', '.join(State)}"))
    with options.reading(db, inventory, judges=True) as connection:
        listing = ledger.read(connection, ledger.Request(at=at))
        chosen = rollouts.of_listing(listing, name)
        render.print_rollouts(connection, chosen, listing, list(map(State, words or State)), format)
