"""Derive a host's history from its observations: the next one, or all of them again."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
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
from db.models.history import CHANGES
from db.models.observations import HOST_NAMES, OBSERVATIONS
from db.queries import captures, changes, versions
from db.write import worker, worker_pool
from db.write.worker import Outcome, Step

#: A host marked with anything lower awaits a replay, whatever the release.
FIRST_VERSION = 1

#: For each subject whose devices are recognised if they come back, the subjects to load for that.
REMEMBERED = {
    each.subject: [SUBJECTS_BY_NAME[name] for name in each.remembered]
    for each in DEVICE_SUBJECTS
    if each.remembered
}
#: How many of a host's latest removals count for that.
REMOVALS_REMEMBERED = 16

#: So many hosts are replayed side by side, in one transaction.
REPLAYED_TOGETHER = 32


class Next(NamedTuple):
    """A host's next capture, and when the one before it was last seen, if that is to count."""

    host_id: int
    at: datetime
    packed: Mapping[str, bytes]
    seen_at: datetime | None


def work_out(
    connection: Connection, nexts: Sequence[Next]
) -> tuple[dict[int, Outcome], dict[int, HostError]]:
    """What each capture changes, or else why it is refused, by host. This writes nothing."""
    known = [each.host_id for each in nexts if each.seen_at]
    current, removals = versions.current_rows(connection, known), _removals(connection, known)
    work = []
    for host_id, at, packed, seen_at in nexts:
        own = current.get(host_id, {})
        work.append(Step(at, packed, seen_at, own, _past(connection, host_id, own, removals[host_id])))
    outcomes, refused = {}, {}
    for each, outcome in zip(nexts, worker_pool.spread(worker.take, work), strict=True):
        if isinstance(outcome, str):
            refused[each.host_id] = HostError(Reason.BAD_ANSWER, outcome)
        else:
            outcomes[each.host_id] = outcome
    return outcomes, refused


def save(connection: Connection, outcomes: Mapping[int, Outcome], observation_ids: Mapping[int, int]) -> None:
    versions.save(connection, [(host_id, each.at, each.edits) for host_id, each in outcomes.items()])
    changes.save(
        connection,
        ((host_id, observation_ids[host_id], each.at, each.events) for host_id, each in outcomes.items()),
    )


def _removals(connection: Connection, host_ids: Sequence[int]) -> dict[int, list[tuple[Ref, datetime]]]:
    query = (
        select(*CHANGES.c["host_id", "field", "component", "last_seen_old"])
        .where(CHANGES.c.host_id.in_(host_ids), CHANGES.c.field.in_(REMEMBERED), CHANGES.c.kind == "removed")
        .order_by(CHANGES.c.first_seen.desc(), CHANGES.c.component)
    )
    found = defaultdict(list)
    for host_id, subject, address, at in connection.execute(query) if host_ids else ():
        found[host_id].append((Ref(subject, address), at))
    return found


def _past(
    connection: Connection, host_id: int, own: rows.Rows, removals: Sequence[tuple[Ref, datetime]]
) -> PastChanges:
    since = rows.stale_since(own)
    recent = (
        changes.load(connection, CHANGES.c.host_id == host_id, CHANGES.c.first_seen > since) if since else []
    )
    return PastChanges(
        [(item.change, item.first_seen) for item in recent if item.first_seen],
        [
            (ref, versions.load(connection, {host_id: at}, at, REMEMBERED[ref.subject])[host_id])
            for ref, at in removals[:REMOVALS_REMEMBERED]
        ],
    )


def replay(connection: Connection, *host_ids: int) -> None:
    """The hosts go in step, one new capture each at a time, so that several cores can work."""
    for host_id in host_ids:
        versions.forget(connection, host_id)
        changes.forget(connection, host_id)
    for together in zip_longest(*(_new_captures(connection, host_id) for host_id in host_ids)):
        nexts = [each for each in together if each]
        outcomes, refused = work_out(connection, [each for each, _ in nexts])
        if refused:
            raise next(iter(refused.values()))
        save(connection, outcomes, {each.host_id: observation_id for each, observation_id in nexts})
    for host_id in host_ids:
        _mark(connection, host_id, normalize.VERSION)


def _new_captures(connection: Connection, host_id: int) -> Iterator[tuple[Next, int]]:
    """Each capture that differs from the one before it, with the id of its first observation."""
    seen = (
        select(OBSERVATIONS.c.id, OBSERVATIONS.c.observed_at, OBSERVATIONS.c.capture_id)
        .where(OBSERVATIONS.c.host_id == host_id)
        .order_by(OBSERVATIONS.c.observed_at, OBSERVATIONS.c.id)
    )
    seen_at, last_capture = None, None
    for observation_id, at, capture_id in connection.execute(seen).all():
        if capture_id is None:
            continue
        if capture_id != last_capture:
            yield Next(host_id, at, captures.packed_bodies(connection, capture_id), seen_at), observation_id
        seen_at, last_capture = at, capture_id


def postpone_replay(connection: Connection, host_id: int) -> None:
    """So that a year of late captures costs one replay, at the end of their run."""
    _mark(connection, host_id, FIRST_VERSION - 1)


def replay_all(archive: Archive, older_than: int) -> int:
    """Replay the hosts last derived before a version."""
    with archive.transaction() as connection:
        query = select(HOST_NAMES.c.id, HOST_NAMES.c.name).where(HOST_NAMES.c.derived_with < older_than)
        names = dict(connection.execute(query).all())
    for host_id, error in replay_each(archive, list(names)).items():
        logging.getLogger(__name__).warning("%s keeps its former history: %s", names[host_id], error.detail)
    return len(names)


def replay_each(
    archive: Archive, host_ids: Sequence[int], together: int = REPLAYED_TOGETHER
) -> dict[int, HostError]:
    """A few hosts a transaction, so it can be resumed. Those that fail are left as they were."""
    failed: dict[int, HostError] = {}
    for batch in batches(host_ids, together):
        try:
            with archive.transaction(write=True) as connection:
                replay(connection, *batch)
        except HostError as error:
            failed |= replay_each(archive, batch, 1) if len(batch) > 1 else {batch[0]: error}
    return failed


def is_from_newer_release(connection: Connection) -> bool:
    return (connection.scalar(select(func.max(HOST_NAMES.c.derived_with))) or 0) > normalize.VERSION


def _mark(connection: Connection, host_id: int, version: int) -> None:
    connection.execute(update(HOST_NAMES).where(HOST_NAMES.c.id == host_id).values(derived_with=version))
