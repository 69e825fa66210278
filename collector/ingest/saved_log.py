"""The kernel's log as people save it: dmesg in its usual forms, /dev/kmsg, syslog and the journal's text."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo

from collector import hostsets
from collector.capture import Capture, Evidence
from collector.errors import InputError
from collector.events.lines import EPOCH, MAX_DRIFT, MICROSECOND, ROUGH
from collector.ingest import log_formats
from collector.ingest.reader import FileCapture, Input
from collector.probe import log_lines
from collector.probe.kernel_log import LINES
from collector.sources.kernel_log import KERNEL_LOG

KIND = "a kernel log"
#: A file may span a year, so it gets more runs of one shape than a night does.
MAX_RUNS = 2048
#: The uptimes of one boot may step back by this much, since the CPUs' lines can cross.
MAX_STEP_BACK = 30_000_000
REBOOT_TIME = 60_000_000
_OTHER_KINDS = re.compile(r'NVSMI LOG|<nvidia_smi_log|"inv_capture"')
#: A file of such a name says nothing of its host.
_USUAL_NAME = re.compile(
    r"(?i)(-|dmesg|kmsg|kern|kernel|messages|syslog|journal|journalctl|fabricmanager)([._-]|$)"
)


def recognises(file: Input) -> bool:
    """Either a third of its first lines have a log's stamp, or it has bare lines of the kernel's."""
    lines = [line for line in map(str.strip, file.start.splitlines()) if line]
    is_stamped = 0 < len(lines) <= 3 * sum(map(log_formats.has_stamp, lines))
    is_bare = any(log_lines.is_wanted(line) or line.startswith(log_formats.BANNER) for line in lines)
    return (is_stamped or is_bare) and not _OTHER_KINDS.search(file.start)


def read(file: Input) -> list[FileCapture]:
    now = file.at or file.written_at or datetime.now(UTC)
    by_host = of_hosts(file.long_text("a log"), now)
    if not by_host:
        raise InputError("it has no line of the kernel's; save `dmesg` or `journalctl -k`")
    if None in by_host and not (file.label or file.host) and _USUAL_NAME.match(file.path.name):
        raise InputError("the log does not name its host; give it with --host")
    return [
        FileCapture(
            Capture.of_sections({KERNEL_LOG.name: Evidence("ok"), LINES: Evidence("ok", files=files)}),
            dated=False,
            label=host,
        )
        for host, files in by_host.items()
    ]


def of_bundle(logs: Iterable[str], now: datetime, zone: tzinfo | None) -> dict[str, str]:
    """The files of a capture's log section, for several logs of one host."""
    found = {}
    for number, log in enumerate(logs):
        # A bundle's logs overlap, and `dmesg -T` drifts from the others.
        origin = ROUGH if re.match(r"\[[A-Z]", log) else "file"
        for path, text in of_hosts(log, now, zone, one_host=True).get(None, {}).items():
            found[f"{path.replace('file', origin)}.{number}"] = text
    return found


@dataclass
class _Boot:
    """Times are in microseconds."""

    #: The time of day at which it began, if the log shows that.
    started: int | None
    last_uptime: int = 0
    tally: log_lines.Tally = field(default_factory=lambda: log_lines.Tally(MAX_RUNS))

    def is_later_than(self, uptime: int | None) -> bool:
        return uptime is not None and uptime < self.last_uptime - MAX_STEP_BACK


def of_hosts(
    text: str, now: datetime, zone: tzinfo | None = None, one_host: bool = False
) -> dict[str | None, dict[str, str]]:
    """The files of a log section for each host that the log names, or for None if it names none."""
    boots: dict[str | None, list[_Boot]] = defaultdict(list)
    host = None
    for line in log_formats.parse(found[0] for found in re.finditer(r"[^\r\n]+", text)):
        # A host may log as localhost until it has its name.
        if (
            line.host not in (None, host, "localhost")
            and not one_host
            and hostsets.NAME.fullmatch(line.host or "")
        ):
            if None in boots:
                boots[line.host] = boots.pop(None)
            host = line.host
        own = boots[host]
        is_wanted = log_lines.is_wanted(line.text)
        is_first = not own or line.begins_boot or own[-1].is_later_than(line.uptime)
        # Reading a time is slow. Of a log that was searched for NVIDIA's lines, each may be of another boot.
        wall = (
            log_formats.wall_time(line, now, zone)
            if is_first or is_wanted or line.text.startswith("NVRM")
            else None
        )
        started = (
            wall - (line.uptime or 0) if wall and (line.begins_boot or line.uptime is not None) else None
        )
        if is_first or (started and started > (own[-1].started or started) + MAX_DRIFT // MICROSECOND):
            own.append(_Boot(started))
        own[-1].last_uptime = max(own[-1].last_uptime, line.uptime or 0)
        if is_wanted:
            own[-1].tally.add(wall, line.uptime, line.text)
    return {host: dict(_files(own, now)) for host, own in boots.items()}


def _files(boots: Sequence[_Boot], now: datetime) -> Iterator[tuple[str, str]]:
    """Without times of day, the last line is from `now`, and each boot ends as the next begins."""
    age, texts = 0, [boot.tally.text() for boot in boots]
    for number, boot in reversed(list(enumerate(boots))):
        age += boot.last_uptime
        yield f"file/#{number}", texts[number]
        yield f"age/#{number}", str(age)
        if boot.tally.left_out:
            raise InputError(f"one boot has over {log_lines.MAX_SHAPES} kinds of line about hardware")
        if (
            number
            and boot.last_uptime
            and set(texts[number].splitlines()) & set(texts[number - 1].splitlines())
        ):
            age -= boots[number - 1].last_uptime  # The same boot's log was appended once more.
            continue
        # The first boot's start would be a guess that is too late, and would end incidents that stand.
        if boot.started or (number and boot.last_uptime):
            yield f"boot/#{number}", str(boot.started or (now - EPOCH) // MICROSECOND - age)
        age += REBOOT_TIME
