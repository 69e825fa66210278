"""The export tables `fleet`, with an overview row for each host, and `labels`."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from collector.schema import Bmc, Gpu, Host, Ref, Scheduler, conditions, fields, plain
from db.changes.history import KnownFacts
from db.queries import Connection, former_names, inventories, observations, subjects
from reports import ledger
from reports.audit import folding
from reports.audit.findings import CRITICAL
from reports.events import notes
from reports.export import joins
from reports.ledger.listing import Listing
from reports.lookups import listings
from reports.rows import Row, Table, joined
from reports.selection import attempts, labels, state, when, where
from reports.selection.where import Where

#: The columns that copy a field of the host or its BMC. Of several fields, the first that is known counts.
HOST_COLUMNS = {
    "system_vendor": ["host.system_vendor"],
    "system_product": ["host.system_product", "bmc.system_model"],
    "system_serial": ["host.system_serial", "bmc.system_serial"],
    "distro": ["host.distro"],
    "kernel": ["host.kernel"],
    "bios_version": ["host.bios_version", "bmc.bios_version"],
    "bmc_firmware": ["bmc.firmware", "host.bmc_firmware"],
    "scheduler_state": ["scheduler.state"],
    "gpu_count": ["host.gpu_count"],
}
#: The columns that join an attribute of all the host's GPUs.
GPU_COLUMNS = {"gpu_model": "model", "driver_version": "driver_version", "vbios": "vbios"}
FINDING_COLUMNS: dict[str, type] = {"findings": int, "critical": int, "acknowledged": int, "rules": str}
_FIELDS = {column: list(map(fields.find, names)) for column, names in HOST_COLUMNS.items()}


def on_devices(text: str) -> str:
    """Rewrite a `--where` on one of `GPU_COLUMNS` as a condition on the GPUs' field.

    The column joins the values of all GPUs, and the field tests each GPU by itself. Other conditions are
    returned unchanged.
    """
    name, condition = where.split(text)
    asks_for_empty_cell = condition.lower().lstrip("=!") in (conditions.NONE, conditions.UNKNOWN)
    if name in GPU_COLUMNS and not asks_for_empty_cell:
        return f"{Gpu.subject}.{GPU_COLUMNS[name]}{condition}"
    return text


def table(
    connection: Connection,
    patterns: Sequence[str] | None,
    at: str | None,
    chosen: Where,
    needs_findings: bool,
) -> Table:
    """Return a row for each host. Without `needs_findings`, the columns of findings stay empty."""
    until = when.until(at, connection)
    hosts = _hosts(connection, patterns, at, chosen)
    seen = state.last_seen(connection, hosts, until)
    known = state.of_observations(connection, seen, until, [Host, Bmc, Scheduler])
    gpu_cells = _gpu_cells(connection, until)
    statuses = listings.statuses(connection, until)
    tried = attempts.of_hosts(connection, until)
    host_notes = notes.by_host(connection, until)

    rows = []
    for host in hosts:
        status, last_seen = statuses.get(host, (listings.NEVER_TRIED, None))
        row: Row = {"host": host, "status": status, "last_seen": last_seen}
        row |= _facts(known.get(host, KnownFacts()))
        row |= dict.fromkeys(GPU_COLUMNS)
        if host in seen:
            row |= gpu_cells.get(seen[host].host_id, {})
        row["detail"] = tried[host].detail if host in tried else None
        row["note"] = host_notes[host][-1].text if host_notes[host] else None
        rows.append(row)

    types = {**joins.STATUS_COLUMNS, **dict.fromkeys([*HOST_COLUMNS, *GPU_COLUMNS], str), "gpu_count": int}
    if needs_findings:
        _add_findings(rows, ledger.read(connection, ledger.Request(at=at)))
    else:
        rows = [row | dict.fromkeys(FINDING_COLUMNS) for row in rows]
    types |= FINDING_COLUMNS | {"detail": str, "note": str}
    sheet = Table(
        ["host", *types], rows, types, choices={"status": (*listings.STATUSES, listings.NEVER_TRIED)}
    )
    label_columns = joins.label_columns(connection, until)
    sheet = joins.with_fields(connection, sheet, label_columns, until)
    return sheet._replace(columns=["host", *label_columns, *types])


def label_table(
    connection: Connection, patterns: Sequence[str] | None, at: str | None, chosen: Where
) -> Table:
    """Return a row for each label of each chosen host."""
    host_labels = labels.at(connection, when.until(at, connection))
    rows: list[Row] = []
    for host in _hosts(connection, patterns, at, chosen):
        for name, value in sorted(host_labels.get(host, {}).items()):
            rows.append({"host": host, "name": name, "value": value})
    return Table(["host", "name", "value"], rows)


def _hosts(
    connection: Connection, patterns: Sequence[str] | None, at: str | None, chosen: Where
) -> list[str]:
    """Return the chosen hosts that had been tried by a time, or were in the inventory then."""
    until = when.until(at, connection)
    renamed = former_names.present(connection)
    listed = {renamed.get(host, host) for host in inventories.at_time(connection, until).hosts}
    existing = listed.union(observations.last_attempts(connection, at=until))
    hosts = [
        host for host in state.select_hosts(connection, patterns, until, untried=listed) if host in existing
    ]
    matching = chosen.hosts(connection, at, hosts)
    return hosts if matching is None else [host for host in hosts if host in matching]


def _facts(known: KnownFacts) -> Row:
    """Return a host's values for the columns in `HOST_COLUMNS`, such as its serial number and kernel."""
    row: Row = dict.fromkeys(HOST_COLUMNS)
    for column, sources in _FIELDS.items():
        for field in sources:
            record = known.facts.get(Ref(field.subject.subject))
            if record and row[column] is None:
                row[column] = plain(field.value(known.facts, record))
    return row


def _gpu_cells(connection: Connection, until: datetime | None) -> dict[int, Row]:
    """Return the cells of `GPU_COLUMNS` by host id. It loads no GPU records, since that is slow."""
    attributes = list(GPU_COLUMNS.values())
    gpus = defaultdict(list)
    versions = subjects.distinct_versions(connection, Gpu, attributes, until, with_past=False)
    for host_id, _, _, _, *values in versions:
        gpus[host_id].append(values)
    cells = {}
    for host_id, of_host in gpus.items():
        by_column = zip(*of_host, strict=True)
        cells[host_id] = dict(zip(GPU_COLUMNS, map(joined, by_column), strict=True))
    return cells


def _add_findings(rows: Sequence[Row], listing: Listing) -> None:
    """Fill each row's `FINDING_COLUMNS`. They stay empty for a retired host, since no audit judges it."""
    open_findings = folding.by_host(listing.findings)
    acknowledged = folding.by_host(listing.acknowledged)
    for row in rows:
        host = str(row["host"])
        findings = open_findings[host]
        if host not in listing.hosts:
            row |= dict.fromkeys(FINDING_COLUMNS)
            continue
        row["findings"] = len(findings)
        row["critical"] = len([finding for finding in findings if finding.rule.severity is CRITICAL])
        row["acknowledged"] = len(acknowledged[host])
        row["rules"] = joined([finding.rule.name for finding in findings])
