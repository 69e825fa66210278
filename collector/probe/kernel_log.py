"""Read the kernel's log since the last scan: from /dev/kmsg, and from the journal for what that has lost."""

import json
import math
import re
import time
from typing import Dict, NamedTuple, Optional

from .log_lines import Tally, is_wanted
from .section import Section

KMSG = "/dev/kmsg"
BOOT_ID = "/proc/sys/kernel/random/boot_id"
UPTIME = "/proc/uptime"
#: The section. Its paths are kmsg/BOOT and journal/BOOT for a boot's lines, and boot/BOOT for its start.
LINES = "log"
#: The file that says how much could be read, with one of the states below.
STATE = "log.state"
READ, UNREADABLE, RECORDS_LOST, BOOT_MISSED = "read", "unreadable", "records lost", "earlier boot not read"
#: The reading that the collector keeps, and sends with the next scan.
CURSOR = "log.cursor"
#: This file has an uptime. From then on, this scan and the earlier ones have read every record of the ring
#: buffer.
READ_FROM = "log.read_from"
#: Without a cursor, the journal is read this far back.
FIRST_SECONDS = 7 * 86400

_RECORD = re.compile(r"(\d{1,9}),(\d{1,19}),(\d{1,17}),[^;]*;(.*)")
_BOOT = re.compile(rb'"_BOOT_ID" ?: ?"([0-9a-f]{32})"')


class Cursor(NamedTuple):
    """Where a scan stopped reading: the boot id, and the number and uptime of the last record.

    `sequence` is -1 if that record came from the journal. `read_at` is the host's time of that scan.
    """

    boot: str
    sequence: int
    uptime: int
    read_at: int
    #: See `READ_FROM`.
    read_from: int = 0


def _parse_cursor(text: str) -> Optional[Cursor]:
    """Parse the position in the kernel's log at which the last scan stopped. Return None if it is invalid.

    A position that an older inv saved has no `read_from`. No earlier part of the log then counts as read.
    """
    match = re.fullmatch(r"(\w+) (-?\d+) (\d+) (\d+)(?: (\d+))?", text)
    if not match:
        return None
    boot, sequence, uptime, read_at, read_from = match.groups()
    return Cursor(boot, int(sequence), int(uptime), int(read_at), int(read_from or uptime))


def _rounded_up(uptime: int) -> int:
    """Round an uptime up by at most a quarter, so that a capture stays the same as a full ring moves on."""
    step = 1 << max(uptime.bit_length() - 3, 0)
    return math.ceil(uptime / step) * step


def lines(section: Section) -> None:
    """Read the kernel's log since the last scan, and keep the lines about hardware.

    /dev/kmsg is read first, and the journal if that fails, has lost lines, or the boot is not that of the
    last scan. The section also gets a state that says whether lines are missing, and the position at which
    the next scan starts.
    """
    boot = re.sub(r"\W", "", section.peek_if_known(BOOT_ID) or "")[:64]
    if boot:
        section.readings[BOOT_ID] = boot
    last = _parse_cursor(section.job.options.log_cursor) if boot else None
    is_same_boot = last is not None and last.boot == boot
    now = int(time.time())
    cursor = last._replace(read_at=now) if last and is_same_boot else Cursor(boot, -1, 0, now)

    ring = _Ring(cursor)
    is_ring_read = section.attempt(lambda path: ring.read(section, path), KMSG)
    state = UNREADABLE
    if is_ring_read:
        cursor = ring.cursor
        _keep_ring(section, ring)
        # Before the first scan, records that the ring has dropped do not count as lost.
        has_lost_records = ring.gaps or ring.tally.left_out or (last and ring.start_is_lost)
        state = RECORDS_LOST if has_lost_records else READ

    if state != READ or not is_same_boot:
        ring_has_whole_boot = state == READ and not ring.start_is_lost
        journal = _Journal(section, last, skipped_boot=boot if ring_has_whole_boot else None)
        if journal.has_boot(boot) and journal.read():
            section.unread.pop(KMSG, None)
            state = RECORDS_LOST if journal.is_cut_short or ring.tally.left_out else READ
            if not is_ring_read:
                cursor = cursor._replace(sequence=-1, uptime=max(cursor.uptime, journal.ends.get(boot, 0)))
        if state == READ and last and not is_same_boot and not journal.has_boot(last.boot):
            state = BOOT_MISSED

    section.files[STATE] = state
    if boot and state != UNREADABLE:
        section.readings[CURSOR] = " ".join(map(str, cursor))


def _keep_ring(section: Section, ring: "_Ring") -> None:
    """Keep the lines that were read from the ring buffer, and the uptime from which none is missing."""
    # With no lines, keep no file, so that the section stays the same on a quiet night.
    section.keep("kmsg/" + ring.cursor.boot, ring.tally.text() or None)
    if ring.cursor.sequence >= 0:
        section.files[READ_FROM] = str(_rounded_up(ring.cursor.read_from))


class _Ring:
    """The kernel's ring buffer. Reading it consumes nothing."""

    def __init__(self, cursor: Cursor) -> None:
        self.cursor, self.tally = cursor, Tally()
        #: Whether records were overwritten before the first that was read, and how many after it.
        self.start_is_lost, self.gaps = False, 0

    def read(self, section: Section, path: str) -> bool:
        """Read the records of /dev/kmsg after `self.cursor`, and add the kernel's to `self.tally`.

        Note any records that were overwritten before they were read, and move the cursor to the last record.
        Return True, so that the caller can tell success from a failed read.
        """
        first = sequence = self.cursor.sequence
        uptime, rest = self.cursor.uptime, b""
        read_from = self.cursor.read_from if sequence >= 0 else 0
        for chunk in section.root.chunks(path):
            section.still_waiting()
            complete_lines, _, rest = (rest[-65536:] + (chunk or b"\n")).rpartition(b"\n")
            for record in filter(
                None, map(_RECORD.match, complete_lines.decode("ascii", "replace").split("\n"))
            ):
                priority, number, stamp, text = record.groups()
                if int(number) <= self.cursor.sequence:
                    continue
                if sequence == first:
                    # This is the first new record. A cursor from the journal has no number, so compare the
                    # times too.
                    self.start_is_lost = int(number) > first + 1 and int(stamp) > uptime
                else:
                    self.gaps += max(int(number) - sequence - 1, 0)
                if int(number) > sequence + 1:
                    read_from = int(stamp)
                sequence, uptime = int(number), int(stamp)
                if int(priority) < 8:  # Only the kernel can write to facility 0.
                    self.tally.add(None, uptime, text.replace("\\x0a", " "))
        if self.tally.left_out:
            read_from = uptime + 1
        self.cursor = self.cursor._replace(sequence=sequence, uptime=uptime, read_from=read_from)
        return True


class _Journal:
    """The kernel's lines in systemd's journal, which the groups adm, wheel and systemd-journal may read."""

    COMMAND = ("journalctl", "--quiet", "--no-pager", "--output=json", "_TRANSPORT=kernel")

    def __init__(self, section: Section, last: Optional[Cursor], skipped_boot: Optional[str]) -> None:
        """Prepare to read the journal from `last`, where the last scan stopped, leaving out one boot."""
        self._section, self._last, self._skipped = section, last, skipped_boot
        self._tallies: Dict[str, Tally] = {}
        self._rest = b""
        #: The uptime of each boot's last line about hardware.
        self.ends: Dict[str, int] = {}
        self.is_cut_short = False

    def has_boot(self, boot: str) -> bool:
        """Return whether the journal has any kernel line of a boot that this user can read.

        For a user who may not read the journal, journalctl prints nothing and gives no error.
        """
        section = self._section
        if section.root.swapped or not boot:
            return False
        from . import command  # subprocess is slow to import.

        try:
            if command.output_of(section, [*self.COMMAND, "--lines=1", "_BOOT_ID=" + boot], 5):
                return True
        except command.CommandError:
            pass
        return False

    def read(self) -> bool:
        """Keep the journal's lines since the last scan. Return False if journalctl failed."""
        from . import command

        since = self._last.read_at - 60 if self._last else int(time.time()) - FIRST_SECONDS
        seconds = (self._section.job.deadline - time.monotonic()) / 2
        try:
            command.output_of(self._section, [*self.COMMAND, f"--since=@{since}"], seconds, take=self._take)
        except command.CommandError as error:
            if not str(error).startswith("timeout"):
                return False
            self.is_cut_short = True
        for boot, tally in self._tallies.items():
            self._section.files["journal/" + boot] = tally.text()
            self.is_cut_short |= bool(tally.left_out)
        return True

    def _take(self, chunk: bytes) -> None:
        """Parse the next chunk of journalctl's output, and collect its new lines about hardware by boot.

        The output has a JSON object on each line. An unfinished line is kept for the next chunk.
        """
        complete_lines, _, self._rest = (self._rest + chunk).rpartition(b"\n")
        for line in complete_lines.split(b"\n"):
            boot_match = _BOOT.search(line)
            boot = boot_match.group(1).decode() if boot_match else None
            if boot is None or boot == self._skipped:
                continue
            entry = json.loads(line.decode("utf-8", "replace"))
            wall, text = int(entry["__REALTIME_TIMESTAMP"]), entry.get("MESSAGE")
            if boot not in self._tallies:
                self._tallies[boot] = Tally()
                self._section.files["boot/" + boot] = str(wall - int(entry["__MONOTONIC_TIMESTAMP"]))
            # This is the time that /dev/kmsg gives the line.
            uptime = int(entry.get("_SOURCE_MONOTONIC_TIMESTAMP") or entry["__MONOTONIC_TIMESTAMP"])
            if self._last and self._last.boot == boot and uptime <= self._last.uptime:
                continue
            if isinstance(text, list):  # A message with a control character comes as its bytes.
                text = bytes(text).decode("utf-8", "replace")
            if text and is_wanted(text):
                self._tallies[boot].add(wall, uptime, text.replace("\n", " "))
                self.ends[boot] = uptime
