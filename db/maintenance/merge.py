"""Copy another archive's observations into this one. History is derived anew, so it may be an older one."""

import contextlib
import zlib
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import Column, Connection, Row, Table, func, insert, inspect, select, update

from collector import sources
from collector.capture import Capture
from collector.errors import HostError, InputError
from collector.events.lines import Log
from collector.inventory import secrets
from collector.probe.wire import digest
from collector.redfish.evidence import capture_without_secrets
from db.archive import Archive, has_had
from db.bulk import rows_among
from db.maintenance import host_names, ties
from db.models.observations import (
    BOOKMARKS,
    CAPTURES,
    COUNTERS,
    HOST_NAMES,
    INVENTORIES,
    OBSERVATIONS,
    SCANS,
    TOLD_FINDINGS,
)
from db.queries import captures, former_names, notes, observations
from db.queries.bookmarks import PRUNED, mark_pruned
from db.write import derivation, events, registry
from db.write.captures import add_counts, replace_readings, store

T = TypeVar("T")


class Merged(NamedTuple):
    #: The hosts that brought new observations.
    hosts: int
    observations: int
    whole: int
    damaged: list[str]


class _Host(NamedTuple):
    """What the other archive has of one host. The ids are those of the other archive."""

    name: str
    observations: list[dict[str, Any]]
    captures: dict[int, Capture]
    counters: dict[int, str]
    readings: dict[str, str]
    retired_at: datetime | None
    log: Log


#: A row of `scans` without its ids, and its inventory.
_Run = tuple[dict[str, Any], str | None]


def merge(archive: Archive, other: Archive) -> Merged:
    """Each host is one transaction, and what is there already is skipped. So it can be run again."""
    other.require_content()
    # Only one archive is in a transaction at a time, so an error names the right one and nothing deadlocks.
    with other.transaction() as theirs:
        has_marks = has_had(theirs, "0003")  # It added retired hosts and reported findings.
        hosts = dict(theirs.execute(select(HOST_NAMES.c.id, HOST_NAMES.c.name).order_by("id")).all())
        retired = observations.retired(theirs) if has_marks else {}
    # What a scan adds from now on is for the next merge.
    last_id = _unless_damaged(other, observations.last_id)
    bookmarks = _unless_damaged(other, _rows, BOOKMARKS) or []
    findings = _unless_damaged(other, _rows, TOLD_FINDINGS) if has_marks else None
    their_notes = _unless_damaged(other, _notes) or []
    renamings = _unless_damaged(other, _renamings) or []
    runs = _runs(other)
    with archive.transaction(write=True) as ours:
        scans = _store_runs(ours, runs)
        renamed = _agree_on_names(ours, renamings, set(hosts.values()))
        # An archive that has nothing of its own goes on with the news where the other left off.
        is_move = ours.scalar(select(func.count(SCANS.c.id))) == len(scans) and not _rows(ours, BOOKMARKS)
        if is_move and findings and not _rows(ours, TOLD_FINDINGS):
            ours.execute(insert(TOLD_FINDINGS), findings)
    added: Counter[str] = Counter()
    damaged: set[str] = set()

    def take(their_id: int, up_to_id: int | None) -> bool:
        """Merge a host's observations up to an id, and return whether it has later ones."""
        name = hosts[their_id]
        host = _unless_damaged(other, _read, their_id, renamed.get(name, name), retired.get(name))
        rows = [row for row in host.observations if up_to_id is None or row["id"] <= up_to_id] if host else []
        if host and all(row["scan_id"] in scans for row in rows):
            with contextlib.suppress(HostError), archive.transaction(write=True) as ours:
                added[name] += _store(ours, host._replace(observations=rows), scans)
                return len(rows) < len(host.observations)
        damaged.add(name)
        return False

    rest = list(hosts)
    # A bookmark is an id, so the observations that have been reported must get the lower ids.
    for mark in sorted(bookmarks, key=lambda mark: mark["observation_id"]) if is_move else ():
        rest = [their_id for their_id in rest if take(their_id, mark["observation_id"])]
        with archive.transaction(write=True) as ours:
            ours.execute(insert(BOOKMARKS), mark | {"observation_id": observations.last_id(ours)})
    for their_id in rest:
        take(their_id, last_id)
    with archive.transaction(write=True) as ours:
        for mark in (mark for mark in bookmarks if mark["name"] == PRUNED):
            mark_pruned(ours, mark["set_at"])
        _store_notes(ours, their_notes)
        _store_renamings(ours, renamings)
    return Merged(len(+added), added.total(), len(hosts) - len(damaged), sorted(damaged))


def _unless_damaged(other: Archive, read: Callable[..., T], *arguments: object) -> T | None:
    try:
        with other.transaction() as theirs:
            return read(theirs, *arguments)
    except (zlib.error, ValueError, TypeError, InputError) as error:
        if isinstance(error, InputError) and "malformed" not in str(error.__cause__):
            raise
        return None


def _rows(connection: Connection, table: Table) -> list[dict[str, Any]]:
    """An older archive may lack some of the table's columns."""
    present = {column["name"] for column in inspect(connection).get_columns(table.name)}
    query = select(*(column for column in table.c if column.name in present))
    return [row._asdict() for row in connection.execute(query)]


def _notes(connection: Connection) -> list[notes.Note]:
    return notes.load(connection, with_removed=True) if has_had(connection, "0009") else []


def _store_notes(ours: Connection, their_notes: list[notes.Note]) -> None:
    """A note is known by its time, as its host may have been renamed. One that either took back is gone."""
    held, hosts = {(note.at, note.serial): note for note in _notes(ours)}, observations.host_names(ours)
    for note in their_notes:
        if (same := held.get((note.at, note.serial))) and note.text is None:
            notes.remove(ours, same.id)
        elif not same and (note.serial or note.host in hosts):
            notes.add(ours, *note[1:])


def _renamings(connection: Connection) -> list[former_names.Renaming]:
    return former_names.load(connection) if has_had(connection, "0011") else []


def _agree_on_names(
    ours: Connection, theirs: list[former_names.Renaming], their_hosts: set[str]
) -> dict[str, str]:
    """A host that one archive has renamed gets its new name in both. Return ours, by their old ones."""
    for old, new, _ in theirs:
        if old not in their_hosts and observations.host_names(ours) & {old, new} == {old}:
            host_names.rename(ours, old, new)
    return {old: new for old, new in former_names.present(ours).items() if new not in their_hosts}


def _store_renamings(ours: Connection, theirs: list[former_names.Renaming]) -> None:
    held, hosts = {each.old for each in _renamings(ours)}, observations.host_names(ours)
    for renaming in theirs:
        if renaming.old not in held and renaming.host in hosts:
            former_names.add(ours, renaming)


def _read(theirs: Connection, host_id: int, name: str, retired_at: datetime | None) -> _Host:
    # An older archive has no counters, and may have no source, which is then read from the capture below.
    lacking = {
        name
        for name, since in [("source", "0005"), ("counters_id", "0006"), ("track", "0010")]
        if not has_had(theirs, since)
    }
    columns = (column for column in OBSERVATIONS.c if column.name not in lacking)
    query = select(*columns).filter_by(host_id=host_id).order_by(OBSERVATIONS.c.id)
    rows: list[dict[str, Any]] = [
        {"counters_id": None, "track": None} | row._asdict() for row in theirs.execute(query)
    ]
    bodies: dict[str, bytes] = {}
    used = {each: _verified(theirs, each, bodies) for each in {row["capture_id"] for row in rows} - {None}}
    for row in rows:
        row.setdefault(
            "source", sources.of(used[row["capture_id"]].digests if row["capture_id"] else ()).name
        )
    ids = {row["counters_id"] for row in rows} - {None}
    counters = dict(rows_among(theirs, select(*COUNTERS.c["id", "counts"]), COUNTERS.c.id, ids))
    if len(counters) < len(ids):
        raise ValueError("an observation's counters are missing")
    log = events.whole_log(theirs, host_id) if has_had(theirs, "0009") else Log([], [])
    return _Host(name, rows, used, counters, captures.last_readings(theirs, host_id), retired_at, log)


def _verified(theirs: Connection, capture_id: int, shared: dict[str, bytes]) -> Capture:
    """Check a capture's digests, since hosts share sections and one damaged section would spoil many."""
    digests = captures.digests(theirs, capture_id)
    for name, body in captures.bodies_of(theirs, capture_id).items():
        if digest(body) != digests[name]:
            raise ValueError("a section does not match its digest")
        shared.setdefault(digests[name], body)
    capture = Capture(datetime.now(UTC), digests, {key: shared[key] for key in digests.values()}, {})
    if capture.digest != theirs.scalar(select(CAPTURES.c.digest).filter_by(id=capture_id)):
        raise ValueError("a capture does not have the sections that it should")
    return capture_without_secrets(capture)


def _runs(other: Archive) -> dict[int, _Run]:
    """All runs but the damaged ones, in order. A run with no host left still has that day's inventory."""

    def ids(theirs: Connection, column: Column[int]) -> list[int]:
        return sorted(theirs.scalars(select(column).distinct()))

    documents: dict[int | None, str | None] = {None: None}
    listed = (
        _unless_damaged(other, ids, SCANS.c.id) or _unless_damaged(other, ids, OBSERVATIONS.c.scan_id) or []
    )
    return {each: run for each in listed if (run := _unless_damaged(other, _run, each, documents))}


def _run(theirs: Connection, scan_id: int, documents: dict[int | None, str | None]) -> _Run:
    row = theirs.execute(select(SCANS).filter_by(id=scan_id)).first()
    if row is None:
        raise ValueError("a scan is missing")
    if row.inventory_id not in documents:
        query = select(INVENTORIES.c.digest, INVENTORIES.c.document).filter_by(id=row.inventory_id)
        key, document = theirs.execute(query).first() or ("", "")
        if digest(str(document).encode()) != key:
            raise ValueError("an inventory does not match its digest")
        documents[row.inventory_id] = secrets.document_without_secrets(document)
    run = {"command": row.command, "started_at": row.started_at, "finished_at": row.finished_at}
    return run, documents[row.inventory_id]


def _store_runs(ours: Connection, runs: dict[int, _Run]) -> dict[int, int]:
    """Map the other archive's ids of runs to ours. In an empty archive they stay, and so does `scan:12`."""
    held: dict[tuple[str, datetime], list[Row[Any]]] = {}
    for row in ours.execute(select(SCANS).order_by(SCANS.c.id)):
        held.setdefault((row.command, row.started_at), []).append(row)
    inventory_id = cache(lambda document: registry.inventory_id(ours, document) if document else None)
    ids = {}
    for their_id, (run, inventory) in runs.items():
        if same := held.get((run["command"], run["started_at"])):
            row = same.pop(0)
            ids[their_id] = row.id
            if run["finished_at"] and not row.finished_at:  # The run had not ended at the last merge.
                ours.execute(update(SCANS).filter_by(id=row.id).values(finished_at=run["finished_at"]))
        else:
            new = insert(SCANS).values(**run, inventory_id=inventory_id(inventory))
            ids[their_id] = ours.execute(new.returning(SCANS.c.id)).scalar_one()
    return ids


def _store(ours: Connection, host: _Host, scans: dict[int, int]) -> int:
    def last_scanned() -> observations.StoredObservation | None:
        return observations.latest(
            ours, host=host.name, successful=True, sources=sources.NOT_PROVISIONAL
        ).get(host.name)

    host_id = registry.hosts(ours, [host.name])[host.name].id
    before = last_scanned()
    capture_ids = {their_id: store(ours, capture) for their_id, capture in host.captures.items()}
    held = {
        (each.at, *each.evidence, each.failure)
        for each in observations.of_host(ours, host_id, with_set_aside=True)
    }
    rows: list[dict[str, Any]] = []
    keys: dict[int, tuple[Any, ...]] = {}
    for row in host.observations:
        capture_id, counts = capture_ids.get(row["capture_id"]), host.counters.get(row["counters_id"])
        keys[row["id"]] = (row["observed_at"], capture_id, counts, row["failure"])
        if keys[row["id"]] not in held:
            ids = {"host_id": host_id, "scan_id": scans[row["scan_id"]], "capture_id": capture_id}
            rows.append({key: value for key, value in row.items() if key != "id"} | ids)
    counters_ids = add_counts(ours, (host.counters.get(row["counters_id"]) for row in rows))
    rows = [row | {"counters_id": counters_ids.get(host.counters.get(row["counters_id"]))} for row in rows]
    if rows:
        ours.execute(insert(OBSERVATIONS), rows)
        ties.order(ours, host_id)
    stored = observations.of_host(ours, host_id, with_set_aside=True)
    own = {(each.at, *each.evidence, each.failure): each.id for each in reversed(stored)}
    events.add(ours, {host_id: host.log.brought_by({their_id: own[key] for their_id, key in keys.items()})})
    last = last_scanned()
    if rows:
        derivation.replay(ours, host_id)
    if last and not (before and (before.at, before.evidence) == (last.at, last.evidence)):
        replace_readings(ours, {host_id: host.readings})
    if before and (
        new := [row for row in rows if row["capture_id"] not in {None, *(key[1] for key in held)}]
    ):
        derivation.warn_if_pruned(ours, host.name, min(row["observed_at"] for row in new))
    # As with a scan, a host is back if it has been read since it was retired.
    retirements = ours.scalar(select(HOST_NAMES.c.retired_at).filter_by(id=host_id)), host.retired_at
    standing = [at for at in retirements if at and not (last and at < last.at)]
    ours.execute(update(HOST_NAMES).filter_by(id=host_id).values(retired_at=min(standing, default=None)))
    return len(rows)
