from typing import Annotated

import typer

from collector.errors import InputError
from inv import completion, options
from inv.options import Format
from inv.render import output


def history(
    host: Annotated[
        str | None, typer.Argument(metavar="HOST", help="Even a retired one.", autocompletion=completion.host)
    ] = None,
    serial: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Follow a GPU, NIC, disk or DIMM by its serial, UUID, GUID or MAC."),
    ] = None,
    field: options.Fields = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also each change's consequences, and incidents that need nobody.")
    ] = False,
    format: options.TableFormat = Format.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Show the life of a host, or of a part across hosts.

    A part's has its stays, firmware, errors, incidents and notes, for a vendor's ticket.

    \b
    Examples: inv history gpu044
              inv history gpu044 --field gpu
              inv history --serial 692232743205
    Exit codes: 0 fine; 2 bad input, or no such part.
    """
    from inv.render import history as render
    from reports import changes, events, life, notes
    from reports.changes import history

    if (host is None) == (serial is None):
        raise InputError("name either a host or a part: inv history HOST, or inv history --serial ID")
    if field and host is None:
        raise InputError("--field chooses among a host's changes, and does not go with --serial")
    with options.reading(db, inventory) as connection:
        if host is None:
            render.print_life(life.of_part(connection, serial or "", everything), format)
            return
        found = history.of_host(connection, host, everything, field or ())
        incidents = events.listed(connection, [host], (None, None), everything=everything)
        own_notes = notes.by_host(connection)[host]
    if format is Format.JSON:
        output.print_json(
            vars(found)
            | {
                "changes": changes.table(found.changes).rows,
                "outages": list(map(vars, found.outages)),
                "arrivals": list(map(vars, found.arrivals)),
                "events": events.table(incidents).rows,
                "notes": notes.table(own_notes).rows,
            }
        )
    elif format is Format.CSV:
        output.print_table(changes.table(found.changes), format)
    else:
        render.print_history(found, incidents, own_notes, whole=not field)
        if not found.changes:
            output.note("no changes")
