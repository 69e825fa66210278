"""Adjust the meaning of a kernel log line by the earlier lines of the same boot."""

import re
from collections import Counter
from datetime import datetime, timedelta

from collector.events.catalogue.node import CONNECTION_LOST, VOLUME_FAILED
from collector.events.lines import Line
from collector.events.meaning import REBOOT, Meaning, Role

#: Each line that matters for the rest of its boot has one of these texts.
LASTING_TEXTS = (
    "RmInitAdapter failed",
    "postRxDetLinkMask failed",
    "Rx Detect Link mask",
    "Attached SCSI disk",
    "new ctrl",
)
#: From this many lines on, a fault that is `critical_if_repeated` is critical.
REPEATS = 3
#: Writes to a network volume fail within this time of losing its connection. It is at most `incidents.PAUSE`.
_VOLUME_TIMEOUT = timedelta(minutes=5)
#: A disk, but not a partition. A pod gets a whole disk; a host that boots from the network has partitions.
_WHOLE_DISK = re.compile(r"\b(sd[a-z]+|nvme\d+)(?:n\d+)?\b")
#: A filesystem on multipath, LUKS or LVM. Its lines do not say which disks are below it.
_MAPPED_DISK = re.compile(r"\(dm-\d+\)")


class BootContext:
    """What one boot's lines have shown so far."""

    def __init__(self) -> None:
        """Start with no repeated errors, no network volumes and no failures of disks or connections."""
        self._repeats: Counter[tuple[Meaning, str | None]] = Counter()
        self._network_volumes: set[str | None] = set()
        self._connection_lost_at: datetime | None = None
        self._volume_failed_at: datetime | None = None
        self._drive_failed_at: datetime | None = None

    def judge(self, meaning: Meaning, device: str | None, line: Line) -> Meaning:
        """Return the meaning of the boot's next kernel log line, and remember the line for later ones.

        An error that keeps repeating can become critical. A disk error means something else if the disk is a
        network volume.
        """
        if meaning.critical_if_repeated:
            self._repeats[meaning, device] += line.errors
            if self._repeats[meaning, device] >= REPEATS:
                return meaning.critical(REBOOT)
        elif meaning == CONNECTION_LOST:
            self._connection_lost_at = line.last_at
        elif meaning.kind == "disk" and meaning.role is Role.NAME:
            self._network_volumes.add(device)
        elif meaning.kind == "disk":
            return self._judge_disk(meaning, line)
        return meaning

    def _judge_disk(self, meaning: Meaning, line: Line) -> Meaning:
        """Return the meaning of a line about a failing disk, which may be a drive or a network volume."""
        if _MAPPED_DISK.search(line.text):
            return VOLUME_FAILED if self._only_network_failed_before(line) else meaning
        if self._is_about_network_volume(line):
            self._volume_failed_at = line.last_at
            return VOLUME_FAILED
        self._drive_failed_at = line.last_at
        return meaning

    def _only_network_failed_before(self, line: Line) -> bool:
        """Return whether a network volume or its connection failed just before a line, and no drive did."""
        if _is_just_before(self._drive_failed_at, line):
            return False
        return _is_just_before(self._connection_lost_at, line) or _is_just_before(
            self._volume_failed_at, line
        )

    def _is_about_network_volume(self, line: Line) -> bool:
        """Return whether the disk that a line names is a network volume, and not a local drive."""
        disk = _WHOLE_DISK.search(line.text)
        if not disk:
            return False
        if self._network_volumes:
            return disk[1] in self._network_volumes
        # The log begins after the volumes were attached, so guess. The name of every iSCSI disk starts with
        # "sd".
        return disk[1].startswith("sd") and _is_just_before(self._connection_lost_at, line)


def _is_just_before(time: datetime | None, line: Line) -> bool:
    """Return whether `time` is at most `_VOLUME_TIMEOUT` before the line."""
    return time is not None and line.at - time <= _VOLUME_TIMEOUT
