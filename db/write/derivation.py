"""Derive a host's history from its observations: the next one, or all of them again."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import zip_longest
from typing import NamedTuple

from sqlalchemy import Connection, func, select, update

from collector import normalize
from collector.errors import HostError, Reason
from collector.schema import DEVICE_SUBJECTS, SUBJECTS_BY_NAME, Ref
from db import rows
from db.archive import Archive
from db.bulk import batches
from db.changes.history import PastChanges
from db.models.observations import HOST_NAMES
from db.queries import bookmarks, captures, changes, counts, observations, versions
from db.queries.observations import StoredObservation
from db.write import events, fabrics, history, logs, worker, worker_pool
from db.write.worker import Derived, Job

#: A host whose `derived_with` is lower than this awaits a replay, whatever the release.
FIRST_VERSION = 1

#: For each subject whose devices are recognised if they come back, the subjects to load for that.
REMEMBERED = {
    subject.subject: [SUBJECTS_BY_NAME[name] for name in subject.remembered]
    for subject in DEVICE_SUBJECTS
    if subject.remembered
}
#: Only this many of a host's latest removed devices are recognised if they come back.
REMOVALS_REMEMBERED = 16

#: How many hosts are replayed together, in one transaction.
REPLAYED_TOGETHER = 32
_log = logging.getLogger(__name__)


class NewCapture(NamedTuple):
    """A host's next capture.

    `seen_at` is when the host's previous capture was last observed, or None if this is its first.
    """

    host_id: int
    at: datetime
    packed: Mapping[str, bytes]
    counts: str | None
    seen_at: datetime | None
    track: str | None


def jobs(connection: Connection, new_captures: Sequence[NewCapture]) -> list[Job]:
    """Load all that is needed to compare each new capture with its host's stored state.

    Return one job for each capture. `derive` can then do the jobs without the archive, in other processes.
    """
    known_ids = [capture.host_id for capture in new_captures if capture.seen_at]
    current, removals = versions.current_rows(connection, known_ids), defaultdict(list)
    for row in changes.removals(connection, known_ids, REMEMBERED):
        removals[row.host_id].append((Ref(row.field, row.component), row.last_seen_old))
    known_counts = counts.at_time(connection, known_ids, SUBJECTS_BY_NAME, None)
    work = []
    for host_id, at, packed, new_counts, seen_at, track in new_captures:
        host_rows = rows.of_track(current.get(host_id, {}), track)
        past = _past(connection, host_id, host_rows, removals[host_id])
        work.append(Job(at, packed, new_counts, seen_at, host_rows, known_counts[host_id], past))
    return work


def derive(work: Sequence[Job]) -> list[Derived | HostError]:
    """Return, for each job, what its capture changes or why it is refused."""
    outcomes = worker_pool.spread(worker.derive_all, work)
    return [
        HostError(Reason.BAD_ANSWER, outcome) if isinstance(outcome, str) else outcome for outcome in outcomes
    ]


def save(connection: Connection, derived: Mapping[int, Derived], observation_ids: Mapping[int, int]) -> None:
    """Write the rows, counts and changes that were derived. Both mappings are by host id."""
    edits = [(host_id, outcome.at, outcome.edits) for host_id, outcome in derived.items()]
    history.save_rows(connection, edits)
    history.save_counts(connection, edits)
    history.save_changes(
        connection,
        (
            (host_id, observation_ids[host_id], outcome.at, outcome.changes)
            for host_id, outcome in derived.items()
        ),
    )


def _past(
    connection: Connection, host_id: int, host_rows: rows.Rows, removals: Sequence[tuple[Ref, datetime]]
) -> PastChanges:
    """Load the earlier changes and removed devices of a host that can explain its next changes."""
    since = rows.stale_since(host_rows)
    recent = changes.load(connection, host_id=host_id, since=since) if since else []
    removed = [
        (ref, versions.load(connection, {host_id: at}, at, REMEMBERED[ref.subject])[host_id])
        for ref, at in removals[:REMOVALS_REMEMBERED]
    ]
    return PastChanges(
        [(earlier.change, earlier.first_seen) for earlier in recent if earlier.first_seen], removed
    )


def replay(connection: Connection, *host_ids: int) -> None:
    """Delete these hosts' history and incidents, and derive them again from the stored observations.

    Each step handles the next capture of every host, so that several cores can work.
    """
    for host_id in host_ids:
        history.forget(connection, host_id)
    whole_logs = defaultdict(list)
    for next_captures in zip_longest(*(_new_captures(connection, host_id) for host_id in host_ids)):
        captures_with_ids = list(filter(None, next_captures))
        _advance(connection, captures_with_ids)
        for capture, observation_id in captures_with_ids:
            if capture.track:
                span = capture.seen_at, capture.at
                whole_logs[capture.host_id].append(logs.WholeLogs(observation_id, span, capture.packed))
    for host_id in host_ids:
        logs.read_entries_again(connection, host_id, whole_logs[host_id])
        events.replay(connection, host_id)
        _mark(connection, host_id, normalize.VERSION)


def _advance(connection: Connection, captures_with_ids: Sequence[tuple[NewCapture, int]]) -> None:
    """Derive and save the changes of several captures, which are of different hosts.

    Each capture comes with the id of its observation.
    """
    outcomes = derive(jobs(connection, [capture for capture, _ in captures_with_ids]))
    derived, observation_ids = {}, {}
    for (capture, observation_id), outcome in zip(captures_with_ids, outcomes, strict=True):
        if isinstance(outcome, HostError):
            raise outcome
        derived[capture.host_id] = outcome
        observation_ids[capture.host_id] = observation_id
    save(connection, derived, observation_ids)


def _new_captures(connection: Connection, host_id: int) -> Iterator[tuple[NewCapture, int]]:
    """Yield each of a host's captures that differs from the one before, with its first observation's id."""
    last_by_track: dict[str | None, StoredObservation] = {}
    for observation in observations.rows_of_host(connection, host_id):
        if not observation.capture_id:
            continue
        previous = last_by_track.get(observation.track)
        last_by_track[observation.track] = observation
        if previous and previous.evidence == observation.evidence:
            continue
        packed = captures.packed_sections(connection, observation.capture_id)
        seen_at = previous.at if previous else None
        capture = NewCapture(host_id, observation.at, packed, observation.counts, seen_at, observation.track)
        yield capture, observation.id


def postpone_replay(connection: Connection, host_id: int) -> None:
    """Mark a host for a replay at the end of the run, so that many late captures cost only one."""
    _mark(connection, host_id, FIRST_VERSION - 1)


def replay_postponed(archive: Archive) -> None:
    """Replay the hosts that `postpone_replay` has marked."""
    replay_all(archive, older_than=FIRST_VERSION)


def warn_if_pruned(connection: Connection, name: str, at: datetime) -> None:
    """Warn that changes may get inexact dates, if an observation at `at` is in a period that lost its nights.

    Releases up to 0.2.0 pruned unchanged nights without keeping their times. `name` is the host or the run
    for which an observation is added or deleted.
    """
    if (before := bookmarks.pruned_before(connection)) and at < before:
        _log.warning(
            "%s: an older release pruned the scans before %s and did not keep their times, so the dates of"
            " changes around %s may be less exact. To fix that, run `inv db merge` with a backup from"
            " before the prune",
            name,
            before.date(),
            at.date(),
        )


def replay_all(
    archive: Archive, older_than: int, progress: Callable[[int, int], None] = lambda *_: None
) -> int:
    """Derive the history again for all hosts and fabrics whose parser version is below `older_than`.

    Return the number of those hosts. `progress` is called with the number that are done, and the total.
    """
    with archive.transaction() as connection:
        query = select(HOST_NAMES.c.id, HOST_NAMES.c.name).where(HOST_NAMES.c.derived_with < older_than)
        names = dict(connection.execute(query).all())
    done = 0
    for batch in batches(names, REPLAYED_TOGETHER):
        progress(done, len(names))
        for host_id, error in replay_each(archive, batch).items():
            _log.warning(
                "%s: its history could not be rebuilt, and stays as it was: %s", names[host_id], error.detail
            )
        done += len(batch)
    fabrics.replay_all(archive, older_than)
    return len(names)


def replay_each(
    archive: Archive, host_ids: Sequence[int], together: int = REPLAYED_TOGETHER
) -> dict[int, HostError]:
    """Derive these hosts' history again, a few hosts in each transaction.

    Return the errors of the hosts that failed, by host id. Such a host keeps its former history.
    """
    failed: dict[int, HostError] = {}
    for batch in batches(host_ids, together):
        try:
            with archive.transaction(write=True) as connection:
                replay(connection, *batch)
        except HostError as error:
            if len(batch) == 1:
                failed[batch[0]] = error
            else:  # Replay them one by one, to find the hosts that fail.
                failed |= replay_each(archive, batch, together=1)
    return failed


def is_from_newer_release(connection: Connection) -> bool:
    return (connection.scalar(select(func.max(HOST_NAMES.c.derived_with))) or 0) > normalize.VERSION


def _mark(connection: Connection, host_id: int, version: int) -> None:
    """Record the parser version that a host's history was derived with, and count the replay."""
    connection.execute(
        update(HOST_NAMES)
        .where(HOST_NAMES.c.id == host_id)
        .values(derived_with=version, replays=HOST_NAMES.c.replays + 1)
    )
