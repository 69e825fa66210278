"""Store the observations of one run."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from itertools import compress
from typing import Any, NamedTuple, Self

from sqlalchemy import Connection, insert, select, update

from collector import counters, normalize, sources
from collector.capture import Capture, Observation
from collector.clock import remark_on
from collector.errors import HostError, Reason
from collector.events import lines
from collector.events.lines import Log
from collector.inventory.model import Fleet
from collector.probe.kernel_log import CURSOR
from collector.sources.source import Source
from db.archive import Archive
from db.bulk import rows_among
from db.models.observations import HOST_NAMES, OBSERVATIONS, SCANS
from db.queries import observations
from db.queries.captures import digests_of, reading_of_all
from db.queries.observations import StoredObservation
from db.write import captures, derivation, events, registry, runs


class _Incoming(NamedTuple):
    """A capture, and what the archive has of its host."""

    host: registry.Registered
    at: datetime
    #: The capture is without its counters and its log, which are stored apart.
    capture: Capture
    counters: bytes | None
    log: Log
    previous: StoredObservation | None
    remark: str | None

    @classmethod
    def of(cls, host: registry.Registered, seen: Observation, previous: StoredObservation | None) -> Self:
        whole, at = seen.outcome, seen.at
        assert isinstance(whole, Capture)
        capture, log = lines.split(whole, at, is_probed=sources.of(whole.digests).sets_status)
        if previous and previous.source in sources.STATUS_SOURCES and previous.at <= at:
            # Without its id, a boot is new only if it began since the host was last probed.
            is_new = [
                boot.boot_id or not boot.probed_at or boot.started_at > previous.at for boot in log.boots
            ]
            log = log._replace(boots=list(compress(log.boots, is_new)))
        return cls(host, at, *counters.split(capture), log, previous, seen.remark)

    @property
    def source(self) -> Source:
        return sources.of(self.capture.digests)

    @property
    def is_late(self) -> bool:
        return self.previous is not None and self.at < self.previous.at

    @property
    def needs_replay(self) -> bool:
        return self.is_late or self.host.derived_with != normalize.VERSION


class ScanWriter:
    """One run over many hosts. No host spans two transactions, so each is there whole or not at all."""

    def __init__(
        self, archive: Archive, command: str, fleet: Fleet | None, started_at: datetime | None = None
    ) -> None:
        self.archive = archive
        #: The hosts that `finish` will replay, for this run's late captures.
        self._postponed: set[str] = set()
        with archive.transaction(write=True) as connection:
            if started_at is None:
                runs.check_clock(connection)
            scan = insert(SCANS).values(
                command=command,
                started_at=started_at or datetime.now(UTC),
                inventory_id=registry.inventory_id(connection, fleet.to_json()) if fleet else None,
            )
            self.scan_id: int = connection.execute(scan.returning(SCANS.c.id)).scalar_one()

    def host_names(self) -> set[str]:
        with self.archive.transaction() as connection:
            return observations.host_names(connection)

    def held(self, hosts: Iterable[str]) -> dict[str, dict[str, str]]:
        """The digests of each host's last capture, by section."""
        with self.archive.transaction() as connection:
            seen = observations.latest(connection, successful=True, track=None)
            last = {host: seen[host].capture_id if host in seen else None for host in hosts}
            digests = digests_of(connection, filter(None, last.values()))
        return {host: digests[capture_id] if capture_id else {} for host, capture_id in last.items()}

    def log_cursors(self) -> dict[str, str]:
        """Where each host's last capture stopped in the kernel's log."""
        with self.archive.transaction() as connection:
            return reading_of_all(connection, CURSOR)

    def store(
        self, host: str, at: datetime, outcome: Capture | HostError, source: str = ""
    ) -> HostError | None:
        """Store an observation, and return the failure if it was stored as one."""
        return self.store_all([Observation(host, at, outcome, source)]).get(host)

    def store_all(self, batch: Sequence[Observation]) -> dict[str, HostError]:
        """Store one track's observations of different hosts. Return those stored as failures."""
        source = sources.of_observation(batch[0])
        batch = self._replay_first(batch)
        with self.archive.transaction(write=True) as connection:
            hosts = registry.hosts(connection, [observation.host for observation in batch])
            previous = observations.latest(connection, hosts=list(hosts), successful=True, track=source.track)
            incoming = [
                _Incoming.of(hosts[each.host], each, previous.get(each.host))
                for each in batch
                if isinstance(each.outcome, Capture)
            ]
            refused = self._store_captures(connection, [each for each in incoming if each.source.covers])
            only_logs = [each for each in incoming if not each.source.covers]
            _store_logs(
                connection,
                only_logs,
                self._insert_observations(connection, only_logs, lambda _: (None, None)),
            )
            errors = (
                (name, outcome if isinstance(outcome, HostError) else refused.get(hosts[name].id))
                for name, _, outcome, *_ in batch
            )
            failures = {name: error for name, error in errors if error}
            rows = [
                {
                    "host_id": hosts[name].id,
                    "observed_at": at,
                    "failure": why.reason.value,
                    "detail": why.detail,
                }
                for name, at, *_ in batch
                if (why := failures.get(name))
            ]
            of_track = {"source": source.name, "track": source.track} if source.track else {}
            if rows:
                connection.execute(insert(OBSERVATIONS).values(scan_id=self.scan_id, **of_track), rows)
        return failures

    def _replay_first(self, batch: Sequence[Observation]) -> list[Observation]:
        """Replay the hosts that an older release or a killed run left. If that fails, so does the host."""
        answered = {
            observation.host for observation in batch if isinstance(observation.outcome, Capture)
        } - self._postponed
        with self.archive.transaction() as connection:
            query = select(HOST_NAMES.c.name, HOST_NAMES.c.id).where(
                HOST_NAMES.c.derived_with < normalize.VERSION
            )
            hosts = dict(rows_among(connection, query, HOST_NAMES.c.name, answered))
        failed = derivation.replay_each(self.archive, list(hosts.values()))
        return [
            each._replace(outcome=failed[hosts[each.host]]) if hosts.get(each.host) in failed else each
            for each in batch
        ]

    def _store_captures(self, connection: Connection, incoming: list[_Incoming]) -> dict[int, HostError]:
        """Nothing is written of a capture until it is known to make sense."""
        ids = captures.ids(connection, (each.capture.digest for each in incoming))
        counters_ids = captures.store_sections(
            connection, (each.counters for each in incoming if each.counters)
        )

        def evidence(each: _Incoming) -> tuple[int | None, int | None]:
            return ids.get(each.capture.digest), counters_ids[each.counters] if each.counters else None

        incoming = [each for each in incoming if not _is_stored(connection, each, *evidence(each))]
        changed = [each for each in incoming if not each.previous or each.previous.evidence != evidence(each)]
        packed = captures.pack(connection, [each.capture for each in changed])
        failed = {
            each.host.id: HostError(Reason.BAD_ANSWER, "the archive no longer has what its answer left out")
            for each in changed
            if any(key not in packed for key in each.capture.digests.values())
        }
        jobs = [
            derivation.NewCapture(
                each.host.id,
                each.at,
                {name: packed[key].body for name, key in each.capture.digests.items()}
                | ({counters.SECTION: zlib.compress(each.counters)} if each.counters else {}),
                # For a host that will be replayed, this only checks that the capture can be parsed.
                each.previous.at if each.previous and not each.needs_replay else None,
                each.source.track,
            )
            for each in changed
            if each.host.id not in failed
        ]
        derived, refused = derivation.derive(connection, jobs)
        failed |= refused
        incoming = [each for each in incoming if each.host.id not in failed]

        ids |= captures.add(
            connection, [each.capture for each in incoming if each.capture.digest not in ids], packed
        )
        observation_ids = self._insert_observations(connection, incoming, evidence)
        for each in incoming:
            if each.needs_replay:
                derived.pop(each.host.id, None)
                self._postponed.add(each.host.name)
                derivation.postpone_replay(connection, each.host.id)
            if each.is_late and not _continues(
                connection, each, evidence(each), observation_ids[each.host.id]
            ):
                derivation.warn_if_pruned(connection, each.host.name, each.at)
        derivation.save(connection, derived, observation_ids)
        _store_logs(connection, incoming, observation_ids)
        for each in (each for each in changed if each.host.id not in failed):
            if logs := each.source.find_entries(each.capture):
                span = each.previous.at if each.previous else None, each.at
                events.add_entries(connection, each.host.id, logs, span, observation_ids[each.host.id])
        own = (each for each in incoming if not (each.source.provisional or each.source.track))
        _keep_newest(connection, [each for each in own if not each.is_late])
        return failed

    def _insert_observations(
        self,
        connection: Connection,
        incoming: list[_Incoming],
        evidence: Callable[[_Incoming], tuple[int | None, int | None]],
    ) -> dict[int, int]:
        rows = [
            {
                "host_id": each.host.id,
                "scan_id": self.scan_id,
                "observed_at": each.at,
                "capture_id": evidence(each)[0],
                "counters_id": evidence(each)[1],
                "source": each.source.name,
                "track": each.source.track,
                "detail": each.remark,
            }
            for each in incoming
        ]
        added = insert(OBSERVATIONS).returning(OBSERVATIONS.c.host_id, OBSERVATIONS.c.id)
        return dict(connection.execute(added, rows).all()) if rows else {}

    def finish(self, at: datetime | None = None) -> None:
        derivation.replay_all(self.archive, older_than=derivation.FIRST_VERSION)
        with self.archive.transaction(write=True) as connection:
            connection.execute(
                update(SCANS).where(SCANS.c.id == self.scan_id).values(finished_at=at or datetime.now(UTC))
            )


def _store_logs(
    connection: Connection, incoming: Sequence[_Incoming], observation_ids: dict[int, int]
) -> None:
    logs = {each.host.id: each.log.brought_by({0: observation_ids[each.host.id]}) for each in incoming}
    events.add(connection, logs)


def _keep_newest(connection: Connection, incoming: Sequence[_Incoming]) -> None:
    """A host's newest capture gives its readings, and ends its retirement."""
    captures.replace_readings(connection, {each.host.id: each.capture.readings for each in incoming})
    if back := [each.host.id for each in incoming if each.host.retired_at and each.host.retired_at < each.at]:
        connection.execute(update(HOST_NAMES).where(HOST_NAMES.c.id.in_(back)).values(retired_at=None))


def _continues(connection: Connection, late: _Incoming, evidence: object, own_id: int) -> bool:
    """Whether a late capture equals the one before it, as those of pruned nights do."""
    limits: dict[str, Any] = {"at": late.at, "up_to_id": own_id - 1, "track": late.source.track}
    before = observations.latest(connection, host=late.host.name, successful=True, **limits)
    return any(each.evidence == evidence for each in before.values())


def _is_stored(
    connection: Connection, incoming: _Incoming, capture_id: int | None, counters_id: int | None
) -> bool:
    """A capture whose own time is wrong gets another at each ingest, so it is known by that wrong time."""
    claimed, previous = incoming.capture.taken_at, incoming.previous
    is_from_file = incoming.remark or claimed == incoming.at
    if capture_id is None or previous is None or (previous.at < incoming.at and not is_from_file):
        return False
    same = (
        select(OBSERVATIONS.c.id)
        .filter_by(host_id=incoming.host.id, capture_id=capture_id, counters_id=counters_id)
        .where((OBSERVATIONS.c.observed_at == incoming.at) | (OBSERVATIONS.c.detail == remark_on(claimed)))
    )
    return connection.scalar(same.limit(1)) is not None
