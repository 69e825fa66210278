"""Read a saved kernel log: dmesg in its usual forms, /dev/kmsg, syslog and the journal's text."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from itertools import chain

from collector import hostsets
from collector.capture import Capture, Evidence
from collector.errors import InputError
from collector.events.lines import EPOCH, ESTIMATED, MAX_DRIFT, MICROSECOND, ROUGH, drift_after
from collector.ingest import log_formats
from collector.ingest.reader import FileCapture, Input
from collector.probe import log_lines
from collector.probe.kernel_log import LINES
from collector.sources.kernel_log import KERNEL_LOG

KIND = "a kernel log"
#: The repeats that "message repeated" stands for are spread over at most this many moments.
MAX_STEPS = 1000
#: Within one boot, the uptime may step back by this many microseconds, because CPUs log out of order.
MAX_STEP_BACK = 30_000_000
#: The time that a reboot is assumed to take, in microseconds.
REBOOT_TIME = 60_000_000
_TOO_VARIED = f"one boot has over {log_lines.MAX_SHAPES} kinds of line about hardware"
_OTHER_KINDS = re.compile(r'NVSMI LOG|<nvidia_smi_log|"inv_capture"')
#: A file with such a name is not named after its host.
_USUAL_NAME = re.compile(
    r"(?i)(-|dmesg|kmsg|kern|kernel|messages|syslog|journal|journalctl|fabricmanager)([._-]|$)"
)


def recognises(file: Input) -> bool:
    """Return whether a third of the file's first lines have a log's stamp, or any is a kernel line."""
    lines = [line for line in map(str.strip, file.start.splitlines()) if line]
    stamped_lines = list(filter(log_formats.has_stamp, lines))
    is_stamped = bool(lines) and 3 * len(stamped_lines) >= len(lines)
    is_bare = any(log_lines.is_wanted(line) or line.startswith(log_formats.BANNER) for line in lines)
    return (is_stamped or is_bare) and not _OTHER_KINDS.search(file.start)


def read(file: Input) -> list[FileCapture]:
    """Return a capture for each host that the log has lines from."""
    now = file.at or file.written_at or datetime.now(UTC)
    written_at = file.at or file.modified_at or now
    by_host = log_files_by_host(file.long_text("a log"), now, written_at)
    if not by_host:
        raise InputError("it has no line from the kernel; save the output of `dmesg` or `journalctl -k`")
    if None in by_host and not (file.label or file.host) and _USUAL_NAME.match(file.path.name):
        raise InputError("the log does not name its host; give it with --host")
    return [
        FileCapture(
            Capture.of_sections({KERNEL_LOG.name: Evidence("ok"), LINES: Evidence("ok", files=files)}),
            dated=False,
            label=host,
        )
        for host, files in by_host.items()
    ]


def bundle_log_files(
    logs: Iterable[str], now: datetime, zone: tzinfo | None
) -> tuple[dict[str, str], list[str]]:
    """Convert the kernel logs in a bug report or sos report to the files that a capture stores for a log.

    Return those files by path, and a warning for each log that was left out or cut short.
    """
    files: dict[str, str] = {}
    warnings = []
    for number, log in enumerate(logs):
        try:
            boots = _boots_by_host(log, now, zone, one_host=True).get(None, [])
        except InputError as error:
            warnings.append(f"left out one of its logs: {error}")
            continue
        if any(boot.is_too_varied() for boot in boots):
            warnings.append(f"left out the rest of one of its logs: {_TOO_VARIED}")
        files |= {f"{path}.{number}": text for path, text in _section_files(boots, now)}
    return files, list(dict.fromkeys(warnings))


@dataclass
class _Boot:
    """The lines of one boot, collected while a log is read. All times are in microseconds."""

    #: The time of day at which it began, if the log shows that.
    started: int | None
    last_uptime: int = 0
    is_rough: bool = False
    tally: log_lines.Tally = field(default_factory=log_lines.Tally)
    #: The time of day and the text of its last line about hardware.
    last_line: tuple[int | None, str] = (None, "")
    #: Its line with the greatest uptime.
    newest: log_formats.LogLine | None = None

    def note_uptime(self, line: log_formats.LogLine) -> None:
        """Remember the line if it has the greatest uptime so far."""
        if line.uptime is not None and line.uptime >= self.last_uptime:
            self.last_uptime, self.newest = line.uptime, line

    def correct_start(self, written_at: datetime, zone: tzinfo | None) -> None:
        """Correct the boot's start from its newest line.

        A logger stamps the first lines of a boot only when it starts, which makes the boot seem to begin
        later.
        """
        wall = self.newest and log_formats.wall_time(self.newest, written_at, zone)
        if self.started and wall:
            drift = drift_after(self.last_uptime * MICROSECOND) // MICROSECOND
            if 0 < wall - self.last_uptime < self.started - drift:
                self.started = wall - self.last_uptime

    def add(self, line: log_formats.LogLine, wall: int | None) -> None:
        """Record a kernel line about hardware.

        `wall` is its time of day in microseconds since 1970, if known.

        If syslog says that the message was repeated, the repeats are spread over the time since the previous
        line.
        """
        last_wall, last_text = self.last_line
        self.last_line = wall, line.text
        self.is_rough |= line.is_rough
        if line.repeats and wall and last_wall and last_wall < wall and last_text == line.text:
            for step_wall, times in _spread(line.repeats, last_wall, wall):
                self.tally.add(step_wall, None, line.text, times)
        else:
            self.tally.add(wall, line.uptime, line.text, line.repeats or 1)

    def is_too_varied(self) -> bool:
        """Return whether the boot has so many kinds of line that some were left out."""
        self.tally.flush()
        return self.tally.left_out > 0

    def is_earlier_than(self, started: int | None) -> bool:
        """Return whether this boot began so long before `started` that the two must be different boots."""
        return bool(started and self.started and started > self.started + MAX_DRIFT // MICROSECOND)

    def is_later_than(self, uptime: int | None) -> bool:
        """Return whether this boot is already well past `uptime`, so that such a line is from a new boot."""
        return uptime is not None and uptime < self.last_uptime - MAX_STEP_BACK


def _spread(count: int, after: int, last: int) -> Iterator[tuple[int, int]]:
    """Spread `count` repeats evenly between two times. Yield each time with its share of the count.

    A logger gives only these two times. If all repeats had the last time, errors that came hours apart would
    look like a burst.
    """
    steps = min(count, MAX_STEPS)
    for step in range(1, steps + 1):
        share = count * step // steps - count * (step - 1) // steps
        yield after + (last - after) * step // steps, share


def log_files_by_host(text: str, now: datetime, written_at: datetime) -> dict[str | None, dict[str, str]]:
    """Convert a saved kernel log to the files that a capture stores for a log, for each host in it.

    The key is None if the log names no host. A log without times of day is taken to end `now`. A time without
    a year is the latest such time up to `written_at`.
    """
    boots = _boots_by_host(text, written_at)
    if any(boot.is_too_varied() for boot in chain.from_iterable(boots.values())):
        raise InputError(_TOO_VARIED)
    return {host: dict(_section_files(host_boots, now)) for host, host_boots in boots.items()}


def _boots_by_host(
    text: str, written_at: datetime, zone: tzinfo | None = None, one_host: bool = False
) -> dict[str | None, list[_Boot]]:
    """Parse a log into each host's boots. With `one_host`, all lines are put under the key None."""
    boots: dict[str | None, list[_Boot]] = defaultdict(list)
    host = None
    for line in log_formats.parse(match[0] for match in re.finditer(r"[^\r\n\0]+", text)):
        if line.host != host and not one_host and _is_host_name(line.host):
            if None in boots:
                boots[line.host] = boots.pop(None)
            host = line.host
        _add_line(boots[host], line, written_at, zone)
    for boot in chain.from_iterable(boots.values()):
        boot.correct_start(written_at, zone)
    return boots


def _is_host_name(name: str | None) -> bool:
    """Return whether a name can identify a host. A host may log as localhost until it has its name."""
    return name != "localhost" and bool(hostsets.NAME.fullmatch(name or ""))


def _add_line(
    boots: list[_Boot], line: log_formats.LogLine, written_at: datetime, zone: tzinfo | None
) -> None:
    """Add a line to a host's last boot, or to a new one if the line shows a reboot."""
    is_wanted = log_lines.is_wanted(line.text)
    is_first = not boots or line.begins_boot or boots[-1].is_later_than(line.uptime)
    wall = started = None
    # Parsing a time is slow, so do it only where needed. If the log was filtered for NVIDIA's lines, each of
    # those may be from another boot.
    if is_first or is_wanted or line.text.startswith("NVRM"):
        wall = log_formats.wall_time(line, written_at, zone)
    if wall and (line.begins_boot or line.uptime is not None):
        started = wall - (line.uptime or 0)
    if is_first or boots[-1].is_earlier_than(started):
        boots.append(_Boot(started))
    boots[-1].note_uptime(line)
    if is_wanted:
        boots[-1].add(line, wall)


def _section_files(boots: Sequence[_Boot], now: datetime) -> Iterator[tuple[str, str]]:
    """Yield the path and text of the files that store a saved log in a capture, last boot first.

    Each boot gets a file with its lines, one with its age, and if possible one with its start. If the log has
    no times of day, its last line is taken to be from `now`, and each boot to end just before the next
    begins.
    """
    age, texts = 0, [boot.tally.text() for boot in boots]
    for number, boot in reversed(list(enumerate(boots))):
        age += boot.last_uptime
        origin = ROUGH if boot.is_rough else "file"
        yield f"{origin}/#{number}", texts[number]
        yield f"age/#{number}", str(age)
        may_follow_reboot = number > 0 and boot.last_uptime > 0
        if may_follow_reboot and _share_a_line(texts[number], texts[number - 1]):
            age -= boots[number - 1].last_uptime  # The same boot's log was appended once more.
            continue
        if boot.started:
            yield f"boot/#{number}", str(boot.started)
        elif may_follow_reboot:
            # Do not estimate the first boot's start. The estimate would be too late, and would wrongly end
            # open incidents.
            yield f"{ESTIMATED}/#{number}", str((now - EPOCH) // MICROSECOND - age)
        age += REBOOT_TIME


def _share_a_line(text: str, other_text: str) -> bool:
    return not set(text.splitlines()).isdisjoint(other_text.splitlines())
