"""Times as people give them: a date, an ISO time, `7d`, `yesterday`, `last tuesday`, `scan:12`."""

import re
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from collector.clock import FIRST_FILE
from collector.errors import InputError
from db.queries import Connection, scans

TICK = timedelta(microseconds=1)
CLOCK_SKEW = timedelta(minutes=5)
UNITS = {
    word: f"{unit}s"
    for unit in ("second", "minute", "hour", "day", "week")
    for word in (unit[0], unit, f"{unit}s")
}
WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
DAY_NUMBERS = {word: number for number, name in enumerate(WEEKDAYS) for word in (name, name[:3])}


class When(NamedTuple):
    """A time as the two bounds of a span: `since` if the span starts there, `until` if it ends there."""

    since: datetime
    until: datetime


def parse(text: str, connection: Connection | None = None) -> When:
    """Parse a time that a user typed. With a connection, `scan:12` is a time too."""
    if connection is not None and (scan := re.fullmatch(r"scan:([0-9]{1,18})", text)):
        if (end := scans.end_of(connection, int(scan[1]))) is None:
            raise InputError(f"there is no scan:{int(scan[1])}; `inv scans` lists them")
        return When(end + TICK, end)  # "Since scan:12" excludes what scan 12 itself found.
    try:
        return When(*(instant.astimezone(UTC) for instant in _parse_time(text.strip())))
    except (ValueError, OverflowError) as error:
        others = ", yesterday or scan:12" if connection is not None else " or yesterday"
        examples = f"2026-06-30, 2026-06-30T02:00, 7d, 12h, tuesday{others}"
        raise InputError(f'bad time "{text}": write {examples}') from error


def until(text: str | None, connection: Connection) -> datetime | None:
    """Return the last instant that an `--at` includes. None stands for now."""
    return None if text is None else parse(text, connection).until


def at_most_now(instant: datetime | None) -> datetime:
    """Return the time that a report is about: `instant`, or now if that is None or in the future."""
    now = datetime.now(UTC)
    return min(instant or now, now)


def span(
    since: str | None, last: str | None, connection: Connection
) -> tuple[datetime | None, datetime | None]:
    """Return the bounds that `--since` and `--until` give. `last` is the text of `--until`."""
    start = None if since is None else parse(since, connection).since
    end = until(last, connection)
    if start and end and start > end + TICK:
        raise InputError(f"--since {since} is after --until {last}")
    return start, end


def parse_past(text: str) -> datetime:
    """Parse the time of an observation.

    A future time is an error, since it would hide every real observation until then.
    """
    span, now = parse(text), datetime.now(UTC)
    if span.since > now + CLOCK_SKEW:
        raise InputError(f'"{text}" is in the future')
    if span.until < FIRST_FILE:
        raise InputError(f'"{text}" is before {FIRST_FILE.year}')
    return min(span.until, now)


def parse_future(text: str) -> datetime:
    """Parse the end of a span that begins now. Here `7d` is in seven days, and `friday` is the next one."""
    now = datetime.now(UTC)
    word = " ".join(text.lower().split())
    duration = re.fullmatch(r"(?:in |\+)?([0-9]{1,5}) ?([a-z]+)", word)
    if duration and duration[2] in UNITS and not text.endswith("M"):
        if int(duration[1]) == 0:
            raise InputError(f'"{text}" is an empty span of time; write a later day, or a span such as 7d')
        return now + timedelta(**{UNITS[duration[2]]: int(duration[1])})
    today = now.astimezone().date()
    if word == "tomorrow":
        word = (today + timedelta(days=1)).isoformat()
    elif (weekday := DAY_NUMBERS.get(word.removeprefix("next "))) is not None:
        days_ahead = (weekday - today.weekday()) % 7 or 7  # On a Friday, "friday" is a week from now.
        word = (today + timedelta(days=days_ahead)).isoformat()
    else:
        word = text
    end = parse(word).until
    if end <= now:
        raise InputError(f'"{text}" has passed; write a later day, or a span such as 7d')
    return end


def _parse_time(text: str) -> tuple[datetime, datetime]:
    """Return the first and the last instant that a text stands for. They differ only for a whole day."""
    now = datetime.now(UTC)
    words = " ".join(text.lower().split())
    if words == "now":
        return now, now
    ago = re.fullmatch(r"(?:last )?(?:([0-9]+) ?|(?<=last ))([a-z]+)(?: ago)?", words)
    # Refuse "3M", since many people mean months by it, and it would be read as minutes.
    if ago and ago[2] in UNITS and not text.endswith("M"):
        instant = now - timedelta(**{UNITS[ago[2]]: int(ago[1] or 1)})
        return instant, instant
    day = _parse_day(words, today=now.astimezone().date())
    if day is None:
        instant = datetime.fromisoformat(text)
        return instant, instant
    return datetime.combine(day, time.min), datetime.combine(day, time.max)


def _parse_day(words: str, today: date) -> date | None:
    """Return the day that a text in lower case names, or None if it names no whole day."""
    if words == "today":
        return today
    if words == "yesterday":
        return today - timedelta(days=1)
    weekday = words.removeprefix("last ")
    if weekday in DAY_NUMBERS:
        days_ago = (today.weekday() - DAY_NUMBERS[weekday]) % 7
        # On a Tuesday, "tuesday" is today and "last tuesday" is a week ago.
        if days_ago == 0 and words.startswith("last "):
            days_ago = 7
        return today - timedelta(days=days_ago)
    if re.fullmatch(r"[0-9-]+", words):
        return date.fromisoformat(words)
    return None


def iso(instant: datetime) -> str:
    """Format a time for programs: in UTC, and exact, so that `--at` finds the same observation with it."""
    return instant.astimezone(UTC).isoformat().replace("+00:00", "Z")


def local(instant: datetime) -> str:
    """Format a time for people: in the local zone, to the minute."""
    return instant.astimezone().strftime("%Y-%m-%d %H:%M")


def local_day(instant: datetime) -> str:
    """Return the day of a time in the local zone, such as "2025-03-02"."""
    return instant.astimezone().strftime("%Y-%m-%d")
