"""What the archive holds: its hosts and its scans."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from collector.errors import Reason
from collector.inventory.model import Fleet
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
    """Return the table of `inv hosts`: a row for each host that has been tried and meets the conditions."""
    until = when.until(at, connection)
    chosen = where.parse(connection, conditions, until, HOST_COLUMNS)
    tried = attempts.of_hosts(connection, until)
    names = [name for name in state.select_hosts(connection, patterns, until, with_retired) if name in tried]
    matching = chosen.hosts(connection, at, names)
    if matching is not None:
        names = [name for name in names if name in matching]

    retired = observations.retired(connection, until)
    fleet = inventories.at_time(connection, until)
    groups = _groups_by_host(fleet)
    known = state.of_observations(connection, state.last_seen(connection, names, until), until, [Host])
    bmc_attempts = attempts.of_bmcs(connection, until)
    notes_by_host = notes.by_host(connection, until)

    rows = []
    for name in names:
        row: Row = dict.fromkeys(HOST_COLUMNS)
        row["host"] = name
        row["status"] = _status(tried[name], name in retired)
        row["last_tried"] = tried[name].at
        row["detail"] = tried[name].detail
        row["groups"] = ",".join(groups[name]) or None
        row["labels"] = _labels_as_text(fleet.labels.get(name, {}))
        if name in known:
            row["last_seen"] = known[name].seen_at
            for host in known[name].records(Host):
                row["gpu_count"] = host.gpu_count
        if name in bmc_attempts:
            bmc_attempt = bmc_attempts[name]
            row["bmc"] = bmc_attempt.failure or "ok"
            if bmc_attempt.detail and not row["detail"]:
                row["detail"] = BMC.problem(bmc_attempt.detail)
        if notes_by_host[name]:
            row["note"] = notes_by_host[name][-1].text
        rows.append(row)

    types = {"last_seen": datetime, "last_tried": datetime, "gpu_count": int}
    choices = {"status": STATUSES, "bmc": ("ok", *Reason)}
    return chosen.rows(Table(HOST_COLUMNS, rows, types, choices=choices))


def _groups_by_host(fleet: Fleet) -> dict[str, list[str]]:
    """Return the groups that each host is in, in order of name."""
    groups = defaultdict(list)
    for group, members in sorted(fleet.groups.items()):
        for host in members:
            groups[host].append(group)
    return groups


def _labels_as_text(labels: Mapping[str, str]) -> str | None:
    return ",".join(f"{name}={value}" for name, value in sorted(labels.items())) or None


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
