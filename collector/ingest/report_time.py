"""Work out when a bug report was made, whatever its host's language and time zone.

date(1) prints words in the host's language, and a zone name that several zones may share. But the `ls` line
above each copied file has an ISO time with the offset from UTC.
"""

import calendar
import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone

from collector.ingest import times

#: The kernel stamps a file of /proc or /sys when it is first looked at. Other files can have any time.
_STAMP = re.compile(
    r"(?m)^\*\*\* ls: .{0,100}? ((?:19[7-9]|2\d\d)\d-\d\d-\d\d \d\d:\d\d:\d\d)\.\d+ ([+-]\d{4}) (/proc|/sys)?"
)
_CLOCK = re.compile(r"(?<![\d.])([01]?\d|2[0-3])[:.時时시] ?([0-5]\d)[:.分분] ?([0-5]\d)(?!\d)")
#: The script prints its date first, and may look at a file this much later.
_RUNNING_TIME = timedelta(hours=1)
_SYSLOG_STAMP = re.compile(r"(?m)^(\S{1,12})( +\d\d? \d\d:\d\d:\d\d \S+ .*\n?)")


def newest_stamp(report: str) -> datetime | None:
    """Return the latest time of a copied file, with the host's offset."""
    stamps = []
    for clock, offset, kernel_folder in _STAMP.findall(report):
        try:
            stamps.append((bool(kernel_folder), datetime.fromisoformat(clock + offset)))
        except ValueError:
            continue
    return max(stamps)[1] if stamps else None


def made_at(date: str, smi_time: str, stamp: datetime) -> datetime:
    """Return when a bug report was made, in its host's time zone.

    `date` is the report's `Date:` line, which can be in any language. `smi_time` is the time that nvidia-smi
    printed. `stamp` is the time of the newest copied file, which gives the zone and is used if all else
    fails.
    """
    clock, zone_name = times.split_zone(date)
    offset = stamp.utcoffset() or timedelta()
    # The clocks may have been changed for the summer or the winter since the stamp.
    named_offset = times.offset_of(zone_name or "")
    if named_offset is not None and abs(named_offset - offset) <= timedelta(hours=1):
        offset = named_offset
    zone = timezone(offset)
    if in_english := times.parse(clock) or times.parse(smi_time):
        return in_english.replace(tzinfo=zone)
    return next(_times_matching_numbers(clock, stamp.astimezone(zone) - _RUNNING_TIME), stamp)


def _times_matching_numbers(date: str, earliest: datetime) -> Iterator[datetime]:
    """Yield the times, within a year after `earliest`, that match the numbers in a date of any language."""
    clock = _CLOCK.search(date)
    if not clock:
        return
    hour, minute, second = map(int, clock.groups())
    # The word for the afternoon cannot be read, so a clock that may have twelve hours gives two times.
    hours = [hour, (hour + 12) % 24] if 1 <= hour <= 12 else [hour]
    numbers = Counter(map(int, re.findall(r"\d{1,9}", date.replace(clock[0], " "))))
    for days in range(366):
        day = earliest + timedelta(days=days)
        if numbers in (Counter([day.year, day.day]), Counter([day.year, day.month, day.day])):
            candidates = (
                day.replace(hour=possible_hour, minute=minute, second=second) for possible_hour in hours
            )
            yield from (candidate for candidate in candidates if candidate >= earliest)


def with_english_months(log: str, date: str, local_time: datetime | None) -> tuple[str, int]:
    """Return a log whose months can be read, and the number of lines that had to be left out for that.

    A month can be read if it is in English or in figures, or is the one that the report's `Date:` names.
    """
    words_of_date = re.findall(r"[^\s\d.,]+", date.casefold())

    def english_name(month: str) -> str | None:
        """Return the English name of a month, or None if it cannot be worked out."""
        if times.is_english_month(month):
            return month
        if figures := re.fullmatch(r"(0?[1-9]|1[0-2])\D{1,2}", month):
            return calendar.month_abbr[int(figures[1])]
        if local_time and month.casefold().rstrip(".") in words_of_date:
            return calendar.month_abbr[local_time.month]
        return None

    left_out = 0

    def translated(line: re.Match[str]) -> str:
        """Return a syslog line with its month in English, or "" if the month cannot be translated."""
        nonlocal left_out
        if name := english_name(line[1]):
            return name + line[2]
        left_out += 1
        return ""

    return _SYSLOG_STAMP.sub(translated, log), left_out
