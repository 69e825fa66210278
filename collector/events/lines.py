"""Take the kernel's lines out of a capture, and date them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, TypeVar

from collector.capture import Capture
from collector.events.boots import Boot
from collector.probe.kernel_log import BOOT_ID, LINES, READ_FROM, RECORDS_LOST, STATE, UPTIME
from collector.probe.log_lines import MAX_TEXT
from collector.probe.wire import canonical, digest
from collector.text import one_line

EPOCH = datetime.fromtimestamp(0, UTC)
MICROSECOND = timedelta(microseconds=1)
#: Two copies of a line differ in their time by less than this, since some logs give only whole seconds.
ROUNDING = timedelta(seconds=2)
#: How far the kernel's log clock drifts from the time of day: normally, and at most.
DRIFT, MAX_DRIFT = timedelta(minutes=2), timedelta(hours=1)
#: Copies of a line whose time is only a guess are searched for this far before and after it.
REACH = timedelta(days=30)
#: The lines under this path have times of day that may have drifted, as those of `dmesg -T` do.
ROUGH = "rough"
#: The start of a boot under this path is estimated from the time at which its log was ingested.
ESTIMATED = "estimated"
#: The files of a log that say how much of it was read. They stay in the capture.
STATE_FILES = (STATE, READ_FROM)

# Matches one run of lines: its time of day, uptime, span, number of errors and text. The limits on digits
# allow ten years of uptime, and keep every time within the range of a datetime.
RUN = re.compile(r"(?am)^(\d{1,16}|-) (\d{1,15}|-) (\d{1,16}) (\d{1,15}) (.*)")


class Line(NamedTuple):
    """One line of the kernel's log, or a run of lines that differ only in numbers."""

    at: datetime
    #: False if the log had no time of day, or only a rough one, so that `at` is a guess.
    is_dated: bool
    #: `uptime` is the time since the boot, if the log has it. `span` is the time from the run's first line to
    #: its last. Both are in microseconds.
    uptime: int | None
    span: int
    boot_id: str | None
    #: The number of lines, or of the errors that they report.
    errors: int
    text: str
    observation_id: int = 0

    @property
    def last_at(self) -> datetime:
        return self.at + self.span * MICROSECOND

    @property
    def booted_at(self) -> datetime:
        """The time at which the line's boot began. This is only meaningful if the line has an uptime."""
        return self.at - (self.uptime or 0) * MICROSECOND

    @property
    def is_rough(self) -> bool:
        """Whether its only time is a time of day that may be off by `MAX_DRIFT`."""
        return not self.is_dated and self.uptime is None

    @property
    def has_no_clock(self) -> bool:
        """Whether its log had no times at all, as with `dmesg -t`. Its uptime is then 0."""
        return not self.is_dated and self.uptime == 0


def drift_after(uptime: timedelta) -> timedelta:
    """Return how far the kernel's clock may be off after this uptime. A poor clock drifts by 0.1%."""
    return min(max(uptime / 1000, DRIFT), MAX_DRIFT)


class Log(NamedTuple):
    """The lines and boots that one capture brought."""

    #: Each part has the lines of one source, such as the journal. A line may be in two parts, but never twice
    #: in one.
    parts: list[list[Line]]
    boots: list[Boot]
    #: The boots of a log that has no times of day.
    estimated_boots: Sequence[Boot] = ()

    def brought_by(self, ids: Mapping[int, int]) -> "Log":
        """Return this kernel log with new observation ids on its lines and boots.

        `ids` maps old ids to new ones.

        Lines and boots whose id is not in `ids` are dropped. Until a capture is stored, its id is 0.
        """
        parts = [_renumbered(part, ids) for part in self.parts]
        return Log(
            list(filter(None, parts)), _renumbered(self.boots, ids), _renumbered(self.estimated_boots, ids)
        )


_LineOrBoot = TypeVar("_LineOrBoot", Line, Boot)


def _renumbered(items: Iterable[_LineOrBoot], ids: Mapping[int, int]) -> list[_LineOrBoot]:
    """Return the items whose observation is in `ids`, each with its new observation id."""
    return [
        item._replace(observation_id=ids[item.observation_id]) for item in items if item.observation_id in ids
    ]


def split(capture: Capture, at: datetime, is_probed: bool) -> tuple[Capture, Log]:
    """Return the capture without its log, and that log.

    The log is stored separately, because it would make the capture different every night. `at` is the time of
    the observation. `is_probed` is true if the probe took the capture on the running host.
    """
    files: Mapping[str, str] = {}
    if capture.digests.get(LINES) in capture.bodies:
        files = capture.section(LINES).files
        capture = _without_log_lines(capture)
    boot_files = capture.readings if is_probed else files
    running_id = one_line(boot_files.get(BOOT_ID, ""), 64) or None
    start = _running_boot_start(boot_files.get(UPTIME, ""), files, at)

    boots = []
    if is_probed and (start or running_id):
        boots.append(Boot(start or at, running_id, at))
    elif start:
        boots.append(Boot(start, running_id))
    for boot in _boots_under("boot", files):
        # A saved log cannot show a boot that began after the boot in which the log was saved.
        if boot.boot_id or boot.started_at <= (start or at):
            boots.append(boot._replace(started_at=min(boot.started_at, at)))
    estimated_boots = [Boot(min(boot.started_at, at)) for boot in _boots_under(ESTIMATED, files)]

    parts = [part for path in files if (part := _parse_part(path, files, at, start, running_id))]
    # Only the first copy of a line is kept, so put the parts with the best times first.
    parts.sort(key=lambda part: (part[0].is_dated, part[0].is_rough), reverse=True)
    return capture, Log(parts, boots, estimated_boots)


def _without_log_lines(capture: Capture) -> Capture:
    """Return the capture with only `STATE_FILES` left in its log section."""
    section = capture.section(LINES)
    kept = {path: text for path, text in section.files.items() if path in STATE_FILES}
    body = canonical(vars(replace(section, files=kept)))
    key = digest(body)
    return replace(capture, digests={**capture.digests, LINES: key}, bodies={**capture.bodies, key: body})


def _running_boot_start(uptime: str, files: Mapping[str, str], at: datetime) -> datetime | None:
    """Return when the running boot began, from the text of /proc/uptime.

    If a line in the ring buffer has a greater uptime, use that instead, so that no line is dated after `at`.
    """
    seconds = re.match(r"\d{1,9}(\.\d+)?\b", uptime)
    if not seconds:
        return None
    ring = (run for path, text in files.items() if path.startswith("kmsg/") for run in RUN.findall(text))
    return at - max(timedelta(seconds=float(seconds[0])), _last_uptime(ring))


def _boot_id(name: str) -> str | None:
    """Return `name` if it is a boot id. A saved log's boots have numbers such as #0 instead."""
    return name if re.fullmatch(r"\w{1,64}", name, re.ASCII) else None


def _boots_under(folder: str, files: Mapping[str, str]) -> Iterator[Boot]:
    """Yield the boots that a log section lists in `folder`, such as "boot".

    Each file there is one boot, and has its start in microseconds since 1970.
    """
    for path, text in files.items():
        origin, _, name = path.partition("/")
        if origin == folder and (since_1970 := _duration(text)):
            yield Boot(EPOCH + since_1970, _boot_id(name))


def _parse_part(
    path: str, files: Mapping[str, str], at: datetime, start: datetime | None, running_id: str | None
) -> list[Line]:
    """Parse one file of a capture's kernel log, such as "kmsg/BOOT_ID", into lines with dates.

    `at` is the time of the capture. `start` and `running_id` are the start and the id of the boot that was
    running then.
    """
    origin, _, name = path.partition("/")
    runs, boot_id = RUN.findall(files[path]), _boot_id(name)
    if origin == "kmsg" and start:
        # If the root folder has no boot id, the uptime may be from another boot than the lines.
        booted_at, is_exact = start, bool(running_id)
    else:
        booted_at, is_exact = at - (_duration(files.get(f"age/{name}", "")) or _last_uptime(runs)), False
    lines = [_parse_line(run, booted_at, is_exact, boot_id, at) for run in runs]
    if not boot_id and (since_1970 := _duration(files.get(f"boot/{name}", ""))):
        lines = [_restamped(line, EPOCH + since_1970) for line in lines]
    return list(map(_as_rough, lines)) if origin == ROUGH else lines


def _restamped(line: Line, start: datetime) -> Line:
    """Correct the time of a log line that syslog stamped much later than the kernel logged it.

    This happens when syslog is restarted and reads the kernel's whole buffer again. The right time is the
    boot's `start` plus the line's uptime.
    """
    if line.uptime is not None and line.booted_at - start > MAX_DRIFT:
        return line._replace(at=start + line.uptime * MICROSECOND)
    return line


def _as_rough(line: Line) -> Line:
    """Mark a line's time of day as rough, unless the line also has an uptime."""
    return line._replace(is_dated=False) if line.uptime is None else line


def has_lost_records(capture: Capture) -> bool:
    """Return whether the probe found that some of the kernel's records were lost before it read them."""
    is_sent = capture.digests.get(LINES) in capture.bodies
    return is_sent and capture.section(LINES).files.get(STATE) == RECORDS_LOST


def _duration(text: str) -> timedelta | None:
    """Parse a number of microseconds. Return None if the text is not such a number."""
    return int(text) * MICROSECOND if re.fullmatch(r"[0-9]{1,16}", text) else None


def _last_uptime(runs: Iterable[Sequence[str]]) -> timedelta:
    """Return the uptime at which the last of the runs ends."""
    ends = [int(uptime) + int(span) for _, uptime, span, _, _ in runs if uptime != "-"]
    return max(ends, default=0) * MICROSECOND


def _parse_line(
    run: Sequence[str], booted_at: datetime, is_exact: bool, boot_id: str | None, limit: datetime
) -> Line:
    """Build a kernel log line with a date from its stored fields: time, uptime, span, error count and text.

    A line without a time of day is dated as `booted_at` plus its uptime. `is_exact` says whether `booted_at`
    is known, or only guessed. A line with a boot id is never dated after `limit`.
    """
    wall_text, uptime_text, span, errors, text = run
    uptime = None if uptime_text == "-" else int(uptime_text)
    has_time_of_day = wall_text != "-"
    if has_time_of_day:
        at = EPOCH + int(wall_text) * MICROSECOND
    else:
        uptime = uptime or 0
        at = booted_at + uptime * MICROSECOND
    if boot_id:
        # If the host's clock is ahead, an incident would be in the future, where no reboot could end it.
        at = min(at, limit)
    return Line(
        at, is_exact or has_time_of_day, uptime, int(span), boot_id, int(errors), one_line(text, MAX_TEXT)
    )
