"""Turn a BMC's log entries into lines. The whole log is read each night, but each entry is stored once."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime

from collector.capture import LogEntry
from collector.events.lines import Line

#: The prefixes of these lines. EARLIER marks an entry that was already there when its log was first read.
PREFIX = "BMC"
NEW, EARLIER = f"{PREFIX}: ", f"{PREFIX}, earlier: "
#: This begins the line of an entry that is no fault. It withdraws the entry's NEW line, if it had one.
NO_FAULT = f"{PREFIX}, no fault: "


def unseen(
    logs: Mapping[str, Sequence[LogEntry]],
    known: Mapping[str, datetime],
    after: datetime | None,
    at: datetime,
) -> Iterator[Line]:
    """Yield a log line for each entry of a BMC's logs that is not stored yet.

    A marker line is yielded when a log is read for the first time, and a correction when a stored entry is no
    longer a fault. `known` maps the text of each stored line to its time. `at` is the time of this reading,
    and `after` is the time of the previous one.
    """
    seen = _by_key(known)
    # An entry can be in two logs. It is new if either of them was read before.
    for name in sorted(logs, key=lambda name: _first_read_marker(name) not in known):
        is_first_reading = _first_read_marker(name) not in known
        if is_first_reading:
            yield _line(at, _first_read_marker(name))
        for entry in logs[name]:
            keys = _keys(f"{entry.words} [{entry.created}]")
            stored_line = next((seen[key] for key in keys if key in seen), None)
            if stored_line is None:
                line = _first_line(entry, is_first_reading, after, at)
            elif stored_line.text.startswith(NEW) and not entry.is_fault:
                line = _line(stored_line.at, NO_FAULT + _entry_text(stored_line))
            else:
                continue
            seen.update(dict.fromkeys(_keys(_entry_text(line)), line))
            yield line


def without_withdrawn(lines: Iterable[Line]) -> list[Line]:
    """Return the log lines, without the BMC's faults that the BMC later reported as no fault."""
    lines = list(lines)
    withdrawn = {NEW + _entry_text(line) for line in lines if line.text.startswith(NO_FAULT)}
    return [line for line in lines if line.text not in withdrawn]


def _by_key(known: Mapping[str, datetime]) -> dict[tuple[str, object], Line]:
    """Index the stored lines of a BMC's log by the keys that identify their entries.

    `known` maps each line's text to its time. If an entry was stored as a fault and later as no fault, the
    later line is used.
    """
    lines = {}
    for text in sorted(known, key=lambda text: text.startswith(NO_FAULT)):
        line = _line(known[text], text)
        lines.update(dict.fromkeys(_keys(_entry_text(line)), line))
    return lines


def _first_line(entry: LogEntry, is_history: bool, after: datetime | None, at: datetime) -> Line:
    """Build the line to store for an entry of a BMC's log that is seen for the first time.

    `is_history` is true if that log has never been read before, so that the entry may be old. `at` is the
    time of this reading, and `after` is the time of the previous one.
    """
    text = f"{entry.words} [{entry.created}]"
    time = min(_parse_time(entry.created) or at, at)
    if is_history:
        return _line(time, EARLIER + text)
    if after and time < after:
        time = at  # A BMC's clock can be far off. A new entry must be from after the previous reading.
    return _line(time, (NEW if entry.is_fault else NO_FAULT) + text)


def _first_read_marker(log: str) -> str:
    """Return the text of the line that records that a log has been read before."""
    return f"{PREFIX} log first read: {log}"


def _entry_text(line: Line) -> str:
    """Return a line's text without its prefix."""
    return line.text.removeprefix(NEW).removeprefix(EARLIER).removeprefix(NO_FAULT)


def _keys(text: str) -> set[tuple[str, object]]:
    """Return the two keys that identify an entry: one by its instant, and one by its local time.

    When a BMC's time zone changes, an old entry keeps only one of the two.
    """
    words, _, created = text.removesuffix("]").rpartition(" [")
    return {(words, _parse_time(created) or created), (words, re.sub(r"(Z|[+-]\d\d:\d\d)$", "", created))}


def _line(at: datetime, text: str) -> Line:
    return Line(at, is_dated=True, uptime=None, span=0, boot_id=None, errors=1, text=text)


def _parse_time(text: str) -> datetime | None:
    """Parse an ISO time into UTC. Return None if it is invalid."""
    try:
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        return None
