"""Store the observations of one run."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import Connection, insert, select, update

from collector import normalize
from collector.capture import Capture
from collector.errors import HostError, Reason
from collector.inventory.model import Fleet
from db.archive import Archive
from db.bulk import rows_among
from db.models.observations import HOST_NAMES, OBSERVATIONS, SCANS
from db.queries import captures, observations, readings
from db.queries.observations import StoredObservation
from db.write import derivation, registry


class Visit(NamedTuple):
    """An observation that is yet to be stored."""

    host: str
    at: datetime
    outcome: Capture | HostError


class _Arrival(NamedTuple):
    """A capture, and what the archive has of its host."""

    host: registry.Registered
    at: datetime
    capture: Capture
    previous: StoredObservation | None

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
            seen = observations.latest(connection, successful=True)
            last = {host: seen[host].capture_id if host in seen else None for host in hosts}
            digests = captures.digests_of(connection, filter(None, last.values()))
        return {host: digests[capture_id] if capture_id else {} for host, capture_id in last.items()}

    def store(self, host: str, at: datetime, outcome: Capture | HostError) -> HostError | None:
        """Store an observation, and return the failure if it was stored as one."""
        return self.store_all([Visit(host, at, outcome)]).get(host)

    def store_all(self, visits: Sequence[Visit]) -> dict[str, HostError]:
        """Store one visit each of some hosts, and return those that were stored as failures."""
        visits = self._replayed(visits)
        with self.archive.transaction(write=True) as connection:
            hosts = registry.hosts(connection, [visit.host for visit in visits])
            previous = observations.latest(connection, hosts=list(hosts), successful=True)
            arrivals = [
                _Arrival(hosts[name], at, outcome, previous.get(name))
                for name, at, outcome in visits
                if isinstance(outcome, Capture)
            ]
            refused = self._store_captures(connection, arrivals)
            failures, rows = {}, []
            for name, at, outcome in visits:
                host_id = hosts[name].id
                if why := outcome if isinstance(outcome, HostError) else refused.get(host_id):
                    failures[name] = why
                    rows.append(
                        {
                            "host_id": host_id,
                            "observed_at": at,
                            "failure": why.reason.value,
                            "detail": why.detail,
                        }
                    )
            if rows:
                connection.execute(insert(OBSERVATIONS).values(scan_id=self.scan_id), rows)
        return failures

    def _replayed(self, visits: Sequence[Visit]) -> list[Visit]:
        """First replay what an older release or a killed run left. A host that cannot be has failed."""
        answered = {visit.host for visit in visits if isinstance(visit.outcome, Capture)} - self._postponed
        with self.archive.transaction() as connection:
            query = select(HOST_NAMES.c.name, HOST_NAMES.c.id).where(
                HOST_NAMES.c.derived_with < normalize.VERSION
            )
            hosts = dict(rows_among(connection, query, HOST_NAMES.c.name, answered))
        failed = derivation.replay_each(self.archive, list(hosts.values()))
        return [
            each._replace(outcome=failed[hosts[each.host]]) if hosts.get(each.host) in failed else each
            for each in visits
        ]

    def _store_captures(self, connection: Connection, arrivals: list[_Arrival]) -> dict[int, HostError]:
        """Nothing is written of a capture until it is known to make sense."""
        ids = captures.ids(connection, (each.capture.digest for each in arrivals))
        arrivals = [
            each for each in arrivals if not _is_stored(connection, each, ids.get(each.capture.digest))
        ]
        changed = [
            each
            for each in arrivals
            if not each.previous or each.previous.capture_id != ids.get(each.capture.digest)
        ]
        packed = captures.pack(connection, [each.capture for each in changed])
        failed = {
            each.host.id: HostError(Reason.BAD_ANSWER, "the archive no longer has what its answer left out")
            for each in changed
            if any(key not in packed for key in each.capture.digests.values())
        }
        steps = [
            derivation.Next(
                each.host.id,
                each.at,
                {name: packed[key].body for name, key in each.capture.digests.items()},
                # If its history is to be replayed, this only tries whether it can be read.
                each.previous.at if each.previous and not each.needs_replay else None,
            )
            for each in changed
            if each.host.id not in failed
        ]
        outcomes, refused = derivation.work_out(connection, steps)
        failed |= refused
        arrivals = [each for each in arrivals if each.host.id not in failed]

        ids |= captures.add(
            connection, [each.capture for each in arrivals if each.capture.digest not in ids], packed
        )
        observation_ids = self._observe(connection, arrivals, ids)
        for each in arrivals:
            if each.needs_replay:
                outcomes.pop(each.host.id, None)
                self._postponed.add(each.host.name)
                derivation.postpone_replay(connection, each.host.id)
        derivation.save(connection, outcomes, observation_ids)
        _note_newest(connection, [each for each in arrivals if not (each.is_late or each.capture.is_profile)])
        return failed

    def _observe(
        self, connection: Connection, arrivals: list[_Arrival], ids: dict[str, int]
    ) -> dict[int, int]:
        rows = [
            {
                "host_id": each.host.id,
                "scan_id": self.scan_id,
                "observed_at": each.at,
                "capture_id": ids[each.capture.digest],
                "imported": each.capture.is_profile or None,
            }
            for each in arrivals
        ]
        added = insert(OBSERVATIONS).returning(OBSERVATIONS.c.host_id, OBSERVATIONS.c.id)
        return dict(connection.execute(added, rows).all()) if rows else {}

    def finish(self, at: datetime | None = None) -> None:
        derivation.replay_all(self.archive, older_than=derivation.FIRST_VERSION)
        with self.archive.transaction(write=True) as connection:
            connection.execute(
                update(SCANS).where(SCANS.c.id == self.scan_id).values(finished_at=at or datetime.now(UTC))
            )


def _note_newest(connection: Connection, arrivals: Sequence[_Arrival]) -> None:
    """A host's newest capture gives its readings, and ends its retirement."""
    readings.keep(connection, {each.host.id: each.capture.readings for each in arrivals})
    if back := [each.host.id for each in arrivals if each.host.retired_at and each.host.retired_at < each.at]:
        connection.execute(update(HOST_NAMES).where(HOST_NAMES.c.id.in_(back)).values(retired_at=None))


def _is_stored(connection: Connection, arrival: _Arrival, capture_id: int | None) -> bool:
    if capture_id is None or arrival.previous is None or arrival.previous.at < arrival.at:
        return False
    same = select(OBSERVATIONS.c.id).filter_by(
        host_id=arrival.host.id, observed_at=arrival.at, capture_id=capture_id
    )
    return connection.scalar(same.limit(1)) is not None
