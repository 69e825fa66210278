"""What the archive holds: its hosts and its scans."""

from collections.abc import Collection, Sequence
from datetime import datetime

from collector.errors import Reason
from collector.schema import Host
from db.queries import Connection, inventories, observations
from db.queries import scans as stored_scans
from db.queries.observations import StoredObservation
from reports.events import notes
from reports.rows import Row, Table
from reports.selection import attempts, state, when, where
from reports.selection.source_status import BMC
from reports.selection.spans import Bounds, is_within

HOST_COLUMNS = [
    "host",
    "status",
    "last_seen",
    "last_tried",
    "gpu_count",
    "groups",
    "labels",
    "detail",
    "bmc",
    "note",
]
STATUSES = ("ok", "retired", *Reason)
#: The status of a host that only the inventory has.
NEVER_TRIED = "never_tried"
SCAN_COLUMNS: dict[str, type] = {
    "scan": int,
    "command": str,
    "started_at": datetime,
    "finished_at": datetime,
    "hosts": int,
    "stored": int,
    "failed": int,
    "changes": int,
}


def statuses(connection: Connection, until: datetime | None) -> dict[str, tuple[str, datetime | None]]:
    """Return the status of each host that has been tried, and when it was last read."""
    retired = observations.retired(connection, until)
    seen = observations.latest(connection, successful=True, at=until)
    return {
        name: (_status(last, name in retired), seen[name].at if name in seen else None)
        for name, last in observations.last_attempts(connection, at=until).items()
    }


def _status(last: StoredObservation, is_retired: bool) -> str:
    return "retired" if is_retired else last.failure or "ok"


def hosts(
    connection: Connection,
    patterns: Sequence[str] | None,
    conditions: Sequence[str],
    at: str | None,
    with_retired: bool,
) -> Table:
    until = when.until(at, connection)
    chosen = where.parse(connection, conditions, until, HOST_COLUMNS)
    retired = observations.retired(connection, until)
    fleet = inventories.at_time(connection, until)
    groups: dict[str, list[str]] = {}
    for group, members in sorted(fleet.groups.items()):
        for name in members:
            groups.setdefault(name, []).append(group)
    tried = attempts.of_hosts(connection, until)
    listed = [name for name in state.select_hosts(connection, patterns, until, with_retired) if name in tried]
    seen = state.last_seen(connection, listed, until)
    known = state.of_observations(connection, seen, until, [Host])
    matching = chosen.hosts(connection, at, listed)
    gpu_counts = {name: host.gpu_count for name, each in known.items() for host in each.records(Host)}
    bmcs = attempts.of_bmcs(connection, until)
    own_notes = notes.by_host(connection, until)
    rows: list[Row] = [
        {
            "host": name,
            "status": _status(tried[name], name in retired),
            "last_seen": known[name].seen_at if name in known else None,
            "last_tried": tried[name].at,
            "gpu_count": gpu_counts.get(name),
            "groups": ",".join(groups.get(name, ())) or None,
            "labels": ",".join(f"{key}={value}" for key, value in sorted(fleet.labels.get(name, {}).items()))
            or None,
            "detail": tried[name].detail
            or (bmcs[name].detail and BMC.problem(bmcs[name].detail) if name in bmcs else None),
            "bmc": bmcs[name].failure or "ok" if name in bmcs else None,
            "note": own_notes[name][-1].text if own_notes[name] else None,
        }
        for name in listed
        if matching is None or name in matching
    ]
    types = {"last_seen": datetime, "last_tried": datetime, "gpu_count": int}
    choices = {"status": STATUSES, "bmc": ("ok", *Reason)}
    return chosen.rows(Table(HOST_COLUMNS, rows, types, choices=choices))


def too_early(connection: Connection, at: str | None) -> str | None:
    """Return a warning if no host had been seen by `at`, since an empty answer suggests an empty fleet."""
    if at is None:
        return None
    until = when.parse(at, connection).until
    if observations.has_capture_by(connection, until):
        return None
    first = observations.first_capture_time(connection)
    start = f"; the archive begins on {when.local(first)}" if first else ""
    return f"no host had been seen by {when.local(until)}{start}"


def scans(connection: Connection, hosts: Collection[str] | None = None, span: Bounds = (None, None)) -> Table:
    """List the runs that started within a span. With `hosts`, list only those that tried one of them."""
    run_ids = None if hosts is None else stored_scans.ids_with_hosts(connection, hosts)
    rows = []
    for cells in stored_scans.totals(connection):
        row = dict(zip(SCAN_COLUMNS, cells, strict=True))
        if is_within(row["started_at"], span) and (run_ids is None or row["scan"] in run_ids):
            rows.append(row)
    return Table(list(SCAN_COLUMNS), rows, SCAN_COLUMNS)
