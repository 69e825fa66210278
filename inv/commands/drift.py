import typer

from inv import options
from inv.options import Exit, Format
from inv.render import output


def drift(
    hosts: options.Hosts = None,
    since: options.Since = None,
    until: options.Until = None,
    field: options.Fields = None,
    everything: options.Consequences = False,
    format: options.TableFormat = Format.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """List every change in a span of time.

    By default, those first seen within a day of the newest observation.

    \b
    Examples: inv drift --since tuesday
              inv drift --since 7d --field 'gpu.*'
    Exit codes: 0 no change; 1 some; 2 bad input.
    """
    from inv.render import common
    from reports import changes
    from reports.changes.drift import drift

    with options.reading(db, inventory) as connection:
        host_changes = drift(connection, hosts, since, until, field or (), everything)
    if format is Format.JSON:
        output.print_json({"changes": changes.table(host_changes).rows})
    elif format is Format.CSV:
        output.print_table(changes.table(host_changes), format)
    elif host_changes:
        common.print_changes(host_changes, dated=True)
    else:
        output.note("no changes")
    raise typer.Exit(Exit.FOUND if host_changes else Exit.FINE)
