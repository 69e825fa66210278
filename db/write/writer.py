"""Store the observations of one run."""

import contextlib
import logging
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

from sqlalchemy import Connection, insert, select, update

from collector import hostsets, normalize, sources
from collector.capture import Capture, Observation
from collector.clock import remark_on
from collector.errors import HostError
from collector.fabric.walk import WalkResult
from collector.inventory.model import Fleet
from collector.probe.kernel_log import CURSOR
from collector.sources.source import Source
from db.archive import Archive
from db.bulk import rows_among
from db.models.observations import HOST_NAMES, OBSERVATIONS, SCANS
from db.queries import observations
from db.queries.captures import digests_of, reading_of_all
from db.write import (
    captures,
    clock_check,
    derivation,
    events,
    fabrics,
    future_dates,
    incoming,
    pruned_nights,
    registry,
    repeats,
    retirements,
)
from db.write.incoming import Incoming
from db.write.registry import Registered
from db.write.worker import Derived

_log = logging.getLogger(__name__)


class ScanWriter:
    """Stores one run. All that is stored of a host is in one transaction, so it is never partly stored."""

    def __init__(
        self, archive: Archive, command: str, fleet: Fleet | None, started_at: datetime | None = None
    ) -> None:
        """Begin a run: check the clock, and store the run's row with its inventory."""
        self.archive = archive
        #: The hosts that `finish` will replay, for this run's late captures.
        self._postponed: set[str] = set()
        self._has_repeated = False
        #: The hosts that were retired when this run brought their newest captures.
        self._read_while_retired: set[str] = set()
        if started_at is None:
            clock_check.before_run(archive)
        with archive.transaction(write=True) as connection:
            future_dates.correct(connection, datetime.now(UTC))
            scan = insert(SCANS).values(
                command=command,
                started_at=started_at or datetime.now(UTC),
                inventory_id=registry.inventory_id(connection, fleet.to_json()) if fleet else None,
            )
            self.scan_id: int = connection.execute(scan.returning(SCANS.c.id)).scalar_one()

    def host_names(self) -> set[str]:
        with self.archive.transaction() as connection:
            return observations.host_names(connection)

    def stored_digests(self, hosts: Iterable[str]) -> dict[str, dict[str, str]]:
        """Return, for each host, the digests of its last capture by section."""
        with self.archive.transaction() as connection:
            seen = observations.latest(connection, successful=True, track=None)
            last = {host: seen[host].capture_id if host in seen else None for host in hosts}
            digests = digests_of(connection, filter(None, last.values()))
        return {host: digests[capture_id] if capture_id else {} for host, capture_id in last.items()}

    def log_cursors(self) -> dict[str, str]:
        """Return, by host, where its last capture stopped in the kernel's log."""
        with self.archive.transaction() as connection:
            return reading_of_all(connection, CURSOR)

    def store(
        self, host: str, at: datetime, outcome: Capture | HostError, source: str = ""
    ) -> HostError | None:
        """Store an observation, and return the failure if it was stored as one."""
        return self.store_all([Observation(host, at, outcome, source)]).get(host)

    def store_all(self, batch: Sequence[Observation]) -> dict[str, HostError]:
        """Store a batch of observations in one transaction.

        Return the errors of the hosts that failed, by name.

        The batch must have no host twice, and must not mix tracks, such as hosts and their BMCs.
        """
        source = sources.of_observation(batch[0])
        batch = self._replay_first(batch)
        answers = [observation for observation in batch if isinstance(observation.outcome, Capture)]
        prepared = incoming.prepare(self.archive.transaction, answers) if answers else []
        with self.archive.transaction(write=True) as connection:
            prepared = _prepared_under_lock(connection, prepared)
            self._mark_repeated(connection, prepared)
            hosts = registry.hosts(connection, [observation.host for observation in batch])
            failures = _failures(batch, prepared)
            new_by_host = {}
            for arrival in prepared:
                if not arrival.stored_id and arrival.seen.host not in failures:
                    new_by_host[hosts[arrival.seen.host].id] = arrival
            self._store(connection, new_by_host)
            self._insert_failures(connection, source, batch, failures, hosts)
        return failures

    def _insert_failures(
        self,
        connection: Connection,
        source: Source,
        batch: Sequence[Observation],
        failures: Mapping[str, HostError],
        hosts: Mapping[str, Registered],
    ) -> None:
        """Store an observation without a capture for each host of a batch that failed."""
        rows = []
        for observation in batch:
            if error := failures.get(observation.host):
                row = {"host_id": hosts[observation.host].id, "observed_at": observation.at}
                rows.append(row | {"failure": error.reason.value, "detail": error.detail})
        if rows:
            of_track = {"source": source.name, "track": source.track} if source.track else {}
            connection.execute(insert(OBSERVATIONS).values(scan_id=self.scan_id, **of_track), rows)

    def _mark_repeated(self, connection: Connection, prepared: Sequence[Incoming]) -> None:
        """Record that this run has also brought the observations that the archive already has."""
        if ids := [capture.stored_id for capture in prepared if capture.stored_id]:
            repeats.add(connection, ids, self.scan_id)
            self._has_repeated = True

    def _replay_first(self, batch: Sequence[Observation]) -> list[Observation]:
        """Bring the history of a batch's hosts up to date before their new captures are stored.

        An older release or a killed run can leave a history out of date. Return the batch, in which the
        observation of a host is replaced by a failure if its history could not be derived.
        """
        answered = {observation.host for observation in batch if isinstance(observation.outcome, Capture)}
        answered -= self._postponed
        with self.archive.transaction() as connection:
            query = select(HOST_NAMES.c.name, HOST_NAMES.c.id).where(
                HOST_NAMES.c.derived_with < normalize.VERSION
            )
            hosts = dict(rows_among(connection, query, HOST_NAMES.c.name, answered))
        failed = derivation.replay_each(self.archive, list(hosts.values()))
        return [
            observation._replace(outcome=failed[hosts[observation.host]])
            if hosts.get(observation.host) in failed
            else observation
            for observation in batch
        ]

    def _store(self, connection: Connection, by_host: Mapping[int, Incoming]) -> None:
        """Store new captures, given by host id, with their changes, logs and readings.

        A retired host that gave a newer capture is in service again.
        """
        observation_ids = self._insert_observations(connection, by_host)
        self._store_history(connection, by_host, observation_ids)
        _store_logs(connection, by_host, observation_ids)

        newest = _newest(by_host)
        readings = {host_id: arrival.capture.readings for host_id, arrival in newest.items()}
        captures.replace_readings(connection, readings)

        retired_ids = [
            host_id for host_id, arrival in by_host.items() if arrival.host and arrival.host.retired_at
        ]
        retirements.settle(connection, retired_ids)
        self._read_while_retired.update(newest[host_id].seen.host for host_id in newest.keys() & retired_ids)

    def _store_history(
        self, connection: Connection, by_host: Mapping[int, Incoming], observation_ids: Mapping[int, int]
    ) -> None:
        """Store the changes that each capture shows.

        If a host's whole history must be derived again, as after a capture that arrived late, the host is
        only marked. That work is done at the end of the run.
        """
        derived = {}
        for host_id, arrival in by_host.items():
            if not arrival.source.covers:
                continue
            if arrival.needs_replay:
                self._postponed.add(arrival.seen.host)
                derivation.postpone_replay(connection, host_id)
            elif isinstance(arrival.derived, Derived):
                derived[host_id] = arrival.derived
            if arrival.is_late and not _repeats_former(connection, arrival, observation_ids[host_id]):
                derivation.warn_if_pruned(connection, arrival.seen.host, arrival.at)
        derivation.save(connection, derived, observation_ids)

    def _insert_observations(self, connection: Connection, by_host: Mapping[int, Incoming]) -> dict[int, int]:
        """Store each capture with an observation of it, and return the observations' ids by host id."""
        if not by_host:
            return {}
        # A source that covers no field, such as a saved log, leaves no capture.
        with_facts = [arrival for arrival in by_host.values() if arrival.source.covers]
        packed: dict[str, bytes] = {}
        for arrival in with_facts:
            packed |= arrival.packed
        capture_ids = captures.add(connection, [arrival.capture for arrival in with_facts], packed)
        counters_ids = _counters_ids(connection, with_facts)
        log_ids = captures.add_texts(connection, (arrival.raw_log.body for arrival in by_host.values()))
        rows = [
            {
                "host_id": host_id,
                "scan_id": self.scan_id,
                "observed_at": arrival.at,
                "capture_id": capture_ids.get(arrival.capture.digest),
                "counters_id": counters_ids.get(arrival.counts),
                "log_id": log_ids.get(arrival.raw_log.body),
                "uptime_ms": arrival.raw_log.uptime_ms,
                "source": arrival.source.name,
                "track": arrival.source.track,
                "claimed_at": arrival.seen.claimed_at,
                "detail": arrival.seen.claimed_at and remark_on(arrival.seen.claimed_at),
            }
            for host_id, arrival in by_host.items()
        ]
        statement = insert(OBSERVATIONS).returning(OBSERVATIONS.c.host_id, OBSERVATIONS.c.id)
        return dict(connection.execute(statement, rows).all())

    def store_walk(self, result: WalkResult) -> None:
        """Store a walk of a fabric. Raise InputError if its switches belong to a different fabric."""
        with self.archive.transaction(write=True) as connection:
            fabrics.store(connection, self.scan_id, result, observations.fleet(connection).fabrics)

    def finish(self, at: datetime | None = None) -> None:
        """Derive the history again for hosts whose captures came out of order, and end the run."""
        derivation.replay_postponed(self.archive)
        with self.archive.transaction(write=True) as connection:
            if still_retired := self._read_while_retired & observations.retired(connection).keys():
                _log.warning(
                    "%s: still retired, since the new capture is dated before the retirement;"
                    " for a host that is in service, run `inv hosts --restore HOST`",
                    hostsets.fold(still_retired),
                )
            if self._has_repeated:
                repeats.drop_unused(connection)
            connection.execute(
                update(SCANS).where(SCANS.c.id == self.scan_id).values(finished_at=at or datetime.now(UTC))
            )


def _prepared_under_lock(connection: Connection, prepared: list[Incoming]) -> list[Incoming]:
    """Return the prepared captures, with their changes worked out again if those are out of date.

    Call this inside the writing transaction. They are out of date if another process has written about these
    hosts, or if pruned nights had to be restored next to a capture that arrived late.
    """
    answers = [arrival.seen for arrival in prepared]

    def same_transaction() -> contextlib.nullcontext[Connection]:
        return contextlib.nullcontext(connection)

    if not incoming.is_current(connection, prepared):
        prepared = incoming.prepare(same_transaction, answers)
    if _restore_pruned(connection, prepared):
        prepared = incoming.prepare(same_transaction, answers)
    return prepared


def _failures(batch: Sequence[Observation], prepared: Sequence[Incoming]) -> dict[str, HostError]:
    """Return the error of each host that gave no capture, or whose capture was refused."""
    derived = {arrival.seen.host: arrival.derived for arrival in prepared}
    failures = {}
    for observation in batch:
        outcome = derived.get(observation.host, observation.outcome)
        if isinstance(outcome, HostError):
            failures[observation.host] = outcome
    return failures


def _store_logs(
    connection: Connection, by_host: Mapping[int, Incoming], observation_ids: Mapping[int, int]
) -> None:
    """Store the new lines of the hosts' kernel logs, and the new entries of their BMCs' logs."""
    kernel_logs = {
        host_id: arrival.log.brought_by({0: observation_ids[host_id]}) for host_id, arrival in by_host.items()
    }
    events.add(connection, kernel_logs)
    for host_id, arrival in by_host.items():
        if arrival.derived and (entries := arrival.source.find_entries(arrival.capture)):
            span = arrival.previous.at if arrival.previous else None, arrival.at
            events.add_entries(connection, host_id, entries, span, observation_ids[host_id])


def _counters_ids(connection: Connection, prepared: Sequence[Incoming]) -> dict[str | None, int | None]:
    """Return the row id for each capture's error counts, by their text.

    The counts are stored in a new row, unless the previous capture of one of these hosts had the same.
    """
    ids = {capture.previous.counts: capture.previous.counters_id for capture in prepared if capture.previous}
    new_counts = [capture.counts for capture in prepared if capture.counts not in ids]
    return ids | captures.add_counts(connection, new_counts)


def _restore_pruned(connection: Connection, prepared: Sequence[Incoming]) -> bool:
    """Turn pruned nights back into full observations, next to each capture that arrived out of order.

    Return whether any night was restored.
    """
    has_restored = False
    for capture in prepared:
        if capture.host and capture.is_late:
            has_restored |= pruned_nights.restore_around(connection, capture.host.id, [capture.at])
    return has_restored


def _newest(by_host: Mapping[int, Incoming]) -> dict[int, Incoming]:
    """Return, by host id, the captures that now show the current state of their hosts.

    Only these replace a host's volatile readings, and can end its retirement. Late captures are left out, as
    are saved logs, provisional sources, and other tracks such as a BMC.
    """
    return {
        host_id: arrival
        for host_id, arrival in by_host.items()
        if arrival.source.covers
        and not (arrival.source.provisional or arrival.source.track or arrival.is_late)
    }


def _repeats_former(connection: Connection, late: Incoming, observation_id: int) -> bool:
    """Return whether a capture that arrived out of order equals the host's capture just before it in time.

    `observation_id` is the id under which the late capture was just stored.
    """
    host = late.seen.host

    def evidence_then(up_to_id: int) -> object:
        latest = observations.latest(
            connection, host=host, successful=True, at=late.at, track=late.source.track, up_to_id=up_to_id
        )
        return latest[host].evidence if host in latest else None

    return evidence_then(observation_id - 1) == evidence_then(observation_id)
