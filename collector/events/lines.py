"""Take the kernel's lines out of a capture, and date them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from collector.capture import Capture
from collector.events.boots import Boot
from collector.probe.kernel_log import BOOT_ID, LINES, RECORDS_LOST, STATE, UPTIME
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

# These digits are enough for ten years of uptime, and keep every time within what a datetime can hold.
_RUN = re.compile(r"(?am)^(\d{1,16}|-) (\d{1,15}|-) (\d{1,16}) (\d{1,15}) (.*)")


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
    """The capture without its log, which would make it new every night, and that log as of a time."""
    is_sent = capture.digests.get(LINES) in capture.bodies
    files = dict(capture.section(LINES).files) if is_sent else {}
    if is_sent:
        kept = {STATE: files[STATE]} if STATE in files else {}
        body = canonical(vars(replace(capture.section(LINES), files=kept)))
        digests, bodies = {**capture.digests, LINES: digest(body)}, {**capture.bodies, digest(body): body}
        capture = replace(capture, digests=digests, bodies=bodies)
    of_boot = capture.readings if is_probed else files
    own_id = one_line(of_boot.get(BOOT_ID, ""), 64) or None
    runs = {path: _RUN.findall(text) for path, text in files.items()}

    start, boots = None, []
    if seconds := re.match(r"\d{1,9}(\.\d+)?\b", of_boot.get(UPTIME, "")):
        ring = (run for path, own in runs.items() if path.startswith("kmsg/") for run in own)
        start = at - max(timedelta(seconds=float(seconds[0])), _end(ring))
    if start or (own_id and is_probed):
        boots.append(Boot(start or at, own_id, at if is_probed else None))
    parts, estimated_boots = [], []
    for path, own in runs.items():
        origin, _, name = path.partition("/")
        boot_id = name if re.fullmatch(r"\w{1,64}", name, re.ASCII) else None
        if origin == "boot" and (since_1970 := _duration(files[path])):
            # A saved log shows no boot after it was saved, or after that in which it was saved.
            if boot_id or EPOCH + since_1970 <= (start or at):
                boots.append(Boot(min(EPOCH + since_1970, at), boot_id))
        elif origin == ESTIMATED and (since_1970 := _duration(files[path])):
            estimated_boots.append(Boot(min(EPOCH + since_1970, at)))
        elif own:
            known_start = start if origin == "kmsg" else None
            zero = known_start or at - (_duration(files.get(f"age/{name}", "")) or _end(own))
            # Under a root with no boot id, the uptime may be that of any boot.
            part = [_line(run, zero, bool(known_start and own_id), boot_id, at) for run in own]
            if not boot_id and (since_1970 := _duration(files.get(f"boot/{name}", ""))):
                part = [_restamped(line, EPOCH + since_1970) for line in part]
            parts.append(list(map(_as_rough, part)) if origin == ROUGH else part)
    # Of a line's copies the first is kept, so those with the best time come first.
    parts.sort(key=lambda part: (part[0].is_dated, part[0].is_rough), reverse=True)
    return capture, Log(parts, boots, estimated_boots)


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
