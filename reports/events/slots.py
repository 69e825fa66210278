"""Find which physical part a kernel log message is about, from its PCI address or device name."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta

from collector.events.boots import Boots
from collector.schema import DEVICE_SUBJECTS, Device
from db.queries import Connection, observations, subjects
from db.queries.events import HostIncident
from db.queries.subjects import Version
from reports.changes.parts import ids_of

#: Where no boots are known, a host's first parts are taken to have been there for this long.
BEFORE_FIRST = timedelta(days=7)


def _is_another(device: Device, logged_id: str | None) -> bool:
    """Return whether the id in a log proves that the message is about another part than `device`.

    A serial and a UUID cannot be compared with each other, so they prove nothing.
    """
    if logged_id is None or logged_id in ids_of(device):
        return False
    return any(device_id.startswith("GPU-") == logged_id.startswith("GPU-") for device_id in ids_of(device))


class Slots:
    """The devices that some hosts have had over time, each in its place."""

    def __init__(self, connection: Connection, host_ids: Collection[int]) -> None:
        """Load the periods in which each device was in each slot of these hosts."""
        self._connection = connection
        #: By host. One version lasts until a part's place or ids change.
        self._versions: dict[str, list[Version]] = defaultdict(list)
        index_by_end: dict[object, int] = {}
        for subject in DEVICE_SUBJECTS:
            attributes = [*subject.ids, *subject.logged_by]
            for version in subjects.versions_on_hosts(connection, subject, host_ids, attributes):
                host_versions = self._versions[version.host]
                index = index_by_end.pop((version.host, version.record, version.valid_from), None)
                if index is None:
                    index = len(host_versions)
                    host_versions.append(version)
                else:  # The same part is in the same place, so its earlier version goes on.
                    host_versions[index] = host_versions[index]._replace(valid_to=version.valid_to)
                index_by_end[version.host, version.record, version.valid_to] = index

    def device_of(self, stored: HostIncident, boots: Boots, boot: int) -> Device | None:
        """Return the device on which an incident happened, or None if that is not certain.

        It never guesses, since a wrong serial would send a healthy part back to its vendor.
        """
        host, _, incident = stored
        name = incident.component
        if name is None or not self._versions[host]:
            return None
        if incident.logged_id:
            for _, record, _, _ in self._versions[host]:
                is_named = record.ref.component == name and incident.logged_id in ids_of(record)
                if is_named and isinstance(record, Device):
                    return record
            if boot >= 0 and not boots.probed_at(boot):
                return None  # The log names a part that was there only in a boot that the probe never saw.
        device = self._by_time(host, name, incident.at, boots, boot)
        return None if device and _is_another(device, incident.logged_id) else device

    def has_successor(self, host: str, device: Device, until: datetime | None) -> bool:
        """Return whether a part has left its host, and another is in its slot at `until`, or else now."""
        ids = set(ids_of(device))
        present = [
            version.record
            for version in self._versions[host]
            if (version.holds_at(until) if until else version.valid_to is None)
        ]
        if not ids or any(ids.intersection(ids_of(record)) for record in present):
            return False
        return any(record.ref == device.ref and ids_of(record) for record in present)

    def _by_time(self, host: str, name: str, at: datetime, boots: Boots, boot: int) -> Device | None:
        """Return the device that had an address or name when a message was logged, or None if unsure.

        `name` is the PCI address or device name in the message, and `at` is its time. `boot` is the number of
        the message's boot in `boots`, or -1 if it is before all known boots.
        """
        # Parts are changed between boots, so what the probe found in a boot was there from its start.
        if probed_at := boots.probed_at(boot):
            return self._at(host, name, max(at, probed_at)) or self._at(host, name, at)
        first_seen = min(version.valid_from for version in self._versions[host])
        if at < first_seen:
            is_same_boot = boots.number(None, first_seen) == boot
            return (
                self._at(host, name, first_seen) if is_same_boot and first_seen - at < BEFORE_FIRST else None
            )
        before = self._at(host, name, at)
        next_probe = next(
            (later_boot.probed_at for later_boot in boots.all[boot + 1 :] if later_boot.probed_at), None
        )
        after = next_probe and self._at(host, name, next_probe)
        if before and after and boot >= 0 and ids_of(before)[:1] != ids_of(after)[:1]:
            # The part was changed before or after a boot that nothing saw.
            seen = observations.latest(self._connection, host=host, successful=True, at=at)[host]
            return before if seen.at >= boots.all[boot].started_at else None
        return before

    def _at(self, host: str, name: str, at: datetime) -> Device | None:
        """Return the device that best matches an address or a name from a log, at a time.

        Return None if no device matches, or if several match equally well.
        """
        by_distance = defaultdict(list)
        for version in self._versions[host]:
            if isinstance(device := version.record, Device) and version.holds_at(at):
                by_distance[device.log_distance(name)].append(device)
        distances = [distance for distance in by_distance if distance is not None]
        nearest = by_distance[min(distances)] if distances else []
        # A bridge with several devices below it names none of them.
        return nearest[0] if len(nearest) == 1 else None
