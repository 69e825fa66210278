"""Decide whether two stored captures can be from the same boot of the same machine."""

import zlib
from typing import NamedTuple, Self

from sqlalchemy import Connection

from collector import sources
from collector.capture import Evidence
from collector.errors import InputError
from collector.schema import Device, host_of
from db.queries import captures


class MachineMarks(NamedTuple):
    """What a capture shows of its machine. None is unknown."""

    hostname: str | None
    kernel: str | None
    system_serial: str | None
    #: The serials and addresses of the system and its parts.
    ids: frozenset[str]

    @classmethod
    def of_capture(cls, connection: Connection, capture_id: int) -> Self:
        """Load a stored capture, and return its hostname, its kernel and the ids of its hardware."""
        try:
            bodies = captures.bodies_of(connection, capture_id)
        except (zlib.error, TypeError) as error:
            raise InputError("a capture is damaged in the archive; run `inv db check`") from error
        sections = {name: Evidence.from_body(body) for name, body in bodies.items()}
        snapshot = sources.of(sections).snapshot(sections)
        host = host_of(snapshot)
        ids = [host.system_serial]
        for record in snapshot.values():
            if isinstance(record, Device):
                ids += [getattr(record, name) for name in record.ids]
        known_ids = frozenset(value for value in ids if isinstance(value, str))
        return cls(host.hostname, host.kernel, host.system_serial, known_ids)

    def may_share_boot(self, other: "MachineMarks") -> bool:
        """Return whether two captures can be from one boot. They cannot if kernel or machine differ."""
        for value, other_value in [(self.kernel, other.kernel), (self.system_serial, other.system_serial)]:
            if value and other_value and value != other_value:
                return False
        shared_ids = self.ids & other.ids
        fewest_ids = min(len(self.ids), len(other.ids))
        if self.hostname and other.hostname and self.hostname != other.hostname:
            # A running host can be given another name. Most ids must then agree, since many hosts can share a
            # few ids, such as those of a cloud's disks.
            return 2 * len(shared_ids) > fewest_ids
        return bool(shared_ids) or fewest_ids == 0
