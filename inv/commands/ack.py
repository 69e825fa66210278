from datetime import UTC, datetime
from typing import Annotated

import typer

from collector.errors import InputError
from inv import completion, options
from inv.options import Format


def ack(
    hosts: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="HOSTS",
            help="Whose findings to acknowledge: hosts or switches. Without any, list the acknowledgements.",
            autocompletion=completion.hosts,
        ),
    ] = None,
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Why you acknowledge it, such as a ticket's number.")
    ] = None,
    rule: Annotated[
        list[str] | None,
        typer.Option("--rule", metavar="RULE", help="Only this rule's findings; repeatable."),
    ] = None,
    component: Annotated[
        list[str] | None,
        typer.Option(metavar="DEVICE", help="Only findings on this PCI address or slot; repeatable."),
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(
            metavar="WHEN",
            help=(
                "When the acknowledgement ends: a date, a weekday, or a span such as 7d. [default:"
                " until repaired]"
            ),
        ),
    ] = None,
    intended: Annotated[
        bool, typer.Option("--intended", help="The change was made on purpose, and is now normal.")
    ] = False,
    remove: Annotated[
        str | None, typer.Option(metavar="ID", help="Remove the acknowledgement with this id.")
    ] = None,
    format: options.TableFormat = Format.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Silence findings that you know of.

    They no longer count for the exit code, the drain list or the mail.

    \b
    Examples: inv ack gpu017 --rule missing-device --reason 'RMA 88213'
              inv ack gpu017 --intended --reason 'VBIOS on trial'
              inv ack
    Exit codes: 0 fine; 2 bad input, or no finding matches.
    """
    from db.archive import editing, open_existing
    from inv.render import acknowledgements as render
    from reports import ledger
    from reports.ledger import acknowledging
    from reports.selection import when

    location = options.archive_location(db, inventory)
    has_terms = reason is not None or rule or component or until is not None or intended
    if remove is not None:
        if hosts or has_terms:
            raise InputError("--remove takes only an id, which `inv ack` lists")
        with editing(location) as connection:
            removed = acknowledging.remove(connection, remove)
        render.print_removed(removed, format)
    elif hosts:
        if reason is None:
            raise InputError(
                "--reason is missing. Say why, as in: inv ack HOSTS --reason 'cable on order, ticket 4711'"
            )
        request = ledger.Request(hosts, fleet=options.current_fleet(db, inventory))
        end = None if until is None else when.parse_future(until)
        terms = acknowledging.Terms(reason, rule or (), component or (), end, intended)
        with open_existing(location) as archive, options.noting_unused_inventory(db, inventory):
            acknowledged = acknowledging.acknowledge(archive, request, terms)
        render.print_added(acknowledged, format)
    elif has_terms:
        raise InputError("name the hosts, as in: inv ack HOSTS --reason TEXT")
    else:
        with options.reading(db, inventory) as connection:
            in_force = acknowledging.in_force(connection, datetime.now(UTC))
        render.print_list(in_force, format)
