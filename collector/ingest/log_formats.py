"""Parse the time and the host that dmesg, syslog and other programs put before a kernel line."""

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
from collector.text import one_line, plain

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
#: These messages stand for repeats of the line before. rsyslog writes the first, and older loggers the
#: second.
_REPEATED = re.compile(rf"message repeated (\d{{1,9}}) times: \[ ?(?:\[ *{_SECONDS}\] *)?(.*?) ?\]?")
_LAST_REPEATED = re.compile(r"(?:([^\s:]+) )?(?:\S+: )?last message repeated (\d{1,9}) times?")
_PAST_MINUTE = re.compile(r"(?<=\d\d:\d\d:)(\d\d)(?:[.,](\d+))?")


class LogLine(NamedTuple):
    """One line of a saved log, split into its stamp and its text."""

    host: str | None
    #: `clock` is the time of day as written, which `wall_time` parses. The line was logged `later`
    #: microseconds after it.
    clock: str | None
    later: int
    #: Microseconds since the boot.
    uptime: int | None
    text: str
    begins_boot: bool = False
    #: Whether its time of day was worked out from its uptime, as dmesg does it, and so may have drifted.
    is_rough: bool = False
    #: If not 0, it stands for this many copies of its host's last line. Its time is that of the last copy.
    repeats: int = 0


def has_stamp(line: str) -> bool:
    return bool(_STAMP.match(plain(line).strip()))


def parse(lines: Iterable[str]) -> Iterator[LogLine]:
    """Yield the kernel's lines. A line without a stamp gets the stamp of the line before it."""
    last, is_from_kernel, begins_boot = LogLine(None, None, 0, None, ""), True, False
    #: The text of each host's last line, or "" if that line was not from the kernel.
    last_texts: dict[str | None, str] = {}
    for raw in lines:
        line = plain(raw).strip()
        stamp = _STAMP.match(line)
        text = line[stamp.end() if stamp else 0 :].lstrip().replace("#012", " ").replace("\\x0a", " ")
        if stamp:
            last = _parse_stamp(stamp, last)
            is_from_kernel = _is_from_kernel(stamp, text)
            if repeated := _LAST_REPEATED.fullmatch(text):
                host = last.host or repeated[1]
                if last_texts.get(host):
                    yield last._replace(host=host, text=last_texts[host], repeats=int(repeated[2]))
                continue
            if is_from_kernel:
                last_texts[last.host] = text
            else:
                last_texts[_host_of_program(text)] = ""
        elif _NEXT_BOOT.match(line):
            begins_boot = is_from_kernel = True
        if not is_from_kernel:
            continue
        if repeated := _REPEATED.fullmatch(text):
            yield last._replace(text=repeated[2], repeats=int(repeated[1]))
        elif stamp or is_wanted(text) or text.startswith(BANNER):
            yield last._replace(text=text, begins_boot=begins_boot or text.startswith(BANNER))
            begins_boot = False


def _parse_stamp(stamp: re.Match[str], last: LogLine) -> LogLine:
    """Parse the prefix of a log line into its host, its time and its uptime. The result has no text yet.

    `last` is the previous line, because `dmesg -H` gives times relative to it.
    """
    host = stamp["host"] or stamp["label"]
    seconds = stamp["seconds"] or stamp["inner"] or stamp["micros"]
    uptime = _micros(seconds) if seconds else None
    if stamp["step"]:
        return LogLine(host, last.clock, last.later + _micros(stamp["step"]), uptime, "", is_rough=True)
    rough_clock = stamp["ctime"] or stamp["iso"] or stamp["talos"]
    clock = rough_clock or stamp["fabric"] or stamp["syslog"]
    return LogLine(host, clock, 0, uptime, "", is_rough=bool(rough_clock))


def _is_from_kernel(stamp: re.Match[str], text: str) -> bool:
    """Return whether a stamped line is from the kernel, and not from a program."""
    priority = int(stamp["priority"] or stamp["raw"] or 0)
    is_from_program = stamp["syslog"] and not stamp["tag"] and not is_wanted(text)
    has_kernel_priority = priority < 8  # A priority is 8 * facility + level, and the kernel's facility is 0.
    return has_kernel_priority and stamp["facility"] in (None, "kern") and not is_from_program


def _host_of_program(text: str) -> str | None:
    """Return the host of what follows syslog's time: "n1 sshd[7]: hello" is from n1."""
    word = text.partition(" ")[0]
    return None if word.endswith(":") else word


def _micros(seconds: str) -> int:
    """Convert seconds with exactly six decimals, or a whole number of microseconds, to microseconds."""
    return int(seconds.replace(".", ""))


def wall_time(line: LogLine, now: datetime, zone: tzinfo | None) -> int | None:
    """Return a line's time in microseconds since 1970, or None if it has no time of day.

    If `zone` is None, the local zone applies. A time without a year is the latest such time up to `now`.
    """
    if line.clock is None:
        return None
    # Parsing is slow, so it is done once for all the lines of a minute.
    if seconds := _PAST_MINUTE.search(line.clock):
        minute = line.clock[: seconds.start()] + "00" + line.clock[seconds.end() :]
        fraction = (seconds[2] or "")[:6].ljust(6, "0")
        return _parse_clock(minute, now, zone) + int(seconds[1] + fraction) + line.later
    return _parse_clock(line.clock, now, zone) + line.later


@lru_cache(1024)
def _parse_clock(clock: str, now: datetime, zone: tzinfo | None) -> int:
    """Parse a time of day into microseconds since 1970. Raise InputError if it cannot be read."""
    if re.fullmatch(r"[\d.]+", clock):
        return _micros(clock)
    zones = {name: int(hours * 3600) for name, hours in times.ZONES.items()}
    spaced = re.sub(r"^([A-Za-z]{3})(\d)", r"\1 \2", clock)
    # Try the latest year first. Go back five years, so that February 29 finds a leap year.
    for year in range(now.year + 1, now.year - 5, -1):
        try:
            time = parser.parse(spaced, default=datetime(year, 1, 1, tzinfo=zone), tzinfos=zones)
            time = time.astimezone(UTC)
        except (ValueError, OverflowError):
            continue
        has_year = re.search(r"\d{4}-|\s\d{4}\b", clock)
        if has_year or time <= now + timedelta(days=1):
            return max((time - EPOCH) // MICROSECOND, 0)
    raise InputError(f'cannot read the time "{one_line(clock, 60)}"; save the log with LC_ALL=C')
