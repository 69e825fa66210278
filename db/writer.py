"""Store observations, and keep each host's history in step with them."""

from datetime import UTC, datetime

from sqlalchemy import Connection, func, insert, select, update

from collector import normalize
from collector.capture import Capture
from collector.errors import HostError
from collector.inventory.model import Fleet
from collector.probe.wire import digest
from db import captures, changes, observations, versions
from db.archive import Archive
from db.history import Known, advance
from db.models.record import HostName, Observation, Scan, StoredInventory


class ScanWriter:
    """One run over many hosts. Each host is one transaction, and so is there whole or not at all."""

    def __init__(
        self, archive: Archive, command: str, fleet: Fleet | None, started_at: datetime | None = None
    ) -> None:
        self.archive = archive
        with archive.transaction(write=True) as connection:
            scan = insert(Scan).values(
                command=command,
                started_at=started_at or datetime.now(UTC),
                inventory_id=_inventory_id(connection, fleet) if fleet else None,
            )
            self.scan_id: int = connection.execute(scan.returning(Scan.id)).scalar_one()

    def held(self, host: str) -> dict[str, str]:
        """The digests of a host's last capture, by section."""
        with self.archive.transaction() as connection:
            last = observations.latest(connection, host=host, successful=True).get(host)
            return captures.digests(connection, last.capture_id) if last and last.capture_id else {}

    def store(self, host: str, at: datetime, outcome: Capture | HostError) -> None:
        with self.archive.transaction(write=True) as connection:
            host_id, derived_with = _host(connection, host)
            observation = insert(Observation).values(host_id=host_id, scan_id=self.scan_id, observed_at=at)
            if isinstance(outcome, HostError):
                connection.execute(observation.values(failure=outcome.reason.value, detail=outcome.detail))
                return
            capture_id = captures.store(connection, outcome)
            if _is_stored(connection, host_id, at, capture_id):
                return
            previous = observations.latest(connection, host=host, successful=True).get(host)
            observation_id = connection.execute(
                observation.values(capture_id=capture_id).returning(Observation.id)
            ).scalar_one()
            late = previous is not None and at < previous.at
            if not late:
                captures.keep_readings(connection, host_id, outcome.readings)
            if late or derived_with != normalize.VERSION:
                replay(connection, host_id)
            elif previous is None or previous.capture_id != capture_id:
                known = versions.load(connection, {host_id: previous.at})[host_id] if previous else Known()
                _apply(connection, host_id, known, observation_id, at, capture_id)

    def finish(self, at: datetime | None = None) -> None:
        with self.archive.transaction(write=True) as connection:
            connection.execute(
                update(Scan).where(Scan.id == self.scan_id).values(finished_at=at or datetime.now(UTC))
            )


def replay(connection: Connection, host_id: int) -> None:
    """Derive a host's whole history again from its observations."""
    versions.forget(connection, host_id)
    changes.forget(connection, host_id)
    seen = (
        select(Observation.id, Observation.observed_at, Observation.capture_id)
        .where(Observation.host_id == host_id)
        .order_by(Observation.observed_at, Observation.id)
    )
    known, last_capture = Known(), None
    for observation_id, at, capture_id in connection.execute(seen).all():
        if capture_id is None:
            continue
        if capture_id == last_capture:
            known = Known(known.facts, at, known.stale)
        else:
            known, last_capture = (
                _apply(connection, host_id, known, observation_id, at, capture_id),
                capture_id,
            )
    connection.execute(update(HostName).where(HostName.id == host_id).values(derived_with=normalize.VERSION))


def replay_outdated(archive: Archive) -> int:
    """Replay the hosts that an older release derived. One transaction each, so it can be resumed."""
    with archive.transaction() as connection:
        host_ids = connection.scalars(
            select(HostName.id).where(HostName.derived_with < normalize.VERSION)
        ).all()
    for host_id in host_ids:
        with archive.transaction(write=True) as connection:
            replay(connection, host_id)
    return len(host_ids)


def derived_by_newer_release(connection: Connection) -> bool:
    return (connection.scalar(select(func.max(HostName.derived_with))) or 0) > normalize.VERSION


def _apply(
    connection: Connection, host_id: int, known: Known, observation_id: int, at: datetime, capture_id: int
) -> Known:
    after, events = advance(known, normalize.derive(captures.evidence(connection, capture_id)), at)
    versions.save(connection, host_id, known, after)
    changes.save(connection, host_id, observation_id, at, events)
    return after


def _is_stored(connection: Connection, host_id: int, at: datetime, capture_id: int) -> bool:
    same = select(Observation.id).filter_by(host_id=host_id, observed_at=at, capture_id=capture_id)
    return connection.scalar(same.limit(1)) is not None


def _host(connection: Connection, name: str) -> tuple[int, int]:
    columns = HostName.id, HostName.derived_with
    row = connection.execute(select(*columns).where(HostName.name == name)).first()
    if row is None:
        new = insert(HostName).values(name=name, derived_with=normalize.VERSION)
        row = connection.execute(new.returning(*columns)).one()
    return row.id, row.derived_with


def _inventory_id(connection: Connection, fleet: Fleet) -> int:
    document = fleet.to_json()
    key = digest(document.encode())
    held = connection.scalar(select(StoredInventory.id).where(StoredInventory.digest == key))
    new = insert(StoredInventory).values(digest=key, document=document).returning(StoredInventory.id)
    return held or connection.execute(new).scalar_one()
