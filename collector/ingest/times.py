"""Read the times that programs print into their files."""

import contextlib
import re
from datetime import UTC, datetime, timedelta, timezone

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
    *("%a %b %d %H:%M:%S %Y", "%a %b %d %I:%M:%S %p %Y", "%a %d %b %H:%M:%S %Y"),
    *("%a %d %b %Y %I:%M:%S %p", "%a %d %b %Y %H:%M:%S", "%Y-%m-%d %H:%M:%S", "%a %Y-%m-%d %H:%M:%S"),
)


def _parse(clock: str) -> datetime | None:
    for time_format in FORMATS:
        with contextlib.suppress(ValueError):
            found = datetime.strptime(" ".join(clock.split()), time_format)  # noqa: DTZ007
            if 1970 < found.year < 9999:
                return found
    return None


def local(clock: str) -> datetime | None:
    """Read a time that has no zone, as one in this machine's zone."""
    found = _parse(clock)
    return found and found.astimezone(UTC)


def in_zone(clock: str, zone: str) -> tuple[datetime | None, str | None]:
    """The time, and a warning if the zone's name had to be guessed at."""
    offset = re.fullmatch(r"([+-])([01]\d)([0-5]\d)?", zone)
    hours = int(f"{offset[1]}1") * (int(offset[2]) + int(offset[3] or 0) / 60) if offset else ZONES.get(zone)
    warning = None
    if hours is None or zone in AMBIGUOUS_ZONES:
        warning = f'took its time zone "{zone}" for UTC{hours or 0:+g}; --at gives another time'
    found = _parse(clock)
    return found and found.replace(tzinfo=timezone(timedelta(hours=hours or 0))).astimezone(UTC), warning


def unreadable(written: str) -> str:
    return f'cannot read its time "{one_line(written, 100)}"; give one with --at'
