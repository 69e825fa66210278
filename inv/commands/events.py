from typing import Annotated

import typer

from inv import options
from inv.options import Exit, Format


def events(
    hosts: options.Hosts = None,
    since: options.Since = None,
    until: options.Until = None,
    serial: Annotated[
        str | None, typer.Option(metavar="ID", help="Only this part's, in whichever host it was.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also those that need nobody, such as a job's crash.")
    ] = False,
    format: options.TableFormat = Format.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """List the incidents in the kernel's logs.

    \b
    Examples: inv events --since 7d
              inv events gpu017 --all
              inv events --serial 1653723052734
    Exit codes: 0 none that needs someone; 1 some; 2 bad input.
    """
    from inv.render import events as render
    from reports import events
    from reports.events import log_gaps, notes
    from reports.selection import when

    with options.reading(db, inventory) as connection:
        span = when.span(since, until, connection)
        found = events.listed(connection, hosts, span, serial, everything)
        gaps = log_gaps.during(connection, hosts, span) if serial is None else {}
        render.print_events(found, gaps, notes.everywhere(connection), format)
    is_found = any(each.incident.severity in events.NEEDING_SOMEONE for each in found)
    raise typer.Exit(Exit.FOUND if is_found else Exit.FINE)
