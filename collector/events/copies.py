"""Recognise the same kernel log line in several logs, so that each error counts once."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from itertools import accumulate, product
from typing import NamedTuple

from collector.events.boots import LOGGER_DELAY, MAX_ZONE_ERROR, Boots
from collector.events.coverage import Coverage
from collector.events.lines import DRIFT, EPOCH, MAX_DRIFT, MICROSECOND, REACH, ROUNDING, Line, drift_after
from collector.probe.log_lines import shape

#: A rough time of day may be off by this much, or by this share of the uptime, up to `MAX_DRIFT`.
ROUGH_DRIFT, ROUGH_DRIFT_RATE = timedelta(minutes=5), 0.002
#: Lines that are close in time are paired first, so that a line's neighbour does not take its copy.
_NEAREST_FIRST = (ROUNDING, DRIFT, timedelta(minutes=10), MAX_DRIFT)
#: If a clock is off by more than the time between a burst's lines, those must be paired in order.
_IN_ORDER = (MAX_DRIFT,)


class Match(NamedTuple):
    """The result of looking for one line, or one run of lines, among the known lines."""

    #: The number of the line's errors that no known line accounts for.
    new_errors: int
    #: The indexes of the known lines that account for its other errors.
    copies: list[int]


def match(lines: Sequence[Line], known: Sequence[Line], boots: Boots, coverage: Coverage) -> list[Match]:
    """Find which of the new kernel log `lines` are copies of `known` ones. Return one Match for each line.

    A line can stand for several errors, if its message was repeated. The Match says how many of its errors
    are new, and which known lines have the others. Each known error is used only once.
    """
    matches = [Match(line.errors, []) for line in lines]
    known_by_shape = _by_shape(known)
    for key, indexes in _by_shape(lines).items():
        if key not in known_by_shape:
            continue
        new_lines = {index: lines[index] for index in indexes}
        known_lines = {index: known[index] for index in known_by_shape[key]}
        pairing = _Pairing(new_lines, known_lines, boots, coverage, _NEAREST_FIRST)
        if pairing.new and pairing.spare:
            ordered_pairing = _Pairing(new_lines, known_lines, boots, coverage, _IN_ORDER)
            pairing = min(pairing, ordered_pairing, key=_Pairing.new_errors)
        for index in indexes:
            matches[index] = Match(pairing.new.get(index, 0), pairing.copies[index])
    return matches


def _by_shape(lines: Sequence[Line]) -> dict[str, list[int]]:
    """Group kernel log lines that differ only in unimportant numbers.

    Return each group's indexes, in order of time.
    """
    indexes = defaultdict(list)
    for index in sorted(range(len(lines)), key=lambda index: lines[index].at):
        indexes[shape(lines[index].text)].append(index)
    return indexes


#: A line's first and last time by one clock, or None if it does not have that clock.
_Span = tuple[timedelta, timedelta] | None


def _since_boot(line: Line) -> _Span:
    """Return a line's first and last time as uptimes, or None if it has no uptime."""
    if line.uptime is None or line.has_no_clock:
        return None
    return line.uptime * MICROSECOND, (line.uptime + line.span) * MICROSECOND


def _time_of_day(line: Line) -> _Span:
    """Return a line's first and last time since 1970, or None if its log had no time of day."""
    return (line.at - EPOCH, line.last_at - EPOCH) if line.is_dated or line.is_rough else None


def _best_guess(line: Line) -> _Span:
    """Return a line's first and last time since 1970, even if they are only guesses."""
    return line.at - EPOCH, line.last_at - EPOCH


def _clocks(line: Line) -> frozenset[Callable[[Line], _Span]]:
    """Return the clocks, out of `_since_boot` and `_time_of_day`, that give a time for this line."""
    return frozenset(clock for clock in (_since_boot, _time_of_day) if clock(line))


def _lack_common_clock(lines: Iterable[Line], known: Iterable[Line]) -> bool:
    """Return whether a line and a known line share no clock, as those of `dmesg` and `journalctl` do not."""
    pairs = product(set(map(_clocks, lines)), set(map(_clocks, known)))
    return any(line_clocks.isdisjoint(known_clocks) for line_clocks, known_clocks in pairs)


class _Pairing:
    """Pair lines of one shape with known ones, by the best clock that both have."""

    def __init__(
        self,
        lines: dict[int, Line],
        known: dict[int, Line],
        boots: Boots,
        coverage: Coverage,
        tolerances: Sequence[timedelta],
    ) -> None:
        """Match new kernel log `lines` with `known` lines of the same message, to find the copies.

        Lines are matched by uptime first, then by time of day with each of the `tolerances`, and last by
        estimated times. Afterwards `self.new` has the errors that are not copies.
        """
        self._lines, self._known, self._boots, self._coverage = lines, known, boots, coverage
        #: By index, the errors of the lines and of the known lines that are not paired yet.
        self.new = {index: line.errors for index, line in lines.items() if line.errors}
        self.spare = {index: line.errors for index, line in known.items() if line.errors}
        self.copies: dict[int, list[int]] = defaultdict(list)

        self._pair_by(_since_boot, timedelta(), may_share_boot)
        for tolerance in tolerances:
            self._pair_by(_time_of_day, tolerance, self._is_same_time)
        if _lack_common_clock([lines[index] for index in self.new], [known[index] for index in self.spare]):
            self._pair_by(_best_guess, REACH, self._is_same_without_clock)

    def new_errors(self) -> int:
        return sum(self.new.values())

    def _pair_by(
        self, clock: Callable[[Line], _Span], tolerance: timedelta, is_copy: Callable[[Line, Line], bool]
    ) -> None:
        """Match the remaining new log lines with known lines that were logged at about the same time.

        `clock` gives a line's first and last time, as by uptime or by time of day. Lines within `tolerance`
        of each other are matched if `is_copy` agrees.
        """
        spans = sorted((span, index) for index in self.spare if (span := clock(self._known[index])))
        latest_ends = list(accumulate((span[1] for span, _ in spans), max))

        def overlapping(first: timedelta, last: timedelta) -> Iterator[int]:
            """Yield the indexes of the known lines whose spans overlap the given one."""
            # Skipping the lines that are far away keeps a long log from taking quadratic time.
            for position in range(bisect_left(latest_ends, first), len(spans)):
                (start, end), index = spans[position]
                if start > last:
                    break
                if end >= first:
                    yield index

        for index in list(self.new):
            if span := clock(self._lines[index]):
                self._pair_line(index, overlapping(span[0] - tolerance, span[1] + tolerance), is_copy)

    def _pair_line(
        self, index: int, candidates: Iterable[int], is_copy: Callable[[Line, Line], bool]
    ) -> None:
        """Match one new log line with its copies among the known lines, until none of its errors is left.

        `index` is the new line's index, and `candidates` has the indexes of known lines. A line can stand for
        several errors, and each known error is used only once.
        """
        for candidate in candidates:
            if index not in self.new:
                break
            if candidate in self.spare and is_copy(self._lines[index], self._known[candidate]):
                errors = min(self.new[index], self.spare[candidate])
                _subtract_errors(self.new, index, errors)
                _subtract_errors(self.spare, candidate, errors)
                self.copies[index].append(candidate)

    def _is_same_time(self, a: Line, b: Line) -> bool:
        """Return whether two lines are close enough in time of day to be copies of one line."""
        if (_since_boot(a) and _since_boot(b)) or _are_from_different_boots(a, b):
            return False
        distance = _time_between(a, b)
        if self._may_be_stamped_late(a, b) or self._may_be_stamped_late(b, a):
            limit = LOGGER_DELAY
        elif a.is_rough or b.is_rough:
            limit = self._rough_drift(a, b)
        elif a.boot_id or b.boot_id:  # The probe works a line's time out from its uptime, which drifts.
            limit = drift_after((a.uptime or b.uptime or 0) * MICROSECOND)
        else:
            limit = ROUNDING
        return distance < limit and (distance < DRIFT or self._is_same_text_in_boot(a, b))

    def _may_be_stamped_late(self, line: Line, original: Line) -> bool:
        """Return whether `line` may be syslog's copy of the kernel's line `original`, with a later time.

        Syslog starts some time after the boot, and then stamps all earlier kernel lines with its own start
        time.
        """
        is_from_logger = line.is_dated and line.uptime is None and not line.boot_id
        is_from_ring = original.boot_id or original.is_rough
        if not (is_from_logger and is_from_ring):
            return False
        started_at = self._boots.started_at(original.boot_id, original.at)
        return started_at is not None and original.at <= line.at <= started_at + LOGGER_DELAY

    def _rough_drift(self, a: Line, b: Line) -> timedelta:
        """Return how far apart in time two copies of a log line may be, if one has an inexact time.

        `dmesg -T` prints such times. They drift more, the longer the host has been up.
        """
        earlier, later = sorted((a, b), key=lambda line: line.at)
        if self._coverage.was_read_before(earlier, later.at):
            return ROUGH_DRIFT
        uptime = (a.uptime or b.uptime or 0) * MICROSECOND
        if not uptime and (started_at := self._boots.started_at(later.boot_id, later.at)):
            uptime = later.at - started_at
        if not uptime and a.is_rough != b.is_rough:
            return MAX_DRIFT  # The host may have been up for months. Two rough logs would drift alike.
        return min(max(uptime * ROUGH_DRIFT_RATE, ROUGH_DRIFT), MAX_DRIFT)

    def _is_same_without_clock(self, a: Line, b: Line) -> bool:
        """Return whether two lines that share no clock are copies, judged by their text and boot."""
        return _clocks(a).isdisjoint(_clocks(b)) and self._is_same_text_in_boot(a, b)

    def _is_same_text_in_boot(self, a: Line, b: Line) -> bool:
        """Return whether two lines have the same text and are from the same boot."""
        is_same_text = a.text == b.text or bool(a.span or b.span)  # A run has only its first line's text.
        if not is_same_text or _time_between(a, b) >= REACH:
            return False
        return self._boots.number(a.boot_id, a.at) == self._boots.number(b.boot_id, b.at)


def _subtract_errors(errors: dict[int, int], index: int, amount: int) -> None:
    """Subtract from a line's unpaired errors, and remove its entry when none is left."""
    errors[index] -= amount
    if not errors[index]:
        del errors[index]


def _time_between(a: Line, b: Line) -> timedelta:
    """Return the time between two runs of lines. It is negative if they overlap."""
    return max(a.at - b.last_at, b.at - a.last_at)


def _are_from_different_boots(a: Line, b: Line) -> bool:
    return bool(a.boot_id and b.boot_id and a.boot_id != b.boot_id)


def may_share_boot(a: Line, b: Line) -> bool:
    """Return whether two lines that have the same uptime can be from one boot."""
    if a.boot_id and b.boot_id:
        return a.boot_id == b.boot_id
    if a.is_dated and b.is_dated:
        # Two boots that both lasted this long began at least this far apart.
        uptime = (a.uptime or 0) * MICROSECOND
        return _time_between(a, b) < max(MAX_DRIFT, min(uptime - MAX_DRIFT, MAX_ZONE_ERROR))
    if a.is_dated or b.is_dated:
        dated, undated = (a, b) if a.is_dated else (b, a)
        return dated.at - undated.at < REACH  # A log is not saved before its lines are written.
    return True
