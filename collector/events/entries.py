"""Turn the entries of logs that are read whole each night, as a BMC's are, into lines, each once."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime

from collector import urls
from collector.events.lines import Line

#: How their lines begin. What a log had when it was first read is history.
PREFIX = "BMC"
NEW, EARLIER = f"{PREFIX}: ", f"{PREFIX}, earlier: "


def unseen(
    logs: Mapping[str, Sequence[tuple[str, str]]],
    known: Collection[str],
    after: datetime | None,
    at: datetime,
) -> Iterator[Line]:
    """`known` has the stored lines' texts. The logs are read `at` a time, and were last read at `after`."""
    seen = {key for line in known for key in _keys(line.removeprefix(NEW).removeprefix(EARLIER))}
    for name, entries in logs.items():
        mark = f"{PREFIX} log first read: {name}"
        is_first = mark not in known
        if is_first:
            yield _line(at, mark)
        for created, words in entries:
            text = f"{words} [{created}]"
            if seen.isdisjoint(keys := _keys(text)):
                seen.update(keys)
                line = (EARLIER if is_first else NEW) + text
                time = min(_time(created) or at, at)
                # A BMC's clock can be far off. A new entry is from since the last night, whatever it says.
                yield _line(at if after and time < after and not is_first else time, line)


def without_secrets(line: Line) -> Line:
    """Return a line that an older release stored, without the secrets in the URLs of a BMC's entry."""
    return line._replace(text=urls.without_secrets(line.text)) if line.text.startswith(PREFIX) else line


def _keys(text: str) -> set[tuple[str, object]]:
    """When a BMC's zone changes, an old entry keeps either its instant or the figures of its time."""
    words, _, created = text.removesuffix("]").rpartition(" [")
    return {(words, _time(created) or created), (words, re.sub(r"(Z|[+-]\d\d:\d\d)$", "", created))}


def _line(at: datetime, text: str) -> Line:
    return Line(at, is_dated=True, uptime=None, span=0, boot_id=None, errors=1, text=text)


def _time(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        return None
