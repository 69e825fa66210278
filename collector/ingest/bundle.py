"""Make one capture of a bundle, such as an sos report, from its files and the output of its tools."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple

from collector.capture import Capture, Evidence
from collector.errors import InputError
from collector.ingest import nvidia_smi, saved_log, times
from collector.ingest.reader import FileCapture
from collector.probe.kernel_log import BOOT_ID, LINES, UPTIME
from collector.sources.bundle import BUNDLE
from collector.sources.tools import dmidecode, lspci, nvlink_status
from collector.sources.tools import nvidia_smi as smi_lines

#: These match the command lines whose output is read, without the program's folder.
LSPCI = re.compile(r"lspci( -[nvxDkq]+| (?P<filter>-[ds] \S+))*")
NVIDIA_SMI = re.compile(r"nvidia-smi (-q|--query|-a)( -x| --xml-format)?")
NVLINK_STATUS = re.compile(r"nvidia-smi nvlink (-s|--status)")
DMIDECODE = re.compile(r"dmidecode")


class Clock(NamedTuple):
    """When a bundle was made. `warning` says why that is a guess, or unknown."""

    taken_at: datetime | None
    #: The host's zone, in which its logs are written.
    zone: tzinfo | None
    warning: str | None = None


class Tools(NamedTuple):
    """The evidence that is kept from the output of a bundle's tools."""

    sections: dict[str, Evidence]
    readings: Mapping[str, str]
    #: The time that nvidia-smi printed, if any.
    smi_time: str


def is_read(command: str) -> bool:
    """Return whether inv reads the output of this command line."""
    return any(pattern.fullmatch(command) for pattern in (LSPCI, NVIDIA_SMI, NVLINK_STATUS, DMIDECODE))


def read_tools(outputs: Mapping[str, str]) -> Tools:
    """Keep what inv needs from the saved output of lspci, dmidecode and nvidia-smi, as sections of a capture.

    `outputs` maps each command line to its output.
    """

    def output_of(pattern: re.Pattern[str]) -> list[str]:
        return [text for command, text in outputs.items() if pattern.fullmatch(command)]

    lists_all_devices = any(map(_is_unfiltered_lspci, outputs))
    tools = {
        lspci.SECTION: lspci.keep("\n".join(output_of(LSPCI)), lists_all_devices),
        dmidecode.SECTION: dmidecode.keep("".join(output_of(DMIDECODE))),
        nvlink_status.SECTION: nvlink_status.keep("".join(output_of(NVLINK_STATUS)[:1])),
    }
    sections = {name: evidence for name, evidence in tools.items() if evidence.files}
    smi_outputs = output_of(NVIDIA_SMI)
    if not smi_outputs:
        return Tools(sections, {}, "")
    try:
        evidence, smi_time = nvidia_smi.keep(smi_outputs[0])
    except InputError as error:  # On a faulty host nvidia-smi often hangs, and the rest is still useful.
        evidence, smi_time = Evidence("error", str(error), files=nvidia_smi.failure(smi_outputs[0])), ""
    return Tools(sections | {smi_lines.SECTION: evidence}, smi_lines.readings(evidence), smi_time)


def _is_unfiltered_lspci(command: str) -> bool:
    match = LSPCI.fullmatch(command)
    return match is not None and not match["filter"]


def capture(
    files_capture: Capture, kind: str, tools: Tools, clock: Clock, logs: Iterable[str]
) -> FileCapture:
    """Return one capture of a bundle's files, tools and logs."""
    sections = files_capture.evidence() | tools.sections
    # An uptime says when the host booted only if the bundle's own time is known.
    boot_paths = (BOOT_ID, UPTIME) if clock.taken_at else (BOOT_ID,)
    probed_log_files = dict(sections[LINES].files) | {
        path: files_capture.readings.get(path, "") for path in boot_paths
    }
    log_files, warnings = saved_log.bundle_log_files(logs, clock.taken_at or datetime.now(UTC), clock.zone)
    sections[LINES] = Evidence("ok", files=probed_log_files | log_files)
    combined = Capture.of_sections(sections | {BUNDLE.name: Evidence("ok", kind)}, clock.taken_at)
    combined = replace(combined, readings={**files_capture.readings, **tools.readings})
    return FileCapture(combined, bool(clock.taken_at), clock.warning, warnings=warnings)


def clock_of(date: str, local_date: str, smi_time: str) -> Clock:
    """Return a bundle's time and zone from date(1). `date` is in any zone, `local_date` in the host's."""
    taken_at, warning = _parse_time(date, smi_time)
    return Clock(taken_at, _host_zone(taken_at, local_date) if taken_at else None, warning)


def _host_zone(taken_at: datetime, local_date: str) -> timezone | None:
    """Work out the host's zone from how far its local time was ahead of UTC, to a quarter of an hour."""
    clock, _ = times.split_zone(local_date.strip().partition("\n")[0].rpartition("time: ")[2])
    local_time, _ = times.in_zone(clock, "UTC")
    if local_time is None:
        return None
    quarter_hour = timedelta(minutes=15)
    offset = round((local_time - taken_at) / quarter_hour) * quarter_hour
    return timezone(offset) if abs(offset) < timedelta(hours=15) else None


def _parse_time(date: str, smi_time: str) -> tuple[datetime | None, str | None]:
    """Return the bundle's time, and a warning if it is a guess or cannot be read.

    date(1) prints the zone, but uses the user's language. nvidia-smi prints English, but no zone. So take the
    zone from date(1), and the time from the first of the two that can be parsed.
    """
    date_clock, zone = times.split_zone(date)
    for clock in (date_clock, smi_time):
        taken_at, warning = times.in_zone(clock, zone) if zone else (times.local(clock), None)
        if taken_at:
            return taken_at, warning
    return None, times.unreadable(date) if date else None
