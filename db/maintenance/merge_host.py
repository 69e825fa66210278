"""Read one host from another archive, and store it in this one."""

import zlib
from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, insert, select, update

from collector import sources
from collector.capture import Capture
from collector.events.lines import Log
from collector.probe.wire import digest
from db.bulk import rows_among
from db.maintenance import ties
from db.models.observations import CAPTURES, COUNTERS, OBSERVATIONS, PRUNED_NIGHTS, SECTIONS
from db.queries import captures, clock, observations, pruned_nights
from db.queries.observations import SET_ASIDE
from db.write import derivation, logs, registry, repeats, retirements
from db.write.captures import add_counts, add_texts, replace_readings, store
from db.write.pruned_nights import restore_around
from db.write.retirements import Retirement

#: The cells of a row of `observations`, with its `counts`, `log` and `repeats` in place of their ids.
Row = dict[str, Any]


class Host(NamedTuple):
    """What the other archive has of one host. The ids are those of the other archive."""

    name: str
    observations: list[Row]
    captures: dict[int, Capture]
    readings: dict[str, str]
    retirements: list[Retirement]
    #: The lines and boots of the observations that have no log.
    older_log: Log


def read(connection: Connection, host_id: int, name: str) -> Host:
    """Return all that an archive has of one host. Raise ValueError if any of its evidence is damaged."""
    rows = _rows(connection, host_id)
    shared_bodies: dict[str, bytes] = {}
    capture_ids = {row["capture_id"] for row in rows} - {None}
    return Host(
        name,
        observations=rows,
        captures={capture_id: _verified(connection, capture_id, shared_bodies) for capture_id in capture_ids},
        readings=captures.last_readings(connection, host_id),
        retirements=_corrected_retirements(connection, host_id, rows),
        older_log=logs.of_older_releases(connection, host_id),
    )


def _rows(connection: Connection, host_id: int) -> list[Row]:
    """Return a host's observations as dicts, each with its error counts, its kernel log and its runs.

    They are in the order of their ids, and the pruned nights follow as full observations. Raise ValueError if
    counts or a log are missing or damaged.
    """
    query = select(OBSERVATIONS).filter_by(host_id=host_id).order_by(OBSERVATIONS.c.id)
    rows: list[Row] = [row._asdict() for row in connection.execute(query)]

    counters_ids = {row["counters_id"] for row in rows} - {None}
    counts = dict(rows_among(connection, select(*COUNTERS.c["id", "counts"]), COUNTERS.c.id, counters_ids))
    if len(counts) < len(counters_ids):
        raise ValueError("an observation's counters are missing")
    log_bodies = _verified_logs(connection, {row["log_id"] for row in rows} - {None})
    for row in rows:
        row["counts"] = counts.get(row.pop("counters_id"))
        row["log"] = log_bodies.get(row.pop("log_id"))
    rows += _pruned_rows(connection, host_id, rows)
    runs_by_id = repeats.load(connection, [row["repeats_id"] for row in rows])
    for row in rows:
        row["repeats"] = runs_by_id[row.pop("repeats_id")]
    return rows


def _pruned_rows(connection: Connection, host_id: int, rows: list[Row]) -> list[Row]:
    """Rebuild a full row for each of a host's pruned nights.

    A prune keeps only the time of an unchanged night. The rest is copied from the observation before it,
    which is among `rows`.
    """
    nights = pruned_nights.of_host(connection, host_id)
    if not nights:
        return []
    by_id = {row["id"]: row for row in rows}
    ids = {(seen.source, seen.at): seen.id for seen in observations.of_host(connection, host_id)}
    return [by_id[ids[night.source, night.observed_at]] | night._asdict() for night in nights]


def _verified_logs(connection: Connection, section_ids: Collection[int]) -> dict[int, bytes]:
    """Return the bodies of some logs by section id. Raise ValueError if one is missing or damaged."""
    bodies = {}
    for section_id, key, packed in rows_among(connection, select(SECTIONS), SECTIONS.c.id, section_ids):
        bodies[section_id] = zlib.decompress(packed)
        if digest(bodies[section_id]) != key:
            raise ValueError("a log does not match its digest")
    if len(bodies) < len(section_ids):
        raise ValueError("an observation's log is missing")
    return bodies


def _verified(connection: Connection, capture_id: int, shared: dict[str, bytes]) -> Capture:
    """Load a capture and check its digests. Hosts share sections, so a damaged one could spoil many.

    `shared` has the bodies that were loaded before, so that each is in memory only once.
    """
    digests = captures.digests(connection, capture_id)
    for name, body in captures.bodies_of(connection, capture_id).items():
        if digest(body) != digests[name]:
            raise ValueError("a section does not match its digest")
        shared.setdefault(digests[name], body)
    capture = Capture(datetime.now(UTC), digests, {key: shared[key] for key in digests.values()}, {})
    if capture.digest != connection.scalar(select(CAPTURES.c.digest).filter_by(id=capture_id)):
        raise ValueError("a capture does not have the sections that it should")
    return capture


def _corrected_retirements(connection: Connection, host_id: int, rows: list[Row]) -> list[Retirement]:
    """Return the times when a host was retired, with any date in the future moved into the past.

    The other archive's next run would correct them in the same way. `rows` are the host's observations.
    """
    now = datetime.now(UTC)
    stored = retirements.of_host(connection, host_id)
    if not stored:
        return []
    counted_rows = [row for row in rows if row["track"] != SET_ASIDE]
    earlier_times = [clock.last_start(connection, now), _last_time(counted_rows)]
    return [retirement.corrected(now, earlier_times) for retirement in stored]


def in_our_runs(host: Host, kept_runs: Mapping[int, int]) -> Host:
    """Return a host from the other archive, with this archive's run ids on its observations.

    `kept_runs` maps the other archive's run ids to ours. It lacks the forgotten runs, and observations that
    only those runs stored are left out.
    """
    kept, left_out = [], []
    for row in host.observations:
        scan_ids = [kept_runs[key] for key in (row["scan_id"], *sorted(row["repeats"])) if key in kept_runs]
        if scan_ids:
            kept.append(row | {"scan_id": scan_ids[0], "repeats": frozenset(scan_ids[1:])})
        else:
            left_out.append(row)
    if left_out and (not kept or _last_time(left_out) >= _last_time(kept)):
        host = host._replace(readings={})  # They came with a capture that is left out.
    return host._replace(observations=kept)


def _last_time(rows: list[Row]) -> datetime:
    """Return the time of the last capture of the host itself among these rows."""
    times = [row["observed_at"] for row in rows if row["capture_id"] and not row["track"]]
    return max(times, default=datetime.min.replace(tzinfo=UTC))


def add(connection: Connection, host: Host) -> int:
    """Store a host's new observations, and return how many there were.

    The observations must already have our ids of runs, from `in_our_runs`.
    """
    host_id = registry.hosts(connection, [host.name])[host.name].id
    last_before = _last_capture(connection, host.name)
    their_rows = _with_our_ids(connection, host, host_id)
    rows_before = _by_identity(_rows(connection, host_id))
    new_rows = [row for row in their_rows if _identity(row) not in rows_before]
    if new_rows:
        _insert(connection, host_id, new_rows)
    our_rows = _rows(connection, host_id)
    _add_repeats(connection, our_rows, their_rows)

    older_log = host.older_log.brought_by(_our_observation_ids(our_rows, their_rows))
    if new_rows:
        derivation.replay(connection, host_id)
    if new_rows or older_log.parts or older_log.boots:
        logs.add_older(connection, host_id, older_log)
        logs.read_again(connection, host_id)
    if _last_capture(connection, host.name) != last_before:
        replace_readings(connection, {host_id: host.readings})

    known_captures = {row["capture_id"] for row in rows_before.values()} | {None}
    times = [row["observed_at"] for row in new_rows if row["capture_id"] not in known_captures]
    if last_before and times:
        derivation.warn_if_pruned(connection, host.name, min(times))
    retirements.add(connection, host_id, host.retirements)
    return len(new_rows)


def _with_our_ids(connection: Connection, host: Host, host_id: int) -> list[Row]:
    """Store a host's captures, and return its observations with our ids of the host and of those captures."""
    used_ids = {row["capture_id"] for row in host.observations}
    our_ids = {key: store(connection, capture) for key, capture in host.captures.items() if key in used_ids}
    return [
        row | {"host_id": host_id, "capture_id": our_ids.get(row["capture_id"])} for row in host.observations
    ]


def _our_observation_ids(our_rows: list[Row], their_rows: list[Row]) -> dict[int, int]:
    """Map the ids of the other archive's observations to the ids of their copies in this archive.

    Copies that are set aside here, because their date seemed wrong, are left out.
    """
    stored = _by_identity(our_rows)
    our_ids: dict[int, int] = {}
    for row in their_rows:
        twin = stored[_identity(row)]
        if twin["track"] != SET_ASIDE:
            our_ids.setdefault(row["id"], twin["id"])
    return our_ids


def _identity(row: Row) -> tuple[object, ...]:
    """Return a key that is equal for two copies of one observation.

    A saved log has no capture, so the log itself is part of its key.
    """
    saved_log = None if row["capture_id"] else row["log"]
    return row["observed_at"], row["capture_id"], row["counts"], row["failure"], saved_log


def _by_identity(rows: list[Row]) -> dict[tuple[object, ...], Row]:
    return {_identity(row): row for row in reversed(rows)}


def _last_capture(connection: Connection, name: str) -> tuple[object, ...] | None:
    """Return the time, the capture id and the error counts of a host's last capture, or None.

    Captures from provisional sources, which any other source replaces, do not count.
    """
    latest = observations.latest(connection, host=name, successful=True, sources=sources.NOT_PROVISIONAL)
    last = latest.get(name)
    return (last.at, last.evidence) if last else None


def _insert(connection: Connection, host_id: int, rows: list[Row]) -> None:
    """Store new observations of a host, with their counts, their logs and the runs that repeated them."""
    restore_around(connection, host_id, [row["observed_at"] for row in rows])
    counters_ids = add_counts(connection, (row["counts"] for row in rows))
    log_ids = add_texts(connection, (row["log"] for row in rows))
    repeats_ids = {runs: repeats.id_of(connection, runs) for runs in {row["repeats"] for row in rows}}
    new_rows = []
    for row in rows:
        cells = {name: value for name, value in row.items() if name not in ("id", "counts", "log", "repeats")}
        cells.update(counters_id=counters_ids.get(row["counts"]), log_id=log_ids.get(row["log"]))
        cells.update(repeats_id=repeats_ids[row["repeats"]])
        new_rows.append(cells)
    connection.execute(insert(OBSERVATIONS), new_rows)
    ties.order(connection, host_id)


def _add_repeats(connection: Connection, our_rows: list[Row], their_rows: list[Row]) -> None:
    """Record, for each observation here, the further runs that stored it in the other archive.

    Several runs store the same observation when a file is ingested again. The observation is kept until all
    of those runs are forgotten.
    """
    new_runs: dict[tuple[object, ...], set[int]] = defaultdict(set)
    for row in their_rows:
        new_runs[_identity(row)] |= {row["scan_id"], *row["repeats"]}
    for row in our_rows:
        new_runs[_identity(row)] -= {row["scan_id"], *row["repeats"]}
    for identity, row in _by_identity(our_rows).items():
        if new_runs[identity]:
            repeats_id = repeats.id_of(connection, row["repeats"] | new_runs[identity])
            # A pruned night has the id of another observation, but a time of its own.
            observation = update(OBSERVATIONS).filter_by(id=row["id"])
            night = update(PRUNED_NIGHTS).filter_by(host_id=row["host_id"], source=row["source"])
            for rows in (observation, night):
                connection.execute(
                    rows.filter_by(observed_at=row["observed_at"]).values(repeats_id=repeats_id)
                )
