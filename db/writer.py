"""Store the observations of one run."""

from datetime import UTC, datetime

from sqlalchemy import Connection, insert, select, update

from collector import normalize
from collector.capture import Capture
from collector.errors import HostError
from collector.inventory.model import Fleet
from collector.probe.wire import digest
from db import captures, derivation, observations, versions
from db.archive import Archive
from db.history import Known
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
                inventory_id=inventory_id(connection, fleet.to_json()) if fleet else None,
            )
            self.scan_id: int = connection.execute(scan.returning(Scan.id)).scalar_one()

    def host_names(self) -> set[str]:
        with self.archive.transaction() as connection:
            return observations.host_names(connection)

    def held(self, host: str) -> dict[str, str]:
        """The digests of a host's last capture, by section."""
        with self.archive.transaction() as connection:
            last = observations.latest(connection, host=host, successful=True).get(host)
            return captures.digests(connection, last.capture_id) if last and last.capture_id else {}

    def store(self, host: str, at: datetime, outcome: Capture | HostError) -> HostError | None:
        """Store an observation, and return the failure if it was stored as one."""
        if isinstance(outcome, Capture):
            try:
                with self.archive.transaction(write=True) as connection:
                    self._store_capture(connection, host, at, outcome)
                return None
            except HostError as error:
                outcome = error
        with self.archive.transaction(write=True) as connection:
            host_id, _ = host_row(connection, host)
            self._observe(connection, host_id, at, failure=outcome.reason.value, detail=outcome.detail)
        return outcome

    def _store_capture(self, connection: Connection, host: str, at: datetime, capture: Capture) -> None:
        host_id, derived_with = host_row(connection, host)
        capture_id = captures.store(connection, capture)
        if _is_stored(connection, host_id, at, capture_id):
            return
        previous = observations.latest(connection, host=host, successful=True).get(host)
        observation_id = self._observe(
            connection, host_id, at, capture_id=capture_id, imported=capture.is_profile or None
        )
        if previous and at < previous.at:
            derivation.snapshot(connection, capture_id)  # Refuse now what would fail each replay.
            derivation.postpone_replay(connection, host_id)
            return
        if not capture.is_profile:
            back = update(HostName).where(HostName.id == host_id, HostName.retired_at < at)
            connection.execute(back.values(retired_at=None))
            captures.keep_readings(connection, host_id, capture.readings)
        if derived_with != normalize.VERSION:
            derivation.replay(connection, host_id)
        elif previous is None or previous.capture_id != capture_id:
            known = versions.load(connection, {host_id: previous.at})[host_id] if previous else Known()
            derivation.apply(connection, host_id, known, observation_id, at, capture_id)

    def _observe(
        self, connection: Connection, host_id: int, at: datetime, **outcome: int | str | None
    ) -> int:
        row = insert(Observation).values(host_id=host_id, scan_id=self.scan_id, observed_at=at, **outcome)
        return connection.execute(row.returning(Observation.id)).scalar_one()

    def finish(self, at: datetime | None = None) -> None:
        derivation.replay_all(self.archive, older_than=derivation.FIRST_VERSION)
        with self.archive.transaction(write=True) as connection:
            connection.execute(
                update(Scan).where(Scan.id == self.scan_id).values(finished_at=at or datetime.now(UTC))
            )


def _is_stored(connection: Connection, host_id: int, at: datetime, capture_id: int) -> bool:
    same = select(Observation.id).filter_by(host_id=host_id, observed_at=at, capture_id=capture_id)
    return connection.scalar(same.limit(1)) is not None


def host_row(connection: Connection, name: str) -> tuple[int, int]:
    columns = HostName.id, HostName.derived_with
    row = connection.execute(select(*columns).where(HostName.name == name)).first()
    if row is None:
        new = insert(HostName).values(name=name, derived_with=normalize.VERSION)
        row = connection.execute(new.returning(*columns)).one()
    return row.id, row.derived_with


def inventory_id(connection: Connection, document: str) -> int:
    key = digest(document.encode())
    held = connection.scalar(select(StoredInventory.id).where(StoredInventory.digest == key))
    new = insert(StoredInventory).values(digest=key, document=document).returning(StoredInventory.id)
    return held or connection.execute(new).scalar_one()
