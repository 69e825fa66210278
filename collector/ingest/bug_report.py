"""Read the log of nvidia-bug-report.sh, which has copies of files and the output of commands."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from datetime import UTC
from itertools import pairwise

from collector import capture
from collector.capture import Capture
from collector.errors import InputError
from collector.ingest import bundle, report_time
from collector.ingest.memory_root import MemoryRoot
from collector.ingest.reader import FileCapture, Input
from collector.probe.nvidia import GPUS
from collector.probe.run import take_capture
from collector.text import plain

KIND = "an nvidia-bug-report.log"
_START, _END = "Start of NVIDIA bug report log file", "End of NVIDIA bug report log file"
_SEPARATOR = "\n" + "_" * 44
#: A part starts at a separator, at the name of a file, or at the command line of a tool that inv reads.
_PART = re.compile(
    r"\n(?:_{44} *|\*\*\* (?P<file>/\S+)(?: *|(?P<missing> .*))"
    r"|(?:/[\w./-]+/)?(?P<command>(?:lspci|dmidecode|nvidia-smi)(?: .*)?))(?=\n)"
)
#: The copied files that inv reads. The others are users' files or logs. The report has too little of /sys/bus
#: to be useful.
_WANTED = re.compile(
    r"/(proc/(cmdline|cpuinfo|meminfo|version|driver/nvidia.*|sys/kernel/\w+)"
    r"|etc/os-release|sys/(kernel|devices/system)/.*)"
)
_MAX_PATH = 200
_LOGS = re.compile(r"\n(?:Scanning kernel log files|(?:/\S*/)?dmesg:? *(?=\n))")
_LOG_HEADING = re.compile(r"\n +(?:/\S+|(journalctl -b -?\d)): *(?=\n)")


def recognises(file: Input) -> bool:
    return bool(re.search(f"(?m)^{_START}", plain(file.start)))


def read(file: Input) -> list[FileCapture]:
    """Return one capture of the report's files, tools and logs. A report that is cut off gives a warning."""
    text = plain(file.long_text("a bug report"))
    header = plain(file.start)
    if text.count(f"\n{_START}") > 1:
        raise InputError("it has more than one bug report; give each a file of its own")
    is_cut_off = _END not in text
    # Turn the end mark into a separator, so that it closes the last part. Then drop any unfinished line.
    text = text.replace(_END, _SEPARATOR + "\n")
    text = text[: text.rfind("\n") + 1]
    files, outputs = _parts(text, is_cut_off)
    logs = list(_logs(text))
    if is_cut_off and not (files or outputs or logs):
        raise InputError("the bug report is cut off before any part that inv reads")

    tools = bundle.read_tools(outputs)
    date_line = re.search(r"(?m)^Date:(.*)", header)
    date = date_line[1].strip() if date_line else ""
    clock = _clock(text, date, tools.smi_time)
    readable_logs, left_out = _translate_months(logs, date, clock)
    file_capture = bundle.capture(
        _probe_files(files, header), "an NVIDIA bug report", tools, clock, readable_logs
    )

    warnings = list(file_capture.warnings)
    if left_out:
        warnings.append(f"left out the log lines whose dates are not in English ({left_out} in all)")
    if is_cut_off:
        warnings.append("the file is cut off, so inv treats the missing parts as unknown")
    return [file_capture._replace(warnings=warnings)]


def _translate_months(logs: list[str], date: str, clock: bundle.Clock) -> tuple[list[str], int]:
    """Return the logs with English names of months, and the number of lines that could not be translated."""
    local_time = clock.taken_at and clock.taken_at.astimezone(clock.zone)
    translations = [report_time.with_english_months(log, date, local_time) for log in logs]
    return [log for log, _ in translations], sum(count for _, count in translations)


def _probe_files(files: dict[str, str], header: str) -> Capture:
    """Run the probe on the copied files. The header's uname line supplies the hostname and the kernel."""
    if uname := re.search(r"(?m)^uname: \S+ (\S+) (\S+)", header):
        files = files | {"/proc/sys/kernel/hostname": uname[1], "/proc/sys/kernel/osrelease": uname[2]}
    members = ((tuple(path.split("/")[1:]), content.encode()) for path, content in files.items())
    return capture.from_document(take_capture(MemoryRoot([(("proc",), set()), *members])))


def _clock(text: str, date: str, smi_time: str) -> bundle.Clock:
    """Return the report's time and zone, using the times of the copied files if it has any."""
    stamp = report_time.newest_stamp(text)
    if stamp is None:
        return bundle.clock_of(date, date, smi_time)
    made_at = report_time.made_at(date, smi_time, stamp)
    return bundle.Clock(made_at.astimezone(UTC), made_at.tzinfo)


def _logs(text: str) -> Iterator[str]:
    """Yield the output of dmesg, and NVIDIA's lines from the system's logs and the journal's last boots."""
    end = 0
    while heading := _LOGS.search(text, end):
        end = text.find(_SEPARATOR, heading.end())
        if end < 0:  # The report is cut off within this log.
            end = len(text)
        first, *rest = _LOG_HEADING.split(text[heading.end() : end])
        yield first
        for journal, log in zip(rest[::2], rest[1::2], strict=True):
            yield f"-- Reboot --\n{log}" if journal else log


def _parts(text: str, is_cut_off: bool) -> tuple[dict[str, str], dict[str, str]]:
    """Split a bug report into the copied files that inv reads, by path, and the outputs, by command.

    The text after the last heading is left out, since nothing shows that it is complete.
    """
    files: dict[str, str] = {}
    outputs: dict[str, str] = {}
    headings = list(_PART.finditer(text))
    for heading, following in pairwise(headings):
        body = slice(heading.end() + 1, following.start() + 1)
        path = posixpath.normpath((heading["file"] or "")[:_MAX_PATH])
        command = (heading["command"] or "").strip()
        if _WANTED.fullmatch(path) and not heading["missing"]:
            files.setdefault(path, re.sub(r"\A\*\*\* ls: .*\n", "", text[body]).rstrip("\n") + "\n")
        elif bundle.is_read(command):
            outputs.setdefault(command, text[body])
    if is_cut_off and _ends_among_gpus(headings):
        files = {path: content for path, content in files.items() if not path.startswith(GPUS)}
    return files, outputs


def _ends_among_gpus(headings: Sequence[re.Match[str]]) -> bool:
    """Return whether a report ends within the driver's files for each GPU, so that GPUs may be missing."""
    titles = [heading["file"] or heading["command"] for heading in headings]
    last_title = next(filter(None, reversed(titles)), "")
    return posixpath.normpath(last_title[:_MAX_PATH]).startswith(GPUS)
