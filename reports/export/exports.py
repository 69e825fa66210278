"""Everything that `inv export` and `import inv` give."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from collector import redaction
from collector.errors import InputError, unknown
from collector.schema import Host, Record
from db.queries import Connection, captures
from reports import advisories, changes, events, ledger
from reports.changes import drift
from reports.events import notes
from reports.export import (
    agent_info,
    assets,
    fleet,
    former_assets,
    joins,
    prometheus,
    subject_tables,
    sysinfo,
    workbook,
)
from reports.export.catalog import OF_FABRICS, TABLES, WITH_SPANS
from reports.export.csv_format import to_csv
from reports.ledger import fabric_rows, past, rows
from reports.ledger.listing import Listing
from reports.lookups import listings
from reports.network import slurm
from reports.network import tables as network_tables
from reports.rows import Table
from reports.selection import fabrics, state, when, where
from reports.selection.spans import EVER
from reports.selection.state import HostState
from reports.selection.where import Where

#: A CSV of records is built for this many hosts at a time.
HOSTS_AT_ONCE = 500
ALL_HOSTS = sys.maxsize


@dataclass(frozen=True)
class Request:
    hosts: Sequence[str] | None = None
    at: str | None = None
    where: Sequence[str] = ()
    columns: Sequence[str] = ()
    readings: bool = False
    #: For the assets: also the parts that have left.
    departed: bool = False
    #: For the tables in `catalog.WITH_SPANS`: all that held at some time since then.
    since: str | None = None


def table(connection: Connection, name: str, request: Request, older_listing: bool = False) -> Table:
    """Return a table with the rows and columns that a request asks for.

    `older_listing` gives agent-info the keys of the older rocprofiler's JSON.
    """
    (only_piece,) = _pieces(connection, name, request, ALL_HOSTS, older_listing)
    return only_piece


def csv(connection: Connection, name: str, request: Request) -> bytes:
    """Return a table as CSV. The large tables are built in pieces, which needs much less memory."""
    pieces = _pieces(connection, name, request, HOSTS_AT_ONCE)
    return to_csv(pieces, quote_text=name == "agent-info").encode()  # rocprofv3 quotes all its text.


def _pieces(
    connection: Connection,
    name: str,
    request: Request,
    hosts_at_once: int,
    older_listing: bool = False,
    known_columns: Sequence[str] = (),
) -> Iterator[Table]:
    """Yield the export table `name` in one or more pieces, each with the rows of some of the hosts.

    Large tables are split into pieces of `hosts_at_once` hosts, to save memory. If a name in `--where` turns
    out to be both a label and a column, the function calls itself with `known_columns` set, so that the
    column wins.
    """
    if name not in TABLES:
        raise InputError(unknown("table", name, TABLES, "there are " + ", ".join(TABLES)))
    if request.since is not None and name not in WITH_SPANS:
        raise InputError(
            f"the table {name} shows one moment, so it takes no --since."
            f" These tables take --since: {', '.join(WITH_SPANS)}"
        )
    until = when.until(request.at, connection)
    texts = list(map(fleet.on_devices, request.where)) if name == "fleet" else request.where
    chosen = where.parse(connection, texts, until, {*known_columns, *joins.STATUS_COLUMNS})
    subject = subject_tables.BY_NAME.get(name)
    if subject:
        request = replace(
            request, columns=[subject_tables.column_of(subject, column) for column in request.columns]
        )
    named = {*request.columns, *(column for column, _ in chosen.on_columns)}

    base_pieces: Iterable[Table]
    if subject:
        readings = request.readings or not named.isdisjoint(subject.declared().keys() - set(subject.stored()))
        base_pieces = subject_tables.pieces(
            connection, subject, request.hosts, request.at, readings, chosen, hosts_at_once
        )
    else:
        base_pieces = [_base_table(connection, name, request, chosen, named, older_listing)]
    for piece in base_pieces:
        if chosen.short_names.intersection(piece.columns):
            yield from _pieces(connection, name, request, hosts_at_once, older_listing, piece.columns)
            return
        if "host" in piece.columns and "status" not in piece.columns and named & joins.STATUS_COLUMNS.keys():
            piece = joins.with_status(connection, piece, until)
        yield _with_columns(connection, chosen.rows(piece), request.columns, until, subject)


def _with_columns(
    connection: Connection,
    base: Table,
    columns: Sequence[str],
    until: datetime | None,
    subject: type[Record] | None,
) -> Table:
    """Return the table `base` with just the columns that the user asked for, adding any that it lacks.

    If `columns` is empty, keep all columns, and add the labels to the table of hosts.
    """
    if columns:
        return joins.with_fields(connection, base, columns, until, subject).only(columns)
    if subject is Host:
        return joins.with_fields(connection, base, joins.label_columns(connection, until), until, subject)
    return base


def _base_table(
    connection: Connection, name: str, request: Request, chosen: Where, named: set[str], older_listing: bool
) -> Table:
    """Build the export table `name`, before any columns of other tables are added to it.

    Its rows meet the `--where` conditions on fields, which are in `chosen`. `named` has the columns that
    `--columns` and `--where` ask for.
    """
    hosts, at = request.hosts, request.at

    if name == "fleet":
        needs_findings = not request.columns or not named.isdisjoint(fleet.FINDING_COLUMNS)
        return fleet.table(connection, hosts, at, chosen, needs_findings)
    if name == "labels":
        return fleet.label_table(connection, hosts, at, chosen)
    if name == "assets":
        asset_table = former_assets.table if request.departed else assets.table
        return asset_table(connection, hosts, at, chosen)
    if name == "sysinfo":
        return sysinfo.table(connection, hosts, at, chosen.hosts(connection, at))
    if name in ("agent-info", "scans", *OF_FABRICS) and chosen.on_fields:
        raise InputError(f"for the table {name}, --where takes only that table's columns, and no fields")
    if name in OF_FABRICS:
        return _fabric_table(connection, name, request)
    if name == "agent-info":
        host = _one_host(connection, name, request)
        return agent_info.older_listing(host) if older_listing else agent_info.agent_info(host)
    history = _history_table(connection, name, request)
    if (matching_hosts := chosen.hosts(connection, at)) is not None:
        history = history._replace(rows=[row for row in history.rows if row["host"] in matching_hosts])
    return history


def _history_table(connection: Connection, name: str, request: Request) -> Table:
    """Return one of the tables of what has happened: changes, events, findings and the like."""
    hosts, at = request.hosts, request.at
    span = since, until = when.span(request.since, at, connection)
    if name == "changes":
        changed = drift.drift(connection, hosts, request.since, until=at or "now")
        return changes.table(sorted(changed, key=lambda change: change.first_seen or EVER))
    if name == "events":
        return events.table(events.listed(connection, hosts, span, everything=True))
    if name == "advisories":
        return advisories.table(advisories.of_fleet(connection, hosts, at).exposed)
    if name == "findings":
        return _findings(connection, request)
    named = set(state.select_hosts(connection, hosts, until, with_retired=True))
    if name == "outages":
        return past.outage_table(connection, named, since, until)
    if name == "scans":
        return listings.scans(connection, named if hosts else None, span)
    chosen_hosts = state.select_hosts(connection, hosts) if hosts else None
    all_notes = notes.everywhere(connection, until)
    return notes.table(note for note in all_notes if chosen_hosts is None or note.host in chosen_hosts)


def _fabric_table(connection: Connection, name: str, request: Request) -> Table:
    """Return the table of switches, of cables or of the fabric's findings."""
    if name == "fabric-findings":
        listing = _listing(connection, request)
        acknowledged = listing.acknowledged_fabric if request.since else []
        return fabric_rows.table(sorted([*listing.fabric, *acknowledged], key=rows.order))
    until = when.until(request.at, connection)
    hosts = set(state.select_hosts(connection, request.hosts, until)) if request.hosts else None
    make_table = network_tables.switches if name == "switches" else network_tables.cables
    return make_table(fabrics.load(connection, until), hosts)


def _listing(connection: Connection, request: Request) -> Listing:
    """Return the audit that a request asks for. With `since`, it has the findings that have ended too."""
    since, _ = when.span(request.since, request.at, connection)
    listing = ledger.read(connection, ledger.Request(request.hosts, request.at))
    return past.with_past(connection, listing, since, with_retired=not request.hosts) if since else listing


def _findings(connection: Connection, request: Request) -> Table:
    """Return the table of findings. With `--since`, it also has ended and acknowledged ones."""
    listing = _listing(connection, request)
    if request.since is None:
        return rows.table(listing.findings)
    findings = sorted([*listing.findings, *listing.acknowledged], key=rows.order)
    return rows.table(findings, with_acknowledgements=True)


def capture(connection: Connection, request: Request, redact: bool) -> str:
    """Return one host's capture as JSON. `redact` takes its names and ids out."""
    if request.where or request.columns:
        raise InputError("a capture is not a table, and takes neither --where nor --columns")
    host = _one_host(connection, "capture", request)
    stored = captures.as_observed(connection, host.name, host.seen.at)
    return json.dumps((redaction.redact(stored, host.name) if redact else stored).document(), indent=1) + "\n"


def topology(connection: Connection, request: Request, fabric: str | None, as_blocks: bool) -> str:
    """Return Slurm's topology.conf: a tree of switches, or blocks of NVLink domains."""
    if request.where or request.columns:
        raise InputError("topology is not a table, and takes neither --where nor --columns")
    if as_blocks:
        return slurm.blocks(connection, request.hosts, request.at)
    return slurm.tree(connection, request.hosts, request.at, fabric)


def metrics(connection: Connection, request: Request) -> str:
    """Return the fleet's metrics in Prometheus's text format."""
    chosen = where.parse(connection, request.where)
    if request.columns or chosen.on_columns:
        raise InputError(
            "prometheus is not a table, and has no columns; --where takes fields such as gpu.vendor"
        )
    listing, fleet_state = ledger.read_afresh(connection, ledger.Request(request.hosts, request.at))
    matching_hosts = chosen.hosts(connection, request.at)
    hosts = listing.hosts if matching_hosts is None else listing.hosts & matching_hosts
    return prometheus.exposition(fleet_state, listing.findings, hosts)


def parts(connection: Connection, request: Request) -> list[assets.Asset]:
    """Return the assets of the chosen hosts, for NetBox."""
    chosen = where.parse(connection, request.where)
    if request.columns or chosen.on_columns or request.at is not None:
        raise InputError(
            "the export to NetBox writes whole hosts as they are now; leave out --columns and --at"
        )
    matching_hosts = chosen.hosts(connection, None)
    known = state.of_hosts(connection, request.hosts, None, assets.SUBJECTS)
    return [
        part
        for host in known
        if matching_hosts is None or host in matching_hosts
        for part in assets.of_host(host, known[host])
    ]


def render(tables: dict[str, Table], format: str) -> bytes:
    """Return the tables as the bytes of a file. Only a workbook can have more than one."""
    if format == "xlsx":
        return workbook.to_xlsx(tables)
    (only,) = tables.values()
    if format == "csv":
        return to_csv([only]).encode()
    # pandas takes a second to import, and the other formats do not need it.
    from reports.export import formats  # noqa: PLC0415

    if format == "parquet":
        return formats.to_parquet(only)
    text = formats.to_json(only) if format == "json" else formats.to_json_lines(only)
    return text.encode()


def _one_host(connection: Connection, name: str, request: Request) -> HostState:
    if not request.hosts or len(request.hosts) > 1:
        raise InputError(f"name one host: inv export {name} HOST")
    return state.of_host(connection, request.hosts[0] + (f"@{request.at}" if request.at is not None else ""))
