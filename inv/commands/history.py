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
    everything: options.Consequences = False,
    format: options.TableFormat = Format.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Show the life of a host, or of a part across hosts.

    Of each part that was put in, it says where it had been before.

    \b
    Examples: inv history gpu044
              inv history gpu044 --field gpu
              inv history --serial 692232743205
    Exit codes: 0 fine; 2 bad input, or no such part.
    """
    from inv.render import history as render
    from reports import changes
    from reports.changes import history, parts

    if (host is None) == (serial is None):
        raise InputError("name either a host or a part: inv history HOST, or inv history --serial ID")
    if field and host is None:
        raise InputError("--field chooses among a host's changes, and does not go with --serial")
    with options.reading(db, inventory) as connection:
        found = (
            parts.stays(connection, serial or "")
            if host is None
            else history.of_host(connection, host, everything, field or ())
        )
    if not isinstance(found, history.HostHistory):
        output.print_table(found, format)
    elif format is Format.JSON:
        output.print_json(
            vars(found)
            | {
                "changes": changes.table(found.changes).rows,
                "outages": list(map(vars, found.outages)),
                "arrivals": list(map(vars, found.arrivals)),
            }
        )
    elif format is Format.CSV:
        output.print_table(changes.table(found.changes), format)
    else:
        render.print_history(found, with_outages=not field)
        if not found.changes:
            output.note("no changes")
