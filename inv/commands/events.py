from typing import Annotated

import typer

from inv import options
from inv.options import Exit, Format


def events(
    hosts: options.Hosts = None,
    since: options.Since = None,
    until: options.Until = None,
    serial: Annotated[
        str | None, typer.Option(metavar="ID", help="Only the incidents of this part, on any host.")
    ] = None,
    everything: Annotated[
        bool,
        typer.Option("--all", help="Also list the incidents that need no action, such as a job's crash."),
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
    Exit codes: 0 none that needs action; 1 some; 2 bad input.
    """
    from inv.render import events as render
    from reports import events
    from reports.events import log_gaps, notes
    from reports.selection import when

    with options.reading(db, inventory) as connection:
        span = when.span(since, until, connection)
        incidents = events.listed(connection, hosts, span, serial, everything)
        gaps = log_gaps.during(connection, hosts, span) if serial is None else {}
        render.print_events(incidents, gaps, notes.everywhere(connection), format)
    needs_action = any(event.incident.severity in events.NEEDING_SOMEONE for event in incidents)
    raise typer.Exit(Exit.FOUND if needs_action else Exit.FINE)
