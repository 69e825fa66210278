"""Take the kernel's lines out of a capture, date them, and tell those that are new from those seen before."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from typing import NamedTuple

from collector.capture import Capture
from collector.events.boots import Boot, Boots
from collector.probe.kernel_log import BOOT_ID, LINES, RECORDS_LOST, STATE, UPTIME
from collector.probe.log_lines import MAX_TEXT, shape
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
#: The lines under this path have times of day that are only guesses, as those of `dmesg -T` are.
ROUGH = "rough"

# These digits are enough for ten years of uptime, and keep every time within what a datetime can hold.
_RUN = re.compile(r"(?am)^(\d{1,16}|-) (\d{1,15}|-) (\d{1,16}) (\d{1,15}) (.*)")


class Line(NamedTuple):
    """One line of the kernel's, or a run of lines that differ only in numbers."""

    at: datetime
    #: False if the log had no time of day, so that `at` is a guess.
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


class Log(NamedTuple):
    #: No line is in one part twice, but it may be in two parts.
    parts: list[list[Line]]
    boots: list[Boot]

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
        boots = [
            each._replace(observation_id=ids[each.observation_id])
            for each in self.boots
            if each.observation_id in ids
        ]
        return Log(list(filter(None, parts)), boots)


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
    parts = []
    for path, own in runs.items():
        origin, _, name = path.partition("/")
        boot_id = name if re.fullmatch(r"\w{1,64}", name, re.ASCII) else None
        if origin == "boot" and (since_1970 := _duration(files[path])):
            boots.append(Boot(min(EPOCH + since_1970, at), boot_id))
        elif own:
            known_start = start if origin == "kmsg" else None
            zero = known_start or at - (_duration(files.get(f"age/{name}", "")) or _end(own))
            # Under a root with no boot id, the uptime may be that of any boot.
            part = [_line(run, zero, bool(known_start and own_id), boot_id, at) for run in own]
            parts.append([line._replace(is_dated=False) for line in part] if origin == ROUGH else part)
    # Of a line's copies the first is kept, so those with the best time come first.
    parts.sort(key=lambda part: (not part[0].is_dated, not part[0].is_dated and part[0].uptime is not None))
    return capture, Log(parts, boots)


def has_lost_records(capture: Capture) -> bool:
    is_sent = capture.digests.get(LINES) in capture.bodies
    return is_sent and capture.section(LINES).files.get(STATE) == RECORDS_LOST


def _duration(text: str) -> timedelta | None:
    return int(text) * MICROSECOND if re.fullmatch(r"[0-9]{1,16}", text) else None


def _end(runs: Iterable[Sequence[str]]) -> timedelta:
    return max((int(run[1]) + int(run[2]) for run in runs if run[1] != "-"), default=0) * MICROSECOND


def _line(run: Sequence[str], zero: datetime, is_exact: bool, boot_id: str | None, limit: datetime) -> Line:
    wall, uptime = (None if each == "-" else int(each) for each in run[:2])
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


def unseen(part: Sequence[Line], known: Iterable[Line], boots: Boots) -> list[Line]:
    """The lines of a part that are not known. A run that has grown gives what it has gained."""
    if all(line.is_dated and not line.boot_id for line in part):
        # A long log has a part for each boot, and the other boots' lines cannot be in this one.
        start, end = min(e.at for e in part) - MAX_DRIFT, max(e.last_at for e in part) + MAX_DRIFT
        known = (e for e in known if start <= e.at <= end or e.span or not e.is_dated)
    by_shape = defaultdict(list)
    for line in known:
        by_shape[shape(line.text)].append(line)
    alike = {key: _Known(lines) for key, lines in by_shape.items()}
    found = (alike[key].rest_of(line, boots) if (key := shape(line.text)) in alike else line for line in part)
    return [line for line in found if line.errors]


class _Known:
    """Known lines of one shape. Each can stand for only as many new lines as it counts."""

    def __init__(self, lines: Sequence[Line]) -> None:
        self._lines = sorted(lines, key=lambda line: line.at)
        self._left = [line.errors for line in self._lines]
        self._ends = list(accumulate((line.last_at for line in self._lines), max))
        self._are_dated = all(line.is_dated for line in lines)

    def rest_of(self, line: Line, boots: Boots) -> Line:
        # Skipping the lines that are far away in time keeps a long log from taking quadratic time.
        by_time = self._are_dated and line.is_dated and not line.boot_id
        errors = line.errors
        for place in range(bisect_left(self._ends, line.at - MAX_DRIFT) if by_time else 0, len(self._lines)):
            if not errors or (by_time and self._lines[place].at > line.last_at + MAX_DRIFT):
                break
            if self._left[place] and _coincide(self._lines[place], line, boots):
                taken = min(errors, self._left[place])
                errors, self._left[place] = errors - taken, self._left[place] - taken
        return line._replace(errors=errors)


def _coincide(a: Line, b: Line, boots: Boots) -> bool:
    """Whether two lines of one shape were logged at one time, by the best clock that both have."""
    if a.boot_id and b.boot_id and a.boot_id != b.boot_id:
        return False
    gap = max(a.at - b.last_at, b.at - a.last_at)
    if a.uptime is not None and b.uptime is not None:
        may_be_one_boot = (a.boot_id and b.boot_id) or not (a.is_dated and b.is_dated) or gap < MAX_DRIFT
        return bool(may_be_one_boot) and a.uptime <= b.uptime + b.span and b.uptime <= a.uptime + a.span
    if a.is_dated and b.is_dated:
        return gap < (DRIFT if a.boot_id or b.boot_id else ROUNDING)
    is_one_text = a.text == b.text or bool(a.span or b.span)
    return is_one_text and gap < REACH and boots.number(a.boot_id, a.at) == boots.number(b.boot_id, b.at)
