"""Match kernel logs that users saved to files with what the probe read. Only probed lines have a boot id."""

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
    """Return whether a line comes from a saved log, and not from the probe or a BMC."""
    return line.boot_id is None and not line.text.startswith(entries.PREFIX)


def unseen(part: Sequence[Line], known: Sequence[Line], boots: Boots, coverage: Coverage) -> list[Line]:
    """Return the kernel log lines in `part`, one file of a log, that are not among the `known` ones.

    If a known message has been repeated since, only its new errors are returned. The probe's line and its
    copy from a saved log are both stored, so that their order of arrival does not matter. `reconciled` counts
    them once.
    """
    probed = [line for line in known if line.boot_id]
    with_id = [line for line in part if line.boot_id]
    without_id = [line for line in part if not line.boot_id]
    matches = copies.match(with_id, probed, boots, coverage)
    if without_id:
        known_without_id = _placed_in_boots(
            [line for line in known if not line.boot_id], probed, boots, coverage
        )
        new_without_id = _placed_in_boots(without_id, probed, boots, coverage)
        matches += copies.match(new_without_id, known_without_id, boots, coverage)
    pairs = zip([*with_id, *without_id], matches, strict=True)
    return [line._replace(errors=match.new_errors) for line, match in pairs if match.new_errors]


def reconciled(lines: Sequence[Line], boots: Boots, coverage: Coverage) -> list[Line]:
    """Combine a host's kernel log lines from the probe and from saved files, so that each error counts once.

    Each saved line is assigned to its boot, and is left out if the probe has read the same line.
    """
    result = [line for line in lines if not is_saved(line)]
    saved = _placed_in_boots(list(filter(is_saved, lines)), result, boots, coverage)
    for line, match in zip(saved, copies.match(saved, result, boots, coverage), strict=True):
        for index in match.copies:  # An error is news only with the first observation that showed it.
            first_id = min(line.observation_id, result[index].observation_id)
            result[index] = result[index]._replace(observation_id=first_id)
        if match.new_errors:
            result.append(line._replace(errors=match.new_errors))
    return result


def _placed_in_boots(
    lines: Sequence[Line], probed: Sequence[Line], boots: Boots, coverage: Coverage
) -> list[Line]:
    """Work out the boot and the time of each line from a saved kernel log. Return them in the same order.

    If the probe has read one of a boot's lines too, all of them get that boot's id and times. Otherwise lines
    without a date are moved to the latest boot that they can be from.
    """
    placed = list(lines)
    by_uptime = _by_uptime(probed)
    for indexes in _by_boot(lines):
        boot_lines = [lines[index] for index in indexes]
        if twin := _find_twin(boot_lines, by_uptime):
            boot_lines = _moved(boot_lines, twin.booted_at)
            boot_lines = [line._replace(boot_id=twin.boot_id, is_dated=True) for line in boot_lines]
        elif not boot_lines[0].is_dated:
            boot_lines = _in_possible_boot(boot_lines, probed, boots, coverage)
        for index, line in zip(indexes, boot_lines, strict=True):
            placed[index] = line
    return placed


def _by_boot(lines: Sequence[Line]) -> list[list[int]]:
    """Group the lines of saved kernel logs by the log and the boot that they are from. Return their indexes.

    Lines without an uptime are left out.
    """
    timed = [index for index, line in enumerate(lines) if line.uptime]
    timed.sort(key=lambda index: (lines[index].observation_id, lines[index].is_dated, lines[index].booted_at))
    groups: list[list[int]] = []
    for index in timed:
        if groups and _are_from_one_boot(lines[groups[-1][-1]], lines[index]):
            groups[-1].append(index)
        else:
            groups.append([index])
    return groups


def _are_from_one_boot(a: Line, b: Line) -> bool:
    """Return whether two lines are from the same log and boot. `a` has the earlier `booted_at`."""
    if (a.observation_id, a.is_dated) != (b.observation_id, b.is_dated):
        return False
    if not a.is_dated:
        return a.booted_at == b.booted_at
    # If b's boot were another one, it could not have begun before a was logged.
    return b.booted_at < min(a.at, a.booted_at + drift_after(b.at - b.booted_at))


def _by_uptime(lines: Iterable[Line]) -> dict[int | None, list[Line]]:
    """Return the probed lines that have an uptime, grouped by that uptime."""
    by_uptime: dict[int | None, list[Line]] = defaultdict(list)
    for line in lines:
        if line.boot_id and line.uptime:
            by_uptime[line.uptime].append(line)
    return by_uptime


def _find_twin(boot_lines: Iterable[Line], probed: dict[int | None, list[Line]]) -> Line | None:
    """Return a probed line that is also among `boot_lines`, with exactly the same uptime.

    Such a twin shows which boot the saved lines are from.
    """
    twins = [
        other
        for line in boot_lines
        for other in probed.get(line.uptime, ())
        if shape(other.text) == shape(line.text) and copies.may_share_boot(line, other)
    ]
    return max(twins, key=lambda twin: twin.at, default=None)


def _moved(boot_lines: Iterable[Line], start: datetime) -> list[Line]:
    """Return the lines, dated as if their boot had begun at `start`."""
    return [line._replace(at=start + (line.uptime or 0) * MICROSECOND) for line in boot_lines]


def _last_time(boot_lines: Iterable[Line]) -> datetime:
    return max(line.last_at for line in boot_lines)


def _length(boot_lines: Sequence[Line]) -> timedelta:
    """Return the time from the start of the lines' boot to the last of the lines."""
    return _last_time(boot_lines) - boot_lines[0].booted_at


def _in_possible_boot(
    boot_lines: list[Line], probed: Sequence[Line], boots: Boots, coverage: Coverage
) -> list[Line]:
    """Date saved log lines that have only uptimes, by finding the latest boot that they can be from.

    A boot does not fit if it was too short, or if the probe read that part of its log and did not see the
    lines.
    """
    number = boots.number(None, _last_time(boot_lines))
    if number < 0:
        return boot_lines
    if not _is_longer_than_boot(boot_lines, boots.all[number]):
        last_probed_at = boots.all[number].started_at + coverage.last_uptime(number)
        if boot_lines[0].booted_at > last_probed_at:
            return boot_lines  # They may be from a boot that began after the last probe.
        if not _is_ruled_out(boot_lines, number, probed, boots, coverage):
            return boot_lines
    length = _length(boot_lines)
    for earlier in reversed(range(number)):
        start, end = boots.all[earlier].started_at, boots.all[earlier + 1].started_at
        is_long_enough = end - start > length - drift_after(length)
        if is_long_enough and not _is_ruled_out(boot_lines, earlier, probed, boots, coverage):
            return _moved(boot_lines, min(start, end - SHUTDOWN - length))
    # No known boot fits, so they are from before the first one.
    return _moved(boot_lines, boots.all[0].started_at - SHUTDOWN - length)


def _is_longer_than_boot(boot_lines: Sequence[Line], boot: Boot) -> bool:
    """Return whether saved log lines cannot be from this boot, because their uptimes are too high for it."""
    tolerance = drift_after(_length(boot_lines))
    if boot.is_from_log:
        tolerance += LOGGER_DELAY
    return boot_lines[0].booted_at < boot.started_at - tolerance


def _is_ruled_out(
    boot_lines: Sequence[Line], number: int, probed: Sequence[Line], boots: Boots, coverage: Coverage
) -> bool:
    """Return whether saved log lines cannot be from the boot with this number.

    That is so if the probe read that boot's log at the uptimes of some of the lines, and found none of them.
    """
    covered = [line for line in boot_lines if coverage.has_read(number, line)]
    probed_by_shape = defaultdict(list)
    for line in probed:
        if line.uptime is not None and boots.number(line.boot_id, line.at) == number:
            probed_by_shape[shape(line.text)].append(line)
    for line in covered:
        if any(_are_close_in_uptime(line, other) for other in probed_by_shape[shape(line.text)]):
            return False
    return bool(covered)


def _are_close_in_uptime(a: Line, b: Line) -> bool:
    """Return whether two series of a repeated log message are so close in uptime that they may overlap.

    Two logs of the same flood of errors need not start the series at the same line.
    """
    a_start, b_start = a.uptime or 0, b.uptime or 0
    distance = max(a_start - b_start - b.span, b_start - a_start - a.span)
    return distance * MICROSECOND < DRIFT


def fitted(log: Log, known: Sequence[Line], boots: Boots) -> Log:
    """Remove the false reboots from a newly ingested kernel log.

    A saved log can show a known boot with a wrong start time, as when it is in another time zone. `known` and
    `boots` are the lines and boots that were stored before.
    """
    log = _with_estimated_boots(log, Boots([*boots.all, *log.boots]))
    by_uptime = _by_uptime(known)
    log_boots = list(log.boots)
    for part in log.parts:
        if _is_one_saved_boot(part) and _find_twin(part, by_uptime):
            log_boots = _without_false_start(log_boots, part)
    return Log(log.parts, log_boots)


def _is_one_saved_boot(part: Sequence[Line]) -> bool:
    """Return whether these log lines all come from one boot in a saved log file, and all have uptimes.

    This is false for a merge of archives, which brings all of a host's lines at once. Their boots were
    already corrected when they first arrived.
    """
    return all(is_saved(line) and line.uptime is not None for line in part) and len(_by_boot(part)) == 1


def _with_estimated_boots(log: Log, boots: Boots) -> Log:
    """Decide whether the reboots that were guessed from a log without dates are new. Return the log.

    If a known boot was running when the last guessed boot began, they are taken to be one boot. The guesses
    are then dropped, and the earlier lines are shifted to match. Otherwise the guesses become real boots.
    """
    if not log.estimated_boots:
        return log
    *earlier, last = sorted(log.estimated_boots, key=lambda boot: boot.started_at)
    number = boots.number(None, last.started_at + SAME_START)
    if number < 0:
        return Log(log.parts, [*log.boots, *earlier, last])
    shift = last.started_at - boots.all[number].started_at
    parts = []
    for part in log.parts:
        if part[0].uptime and not part[0].is_dated and _last_time(part) < last.started_at:
            part = _moved(part, part[0].booted_at - shift)
        parts.append(part)
    return Log(parts, log.boots)


def _without_false_start(log_boots: list[Boot], part: Sequence[Line]) -> list[Boot]:
    """Return a saved log's boots, without the boot that the lines in `part` are from.

    The caller has found that the probe already knows that boot. If the log is in another time zone, it would
    otherwise count as a reboot.
    """
    if not part[0].is_dated:
        return log_boots
    first = part[0].booted_at - drift_after(part[0].at - part[0].booted_at)
    return [boot for boot in log_boots if not (boot.is_from_log and first <= boot.started_at <= part[0].at)]
