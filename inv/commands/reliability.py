from typing import Annotated

import typer

from inv import completion, options
from inv.options import Format


def reliability(
    hosts: options.Hosts = None,
    since: options.Since = None,
    until: options.Until = None,
    by: Annotated[
        str | None,
        typer.Option(
            metavar="FIELD",
            help="Group by a field or label, such as gpu.model.",
            autocompletion=completion.fields,
        ),
    ] = None,
    format: options.TableFormat = Format.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Show failure rates, availability and time to repair.

    \b
    Examples: inv reliability --since 90d
              inv reliability @h100 --since 365d --by gpu.vbios
              inv reliability --since 2026-10-01 --until 2026-12-31 --by rack
    Exit codes: 0 fine; 2 bad input.
    """
    from db.queries import inventories
    from inv.render import reliability as render
    from reports import reliability
    from reports.reliability.grouping import FieldGrouping, Grouping
    from reports.selection import when

    with options.reading(db, inventory, judges=True) as connection:
        bounds = when.span(since, until, connection)
        grouping = Grouping() if by is None else FieldGrouping(connection, by, when.at_most_now(bounds[1]))
        figures = reliability.gather(connection, hosts, bounds, inventories.given(connection))
        render.print_reliability(figures, grouping, format)
