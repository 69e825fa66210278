from typing import Annotated

import typer

from collector.errors import InputError
from inv import completion, options
from inv.options import Format


def history(
    host: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="HOSTS|SERIAL",
            help="Names, groups and ranges, even of retired hosts; or a part's serial, UUID, GUID or MAC.",
            autocompletion=completion.hosts,
        ),
    ] = None,
    serial: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Follow a GPU, NIC, disk or DIMM by its serial, UUID, GUID or MAC."),
    ] = None,
    since: options.Since = None,
    until: options.Until = None,
    field: options.Fields = None,
    everything: Annotated[
        bool,
        typer.Option(
            "--all", help="Also show the side effects of changes, and incidents that need no action."
        ),
    ] = False,
    format: options.TableFormat = Format.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Show the life of hosts, or of a part across hosts.

    For a part, it lists its hosts, firmware, errors, incidents and notes, for a vendor's ticket.

    \b
    Examples: inv history gpu044 --field gpu
              inv history @mi300x --since 'last tuesday'
              inv history 692232743205
    Exit codes: 0 fine; 2 bad input, or no such part.
    """
    from collector import hostsets
    from inv.render import history as render
    from reports.events import notes
    from reports.one_host import life
    from reports.selection import state, when

    if bool(host) == (serial is not None):
        raise InputError("name either a host or a part: inv history HOSTS, or inv history SERIAL")
    is_one_name = host is not None and len(host) == 1 and not hostsets.is_set(host[0])
    with options.reading(db, inventory) as connection:
        if host and is_one_name:
            _, part = notes.subject_of(connection, host[0])
            if part:
                serial = host[0]
        if serial is None:
            span = when.span(since, until, connection)
            chosen = state.select_hosts(connection, host, with_retired=True)
            lives = life.of_hosts(connection, chosen, span, everything, field or ())
            render.print_hosts(lives, span, format, whole=not field, as_one=is_one_name)
        elif field or since is not None or until is not None:
            raise InputError("--field, --since and --until are for hosts, and do not go with a serial")
        else:
            render.print_life(life.of_part(connection, serial, everything), format)
