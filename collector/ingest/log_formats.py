"""The ways in which programs put a time and a host before a line of the kernel's."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple

from dateutil import parser

from collector.errors import InputError
from collector.events.lines import EPOCH, MICROSECOND
from collector.ingest import times
from collector.probe.log_lines import is_wanted
from collector.text import one_line

BANNER = "Linux version "

_CLOCK = r"\d\d:\d\d:\d\d"
_ISO = rf"\d{{4}}-\d\d-\d\d[T ]{_CLOCK}"
_ZONE = r"(?:Z|[+-]\d\d:?\d\d)"
_SECONDS = r"\d{1,9}\.\d{6}"
_STAMP = re.compile(
    rf"""
    (?: (?P<label>[\w.-]+):\ +)??                               # clush, pdsh and talosctl
    (?: (?P<facility>[a-z0-9]+)\ *:\ *[a-z]+\ *:\ )?            # dmesg -x
    (?: <(?P<raw>\d{{1,3}})> )?                                 # dmesg -r
    (?: (?P<priority>\d{{1,3}}),\d+,(?P<micros>\d{{1,15}}),[^;]*;   # /dev/kmsg
      | \[\ *(?P<seconds>{_SECONDS})(?:\ <[\d. ]+>)?\]          # dmesg, journalctl -o short-monotonic
      | \[\ *\+(?P<step>{_SECONDS})\]                           # dmesg -H
      | \[(?P<ctime>\S+\ +\S+\ +\d+\ {_CLOCK}\ \d{{4}}|\w{{3}}\ ?\d\d?\ \d\d:\d\d)(?:\ <[\d. ]+>)?\]
                                                                # dmesg -T, -H
      | (?P<iso>{_ISO},\d+{_ZONE})                              # dmesg --time-format iso
      | \[(?P<talos>{_ISO}(?:\.\d+)?{_ZONE})\]:
      | \[(?P<fabric>\w{{3}}\ \d\d\ \d{{4}}\ {_CLOCK})\]\ \[\w+\]\ \[tid\ \d+\]  # Fabric Manager
      | (?P<syslog> (?:\w{{3}}\ )?{_ISO}(?:\.\d+)?(?:{_ZONE}|\ [A-Z]{{3,5}}(?=\ \S+\ kernel:))?
                  | [^\W\d]{{3,5}}\.?\ +\d\d?\ {_CLOCK}(?:\.\d+)? | \d{{10}}\.\d{{6}} )
      | kernel:                                                 # syslog's lines, pasted without their start
    )
    (?: (?:\ (?P<host>[^\s:]+))? (?:\ kern\.\w+)? \ (?P<tag>kernel): )?
    (?: \ *\[\ *(?P<inner>{_SECONDS})\] )?
    (?: \ ?\[\ *[TC]\d+\] )?                                    # the calling thread
    """,
    re.VERBOSE,
)
_NEXT_BOOT = re.compile(r"-- (Reboot|Boot \w+) --")
_PAST_MINUTE = re.compile(r"(?<=\d\d:\d\d:)(\d\d)(?:[.,](\d+))?")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


class LogLine(NamedTuple):
    host: str | None
    #: The time of day as it is written, for `wall_time`, and how many microseconds later the line is.
    clock: str | None
    later: int
    #: Microseconds since the boot.
    uptime: int | None
    text: str
    begins_boot: bool = False


def has_stamp(line: str) -> bool:
    return bool(_STAMP.match(_plain(line)))


def _plain(line: str) -> str:
    """A terminal adds colours, and a ticket's page makes blanks unbreakable."""
    return _COLOUR.sub("", line).replace("\xa0", " ").strip()


def parse(lines: Iterable[str]) -> Iterator[LogLine]:
    """The kernel's lines. One without a stamp has that of the line before it."""
    last, is_kernels, begins_boot = LogLine(None, None, 0, None, ""), True, False
    for raw in lines:
        line = _plain(raw)
        stamp = _STAMP.match(line)
        text = line[stamp.end() if stamp else 0 :].lstrip().replace("#012", " ").replace("\\x0a", " ")
        if stamp:
            priority = int(stamp["priority"] or stamp["raw"] or 0)
            is_syslogs = stamp["syslog"] and not stamp["tag"] and not is_wanted(text)
            is_kernels = priority < 8 and stamp["facility"] in (None, "kern") and not is_syslogs
            clock = stamp["ctime"] or stamp["iso"] or stamp["talos"] or stamp["fabric"] or stamp["syslog"]
            later = last.later + _micros(stamp["step"]) if stamp["step"] else 0
            seconds = stamp["seconds"] or stamp["inner"]
            uptime = _micros(seconds) if seconds else int(stamp["micros"]) if stamp["micros"] else None
            last = LogLine(
                stamp["host"] or stamp["label"], last.clock if stamp["step"] else clock, later, uptime, ""
            )
        elif _NEXT_BOOT.match(line):
            begins_boot = is_kernels = True
        if is_kernels and (stamp or is_wanted(text) or text.startswith(BANNER)):
            yield LogLine(*last[:4], text, begins_boot or text.startswith(BANNER))
            begins_boot = False


def _micros(seconds: str) -> int:
    return int(seconds.replace(".", ""))


def wall_time(line: LogLine, now: datetime, zone: tzinfo | None) -> int | None:
    """Microseconds since 1970. `zone` is local if None. A time with no year is the last by `now`."""
    if line.clock is None:
        return None
    # Parsing is slow, so it is done once for all the lines of a minute.
    if found := _PAST_MINUTE.search(line.clock):
        minute = line.clock[: found.start()] + "00" + line.clock[found.end() :]
        return _wall_time(minute, now, zone) + int(found[1] + (found[2] or "")[:6].ljust(6, "0")) + line.later
    return _wall_time(line.clock, now, zone) + line.later


@lru_cache(1024)
def _wall_time(clock: str, now: datetime, zone: tzinfo | None) -> int:
    if re.fullmatch(r"[\d.]+", clock):
        return _micros(clock)
    zones = {name: int(hours * 3600) for name, hours in times.ZONES.items()}
    spaced = re.sub(r"^([A-Za-z]{3})(\d)", r"\1 \2", clock)
    # Five years back always has a February 29.
    for year in range(now.year + 1, now.year - 5, -1):
        try:
            found = parser.parse(spaced, default=datetime(year, 1, 1, tzinfo=zone), tzinfos=zones).astimezone(
                UTC
            )
        except (ValueError, OverflowError):
            continue
        if re.search(r"\d{4}-|\s\d{4}\b", clock) or found <= now + timedelta(days=1):
            return max((found - EPOCH) // MICROSECOND, 0)
    raise InputError(f'cannot read the time "{one_line(clock, 60)}"; save the log with LC_ALL=C')
