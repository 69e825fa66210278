from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from collector.errors import InputError
from inv import options
from inv.options import Format, FormatOrNodeset
from inv.render import output

if TYPE_CHECKING:
    from collector.inventory.model import Fleet


def hosts(
    hosts: options.Hosts = None,
    where: options.Where = None,
    at: options.At = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="WHEN", help="The hosts that met --where at any time since then, even if retired."
        ),
    ] = None,
    until: options.Until = None,
    everything: Annotated[bool, typer.Option("--all", help="Also list retired hosts.")] = False,
    retire: Annotated[
        bool, typer.Option("--retire", help="Take HOSTS out of reports, and keep their history.")
    ] = False,
    restore: Annotated[bool, typer.Option("--restore", help="Undo --retire.")] = False,
    rename: Annotated[
        bool, typer.Option("--rename", help="Rename a host and keep its history. Give two names: OLD NEW.")
    ] = False,
    format: options.HostsFormat = FormatOrNodeset.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """List or choose hosts; or retire or rename some.

    \b
    Examples: inv hosts --where 'gpu.driver_version<6.10' --format nodeset
              inv hosts --where host.reboot_pending=yes --format nodeset
              inv hosts --where gpu.driver_version=550.90.07 --since 90d
              inv hosts --retire 'gpu[001-008]'
              inv hosts --rename gpu017 r12-gpu01
    Exit codes: 0 fine; 2 bad input.
    """
    from collector import hostsets
    from inv.render import exposure as render
    from reports.lookups import exposure, listings

    location = options.archive_location(db, inventory)
    has_span = since is not None or until is not None
    if retire or restore or rename:
        has_filter = where or has_span or at is not None
        has_several_actions = [retire, restore, rename].count(True) > 1
        if has_several_actions or has_filter or not hosts or (rename and len(hosts) != 2):
            raise InputError("write one of: inv hosts --retire HOSTS, --restore HOSTS, or --rename OLD NEW")
        if rename:
            _rename(location, *hosts)
        else:
            with options.noting_unused_inventory(db, inventory):
                _retire(location, hosts, retire, options.current_fleet(db, inventory))
        _update_ledger(location)
        return
    if has_span and at is not None:
        raise InputError("--at cannot be used with --since or --until; give either a moment or a span")
    with options.reading(db, inventory) as connection:
        intervals = exposure.during(connection, hosts, where or (), since, until) if has_span else None
        table = (
            intervals.hosts if intervals else listings.hosts(connection, hosts, where or (), at, everything)
        )
    if intervals and format is not FormatOrNodeset.NODESET:
        render.print_exposure(intervals, Format(format))
    elif format is not FormatOrNodeset.NODESET:
        output.print_table(
            table, Format(format), [column for column in table.columns if column != "last_tried"]
        )
    elif table.rows:
        print(hostsets.fold(str(row["host"]) for row in table.rows))
    if not table.rows and format in (FormatOrNodeset.TEXT, FormatOrNodeset.NODESET):
        output.note("no host matches")


def _update_ledger(location: str) -> None:
    """Update the stored audit findings after hosts were retired, restored or renamed."""
    from db.archive import open_existing
    from reports import ledger

    with open_existing(location) as archive:
        ledger.update(archive, may_postpone=True)


def _retire(location: str, patterns: list[str], retire: bool, given: "Fleet | None") -> None:
    """Retire the matching hosts, or restore them if `retire` is false, and say so.

    `given` is the inventory that the command was given, if any.
    """
    from collector import hostsets
    from db.archive import editing
    from db.maintenance import host_names
    from db.queries import observations

    with editing(location) as connection:
        fleet = given or observations.fleet(connection)
        chosen = hostsets.select(patterns, observations.host_names(connection), fleet.groups)
        host_names.retire(connection, chosen, datetime.now(UTC) if retire else None)
    output.note(f"{hostsets.fold(chosen)}: {'retired' if retire else 'restored'}")
    if retire and (listed := set(chosen) & set(fleet.hosts)):
        output.note(
            f"take {hostsets.fold(listed)} out of the inventory too."
            " Otherwise the next scan that reads a retired host restores it"
        )


def _rename(location: str, old: str, new: str) -> None:
    """Rename a host, and say so."""
    from db.archive import editing
    from db.maintenance import host_names

    with editing(location) as connection:
        joined = host_names.rename(connection, old, new)
    more = ", and the two histories were joined" if joined else "; rename it in the inventory too"
    output.note(f"{old} is now {new}{more}")
