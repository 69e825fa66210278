"""Take the kernel's lines out of a capture, and date them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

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
#: How far the clock that stamps the kernel's lines drifts from the time of day: as a rule, and at most.
DRIFT, MAX_DRIFT = timedelta(minutes=2), timedelta(hours=1)
#: A line whose time is a guess is looked for among those of this long before and after.
REACH = timedelta(days=30)
#: The lines under this path have times of day that may have drifted, as those of `dmesg -T` do.
ROUGH = "rough"
#: The start of a boot under this path is worked out from when its log was handed in.
ESTIMATED = "estimated"
#: The files of a log that say how much of it was read. They stay in the capture.
STATE_FILES = (STATE, READ_FROM)

# These digits are enough for ten years of uptime, and keep every time within what a datetime can hold.
RUN = re.compile(r"(?am)^(\d{1,16}|-) (\d{1,15}|-) (\d{1,16}) (\d{1,15}) (.*)")


class Line(NamedTuple):
    """One line of the kernel's, or a run of lines that differ only in numbers."""

    at: datetime
    #: False if the log had no time of day, or only a rough one, so that `at` is a guess.
    is_dated: bool
    #: These two are in microseconds: since the boot, if the log says so, and from the first line to the last.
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
        """When its boot began, if it has an uptime."""
        return self.at - (self.uptime or 0) * MICROSECOND

    @property
    def is_rough(self) -> bool:
        """Whether its only time is a time of day that may be off by `MAX_DRIFT`."""
        return not self.is_dated and self.uptime is None

    @property
    def has_no_clock(self) -> bool:
        """Whether its log had no time of either kind, as that of `dmesg -t` has. Its uptime is then 0."""
        return not self.is_dated and self.uptime == 0


def drift_after(uptime: timedelta) -> timedelta:
    """Return how far the kernel's clock may be off after this long: a poor one by 0.1%."""
    return min(max(uptime / 1000, DRIFT), MAX_DRIFT)


class Log(NamedTuple):
    #: No line is in one part twice, but it may be in two parts.
    parts: list[list[Line]]
    boots: list[Boot]
    #: The boots of a log that has no times of day.
    estimated_boots: Sequence[Boot] = ()

    def brought_by(self, ids: Mapping[int, int]) -> "Log":
        """Give the lines and boots other observations' ids. Those of a capture have 0 until it is stored."""
        parts = (
            [
                line._replace(observation_id=ids[line.observation_id])
                for line in part
                if line.observation_id in ids
            ]
            for part in self.parts
        )
        return Log(
            list(filter(None, parts)), _renumbered(self.boots, ids), _renumbered(self.estimated_boots, ids)
        )


def _renumbered(boots: Iterable[Boot], ids: Mapping[int, int]) -> list[Boot]:
    return [
        boot._replace(observation_id=ids[boot.observation_id]) for boot in boots if boot.observation_id in ids
    ]


def split(capture: Capture, at: datetime, is_probed: bool) -> tuple[Capture, Log]:
    """Return the capture without its log, which would make it new every night, and that log as of a time."""
    files: Mapping[str, str] = {}
    if capture.digests.get(LINES) in capture.bodies:
        files = capture.section(LINES).files
        capture = _with_only_state(capture)
    of_boot = capture.readings if is_probed else files
    running_id = one_line(of_boot.get(BOOT_ID, ""), 64) or None
    start = _start(of_boot.get(UPTIME, ""), files, at)

    boots = []
    if is_probed and (start or running_id):
        boots.append(Boot(start or at, running_id, at))
    elif start:
        boots.append(Boot(start, running_id))
    for boot in _boots_under("boot", files):
        # A saved log shows no boot after it was saved, or after that in which it was saved.
        if boot.boot_id or boot.started_at <= (start or at):
            boots.append(boot._replace(started_at=min(boot.started_at, at)))
    estimated_boots = [Boot(min(boot.started_at, at)) for boot in _boots_under(ESTIMATED, files)]

    parts = [part for path in files if (part := _part(path, files, at, start, running_id))]
    # Of a line's copies the first is kept, so those with the best time come first.
    parts.sort(key=lambda part: (part[0].is_dated, part[0].is_rough), reverse=True)
    return capture, Log(parts, boots, estimated_boots)


def _with_only_state(capture: Capture) -> Capture:
    section = capture.section(LINES)
    kept = {path: text for path, text in section.files.items() if path in STATE_FILES}
    body = canonical(vars(replace(section, files=kept)))
    key = digest(body)
    return replace(capture, digests={**capture.digests, LINES: key}, bodies={**capture.bodies, key: body})


def _start(uptime: str, files: Mapping[str, str], at: datetime) -> datetime | None:
    """Return when the running boot began, from the text of /proc/uptime. It is not after any of its lines."""
    seconds = re.match(r"\d{1,9}(\.\d+)?\b", uptime)
    if not seconds:
        return None
    ring = (run for path, text in files.items() if path.startswith("kmsg/") for run in RUN.findall(text))
    return at - max(timedelta(seconds=float(seconds[0])), _end(ring))


def _boot_id(name: str) -> str | None:
    """A saved log's boots have numbers such as #0 in place of ids."""
    return name if re.fullmatch(r"\w{1,64}", name, re.ASCII) else None


def _boots_under(folder: str, files: Mapping[str, str]) -> Iterator[Boot]:
    for path, text in files.items():
        origin, _, name = path.partition("/")
        if origin == folder and (since_1970 := _duration(text)):
            yield Boot(EPOCH + since_1970, _boot_id(name))


def _part(
    path: str, files: Mapping[str, str], at: datetime, start: datetime | None, running_id: str | None
) -> list[Line]:
    """Return the lines under a path. `start` and `running_id` are those of the running boot."""
    origin, _, name = path.partition("/")
    runs, boot_id = RUN.findall(files[path]), _boot_id(name)
    if origin == "kmsg" and start:
        # Under a root with no boot id, the uptime may be that of any boot.
        zero, is_exact = start, bool(running_id)
    else:
        zero, is_exact = at - (_duration(files.get(f"age/{name}", "")) or _end(runs)), False
    lines = [_line(run, zero, is_exact, boot_id, at) for run in runs]
    if not boot_id and (since_1970 := _duration(files.get(f"boot/{name}", ""))):
        lines = [_restamped(line, EPOCH + since_1970) for line in lines]
    return list(map(_as_rough, lines)) if origin == ROUGH else lines


def _restamped(line: Line, start: datetime) -> Line:
    """Date a line by its uptime if a logger wrote it late, as one that is restarted does with the ring."""
    if line.uptime is not None and line.booted_at - start > MAX_DRIFT:
        return line._replace(at=start + line.uptime * MICROSECOND)
    return line


def _as_rough(line: Line) -> Line:
    return line._replace(is_dated=False) if line.uptime is None else line


def has_lost_records(capture: Capture) -> bool:
    is_sent = capture.digests.get(LINES) in capture.bodies
    return is_sent and capture.section(LINES).files.get(STATE) == RECORDS_LOST


def _duration(text: str) -> timedelta | None:
    return int(text) * MICROSECOND if re.fullmatch(r"[0-9]{1,16}", text) else None


def _end(runs: Iterable[Sequence[str]]) -> timedelta:
    return max((int(run[1]) + int(run[2]) for run in runs if run[1] != "-"), default=0) * MICROSECOND


def _line(run: Sequence[str], zero: datetime, is_exact: bool, boot_id: str | None, limit: datetime) -> Line:
    wall, uptime = (None if each == "-" else int(each) for each in run[:2])
    if wall is None and uptime is None:
        uptime = 0
    at = zero + (uptime or 0) * MICROSECOND if wall is None else EPOCH + wall * MICROSECOND
    # A host whose clock is ahead must not give incidents that no later boot can end.
    at = min(at, limit) if boot_id else at
    return Line(
        at,
        is_exact or wall is not None,
        uptime,
        int(run[2]),
        boot_id,
        int(run[3]),
        one_line(run[4], MAX_TEXT),
    )
