from typing import Annotated

import typer

from inv import options, output
from inv.options import TextOrJson


def show(
    host: Annotated[
        str, typer.Argument(metavar="HOST[@WHEN]", help="A host, now or as last seen by a time.")
    ],
    everything: Annotated[
        bool, typer.Option("--all", help="Readings, links, agents, NUMA and PCI too.")
    ] = False,
    format: options.DocumentFormat = TextOrJson.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Show one host's facts.

    \b
    Example: inv show gpu017@yesterday
    Exit codes: 0 fine; 2 bad input.
    """
    from db.archive import reading
    from inv import sheet
    from reports import state, tables

    with reading(options.archive_location(db, inventory)) as connection:
        found = state.of_host(connection, host)
        sections = state.sections(connection, found)
    if format is TextOrJson.JSON:
        head = {"host": found.name, "observed_at": found.seen.at, "status": found.last.failure or "ok"}
        output.print_json(head | tables.of_host(found.known) | {"sections": sections.rows})
    else:
        sheet.print_sheet(found, sections, everything)
