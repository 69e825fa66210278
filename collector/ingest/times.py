"""Read the times that programs print into their files."""

import contextlib
import re
from datetime import UTC, datetime, timedelta, timezone

from dateutil.parser import parserinfo

from collector.text import one_line

#: Hours ahead of UTC. The file has only a zone's short name, which some zones share.
ZONES = {
    name: hours
    for names, hours in [
        ("HST", -10), ("AKST", -9), ("PST AKDT", -8), ("MST PDT", -7), ("CST MDT", -6), ("EST CDT", -5),
        ("EDT", -4), ("UTC GMT WET", 0), ("CET BST WEST", 1), ("CEST EET SAST", 2), ("EEST MSK IDT", 3),
        ("IST", 5.5), ("HKT AWST", 8), ("JST KST", 9), ("AEST", 10), ("AEDT", 11), ("NZST", 12), ("NZDT", 13),
    ]
    for name in names.split()
}  # fmt: skip
AMBIGUOUS_ZONES = {"CST", "IST"}

#: These are the formats of `%c` and of date(1) in the C, en_US and en_GB locales, ISO's and timedatectl's.
FORMATS = (
    "%a %b %d %H:%M:%S %Y",
    "%a %b %d %I:%M:%S %p %Y",
    "%a %d %b %H:%M:%S %Y",
    "%a %d %b %Y %I:%M:%S %p",
    "%a %d %b %Y %H:%M:%S",
    "%Y-%m-%d %H:%M:%S",
    "%a %Y-%m-%d %H:%M:%S",
)
_ENGLISH = parserinfo()
_ZONE = re.compile(r"(?<!\S)(?![AP]M\b)([A-Z]{3,5}|[+-]\d\d(?:\d\d)?)(?!\S)")


def parse(clock: str) -> datetime | None:
    """Parse a time in English or in numbers, without giving it a zone. Return None if that fails."""
    for time_format in FORMATS:
        with contextlib.suppress(ValueError):
            time = datetime.strptime(" ".join(clock.split()), time_format)  # noqa: DTZ007
            if 1970 < time.year < 9999:
                return time
    return None


def is_english_month(word: str) -> bool:
    return _ENGLISH.month(word.rstrip(".")) is not None


def local(clock: str) -> datetime | None:
    """Parse a time that has no zone as local time on this machine, and return it in UTC."""
    time = parse(clock)
    return time and time.astimezone(UTC)


def split_zone(date: str) -> tuple[str, str | None]:
    """Return what date(1) printed without its zone, and that zone."""
    zone = _ZONE.search(date)
    return (date.replace(zone[0], ""), zone[0]) if zone else (date, None)


def offset_of(zone: str) -> timedelta | None:
    """Return how far a zone such as CET or +0530 is ahead of UTC, if that is known."""
    if figures := re.fullmatch(r"([+-])([01]\d)([0-5]\d)?", zone):
        offset = timedelta(hours=int(figures[2]), minutes=int(figures[3] or 0))
        return -offset if figures[1] == "-" else offset
    return timedelta(hours=ZONES[zone]) if zone in ZONES else None


def in_zone(clock: str, zone: str) -> tuple[datetime | None, str | None]:
    """Parse a time in the named zone. Return it in UTC, and a warning if the zone's offset is a guess."""
    known_offset = offset_of(zone)
    offset, warning = known_offset or timedelta(), None
    if known_offset is None or zone in AMBIGUOUS_ZONES:
        warning = (
            f'assumed that its time zone "{zone}" is UTC{offset / timedelta(hours=1):+g};'
            " if that is wrong, give the time with --at"
        )
    time = parse(clock)
    return time and time.replace(tzinfo=timezone(offset)).astimezone(UTC), warning


def unreadable(written: str) -> str:
    """Return the warning for a time that cannot be parsed."""
    return f'cannot read its time "{one_line(written, 100)}"; give one with --at'
