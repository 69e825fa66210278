"""Fit saved logs to what the probe saw. The probe's lines name their boot, and a saved log's do not."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from collector.events import copies, entries
from collector.events.boots import LOGGER_DELAY, SAME_START, Boot, Boots
from collector.events.coverage import Coverage
from collector.events.lines import DRIFT, MICROSECOND, Line, Log, drift_after
from collector.probe.log_lines import shape

#: The least time between a boot's last line and the next boot.
SHUTDOWN = timedelta(seconds=10)


def is_saved(line: Line) -> bool:
    return line.boot_id is None and not line.text.startswith(entries.PREFIX)


def unseen(part: Sequence[Line], known: Sequence[Line], boots: Boots, coverage: Coverage) -> list[Line]:
    """Return the lines of a part that are to be stored. A run that has grown gives what it has gained.

    The probe's line and its copy from a saved log are both stored, so that their order of arrival does not
    matter. `reconciled` counts them once.
    """
    probed = [line for line in known if line.boot_id]
    with_id = [line for line in part if line.boot_id]
    without_id = [line for line in part if not line.boot_id]
    matches = copies.match(with_id, probed, boots, coverage)
    if without_id:
        known_without_id = _placed([line for line in known if not line.boot_id], probed, boots, coverage)
        matches += copies.match(
            _placed(without_id, probed, boots, coverage), known_without_id, boots, coverage
        )
    pairs = zip([*with_id, *without_id], matches, strict=True)
    return [line._replace(errors=match.new_errors) for line, match in pairs if match.new_errors]


def reconciled(lines: Sequence[Line], boots: Boots, coverage: Coverage) -> list[Line]:
    """Return a host's lines, with each saved one in its boot, or left out if the probe has read it too."""
    result = [line for line in lines if not is_saved(line)]
    saved = _placed(list(filter(is_saved, lines)), result, boots, coverage)
    for line, match in zip(saved, copies.match(saved, result, boots, coverage), strict=True):
        for index in match.copies:  # An error is news only with the first observation that showed it.
            first_id = min(line.observation_id, result[index].observation_id)
            result[index] = result[index]._replace(observation_id=first_id)
        if match.new_errors:
            result.append(line._replace(errors=match.new_errors))
    return result


def _placed(lines: Sequence[Line], probed: Sequence[Line], boots: Boots, coverage: Coverage) -> list[Line]:
    """Return saved lines in the same order, each with the best time and boot that can be found for it."""
    placed = list(lines)
    by_uptime = _by_uptime(probed)
    for indexes in _by_boot(lines):
        of_boot = [lines[index] for index in indexes]
        if twin := _twin(of_boot, by_uptime):
            of_boot = _moved(of_boot, twin.booted_at)
            of_boot = [line._replace(boot_id=twin.boot_id, is_dated=True) for line in of_boot]
        elif not of_boot[0].is_dated:
            of_boot = _in_possible_boot(of_boot, probed, boots, coverage)
        for index, line in zip(indexes, of_boot, strict=True):
            placed[index] = line
    return placed


def _by_boot(lines: Sequence[Line]) -> list[list[int]]:
    """Return the indexes of the lines that have an uptime, in a group for each boot of each log."""
    timed = [index for index, line in enumerate(lines) if line.uptime]
    timed.sort(key=lambda index: (lines[index].observation_id, lines[index].is_dated, lines[index].booted_at))
    groups: list[list[int]] = []
    for index in timed:
        if groups and _are_of_one_boot(lines[groups[-1][-1]], lines[index]):
            groups[-1].append(index)
        else:
            groups.append([index])
    return groups


def _are_of_one_boot(a: Line, b: Line) -> bool:
    if (a.observation_id, a.is_dated) != (b.observation_id, b.is_dated):
        return False
    if not a.is_dated:
        return a.booted_at == b.booted_at
    # Had b's boot begun before a was logged, the two boots would have overlapped.
    return b.booted_at < min(a.at, a.booted_at + drift_after(b.at - b.booted_at))


def _by_uptime(lines: Iterable[Line]) -> dict[int | None, list[Line]]:
    by_uptime: dict[int | None, list[Line]] = defaultdict(list)
    for line in lines:
        if line.boot_id and line.uptime:
            by_uptime[line.uptime].append(line)
    return by_uptime


def _twin(of_boot: Iterable[Line], probed: dict[int | None, list[Line]]) -> Line | None:
    """Return a line that the probe read and a log has too, to the microsecond. It names the log's boot."""
    twins = [
        other
        for line in of_boot
        for other in probed.get(line.uptime, ())
        if shape(other.text) == shape(line.text) and copies.may_share_boot(line, other)
    ]
    return max(twins, key=lambda twin: twin.at, default=None)


def _moved(of_boot: Iterable[Line], start: datetime) -> list[Line]:
    return [line._replace(at=start + (line.uptime or 0) * MICROSECOND) for line in of_boot]


def _end(of_boot: Iterable[Line]) -> datetime:
    return max(line.last_at for line in of_boot)


def _length(of_boot: Sequence[Line]) -> timedelta:
    return _end(of_boot) - of_boot[0].booted_at


def _in_possible_boot(
    of_boot: list[Line], probed: Sequence[Line], boots: Boots, coverage: Coverage
) -> list[Line]:
    """Return a log without times of day in the last boot that it can be from, known or not."""
    number = boots.number(None, _end(of_boot))
    if number < 0:
        return of_boot
    if not _outlasts(of_boot, boots.all[number]):
        # A log that is short enough may be from a boot that began after the last probe.
        last_probed_at = boots.all[number].started_at + coverage.last_uptime(number)
        if of_boot[0].booted_at > last_probed_at or not _is_ruled_out(
            of_boot, number, probed, boots, coverage
        ):
            return of_boot
    length = _length(of_boot)
    for earlier in reversed(range(number)):
        start, end = boots.all[earlier].started_at, boots.all[earlier + 1].started_at
        is_long_enough = end - start > length - drift_after(length)
        if is_long_enough and not _is_ruled_out(of_boot, earlier, probed, boots, coverage):
            return _moved(of_boot, min(start, end - SHUTDOWN - length))
    return _moved(of_boot, boots.all[0].started_at - SHUTDOWN - length)


def _outlasts(of_boot: Sequence[Line], boot: Boot) -> bool:
    """Return whether a log without times of day is longer than the boot in which it was handed in."""
    tolerance = drift_after(_length(of_boot))
    if boot.is_from_log:
        tolerance += LOGGER_DELAY
    return of_boot[0].booted_at < boot.started_at - tolerance


def _is_ruled_out(
    of_boot: Sequence[Line], number: int, probed: Sequence[Line], boots: Boots, coverage: Coverage
) -> bool:
    """Return whether the probe read a boot's log at the uptimes of some lines, and found none of them."""
    covered = [line for line in of_boot if coverage.has_read(number, line)]
    probed_by_shape = defaultdict(list)
    for line in probed:
        if line.uptime is not None and boots.number(line.boot_id, line.at) == number:
            probed_by_shape[shape(line.text)].append(line)
    for line in covered:
        if any(_are_close_in_uptime(line, other) for other in probed_by_shape[shape(line.text)]):
            return False
    return bool(covered)


def _are_close_in_uptime(a: Line, b: Line) -> bool:
    """Return whether two runs may share a line. Two logs of one storm need not begin their runs alike."""
    a_start, b_start = a.uptime or 0, b.uptime or 0
    gap = max(a_start - b_start - b.span, b_start - a_start - a.span)
    return gap * MICROSECOND < DRIFT


def fitted(log: Log, known: Sequence[Line], boots: Boots) -> Log:
    """Return a new log without the boots that it only seems to show. `boots` are those known before."""
    log = _with_estimated_boots(log, Boots([*boots.all, *log.boots]))
    by_uptime = _by_uptime(known)
    log_boots = list(log.boots)
    for part in log.parts:
        if _is_one_saved_boot(part) and _twin(part, by_uptime):
            log_boots = _without_false_start(log_boots, part)
    return Log(log.parts, log_boots)


def _is_one_saved_boot(part: Sequence[Line]) -> bool:
    """A merge brings all of a host's lines as one part, and those were fitted when they first arrived."""
    return all(is_saved(line) and line.uptime is not None for line in part) and len(_by_boot(part)) == 1


def _with_estimated_boots(log: Log, boots: Boots) -> Log:
    """Take the last boot of a log without times of day for a known one, so that a guess adds no reboot."""
    if not log.estimated_boots:
        return log
    *earlier, last = sorted(log.estimated_boots, key=lambda boot: boot.started_at)
    number = boots.number(None, last.started_at + SAME_START)
    if number < 0:
        return Log(log.parts, [*log.boots, *earlier, last])
    shift = last.started_at - boots.all[number].started_at
    parts = []
    for part in log.parts:
        if part[0].uptime and not part[0].is_dated and _end(part) < last.started_at:
            part = _moved(part, part[0].booted_at - shift)
        parts.append(part)
    return Log(parts, log.boots)


def _without_false_start(log_boots: list[Boot], part: Sequence[Line]) -> list[Boot]:
    """Drop the start that a log gives a boot that the probe knows. A wrong zone would make it a reboot."""
    if not part[0].is_dated:
        return log_boots
    first = part[0].booted_at - drift_after(part[0].at - part[0].booted_at)
    return [boot for boot in log_boots if not (boot.is_from_log and first <= boot.started_at <= part[0].at)]
