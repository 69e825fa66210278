"""Make one capture of a bundle: what the probe finds in its files, and the output of its tools."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone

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
_ZONE = re.compile(r"(?<!\S)(?![AP]M\b)([A-Z]{3,5}|[+-]\d\d(?:\d\d)?)(?!\S)")


def is_read(command: str) -> bool:
    return any(pattern.fullmatch(command) for pattern in (LSPCI, NVIDIA_SMI, NVLINK_STATUS, DMIDECODE))


def capture(
    of_files: Capture, kind: str, outputs: Mapping[str, str], date: str, logs: Iterable[str]
) -> FileCapture:
    """`outputs` are by command line, and `date` is what date(1) printed."""

    def output_of(pattern: re.Pattern[str]) -> list[str]:
        return [text for command, text in outputs.items() if pattern.fullmatch(command)]

    is_whole = any((found := LSPCI.fullmatch(command)) and not found["filter"] for command in outputs)
    tools = {
        lspci.SECTION: lspci.keep("\n".join(output_of(LSPCI)), is_whole),
        dmidecode.SECTION: dmidecode.keep("".join(output_of(DMIDECODE))),
        nvlink_status.SECTION: nvlink_status.keep("".join(output_of(NVLINK_STATUS)[:1])),
    }
    sections = of_files.evidence() | {name: evidence for name, evidence in tools.items() if evidence.files}
    readings, smi_time = dict(of_files.readings), ""
    for output in output_of(NVIDIA_SMI)[:1]:
        try:
            sections[smi_lines.SECTION], smi_time = nvidia_smi.keep(output)
            readings |= smi_lines.readings(sections[smi_lines.SECTION])
        except InputError as error:  # On a sick host nvidia-smi often hangs, and the rest is still of use.
            sections[smi_lines.SECTION] = Evidence("error", str(error))
    taken_at, warning = _time(date, smi_time)
    # An uptime says when the host booted only if the bundle's own time is known.
    wanted = (BOOT_ID, UPTIME) if taken_at else (BOOT_ID,)
    of_log = dict(sections[LINES].files) | {path: of_files.readings.get(path, "") for path in wanted}
    local_date = outputs.get("date", "" if "date --utc" in outputs else date)
    zone = _zone(taken_at, local_date) if taken_at else None
    of_log |= saved_log.of_bundle(logs, taken_at or datetime.now(UTC), zone)
    sections[LINES] = Evidence("ok", files=of_log)
    taken = Capture.of_sections(sections | {BUNDLE.name: Evidence("ok", kind)}, taken_at)
    return FileCapture(replace(taken, readings=readings), bool(taken_at), warning)


def _zone(taken_at: datetime, local_date: str) -> timezone | None:
    """The host's zone, in which its logs are written: how far its clock was ahead of UTC."""
    clock = local_date.strip().partition("\n")[0].rpartition("time: ")[2]
    shown, _ = times.in_zone(_ZONE.sub("", clock), "UTC")
    quarters = round((shown - taken_at) / timedelta(minutes=15)) if shown else None
    return timezone(timedelta(minutes=15 * quarters)) if quarters is not None and abs(quarters) < 60 else None


def _time(date: str, smi_time: str) -> tuple[datetime | None, str | None]:
    """date(1) prints its zone, but in the user's language. nvidia-smi prints English, and no zone."""
    zone = _ZONE.search(date)
    for clock in (date.replace(zone[0], "") if zone else date, smi_time):
        taken_at, warning = times.in_zone(clock, zone[0]) if zone else (times.local(clock), None)
        if taken_at:
            return taken_at, warning
    return None, times.unreadable(date) if date else None
