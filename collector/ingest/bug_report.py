"""The log that nvidia-bug-report.sh writes: copies of files and the output of commands, one after another."""

import posixpath
import re
from collections.abc import Iterator

from collector import capture
from collector.errors import InputError
from collector.ingest import bundle
from collector.ingest.memory_root import MemoryRoot
from collector.ingest.reader import FileCapture, Input
from collector.probe.run import take_capture

KIND = "an nvidia-bug-report.log"
_START, _END = "Start of NVIDIA bug report log file", "End of NVIDIA bug report log file"
#: A part starts at a rule, at the name of a file, or at the command line of a tool that is read.
_PART = re.compile(
    r"\n(?:_{44} *|\*\*\* (?P<file>/\S+)(?: *|(?P<missing> .*))"
    r"|(?:/[\w./-]+/)?(?P<command>(?:lspci|dmidecode|nvidia-smi)(?: .*)?))(?=\n)"
)
#: The other files are users' own, or logs. Of /sys/bus, the report has too little to be of use.
_WANTED = re.compile(
    r"/(proc/(cmdline|cpuinfo|meminfo|version|driver/nvidia.*|sys/kernel/\w+)"
    r"|etc/os-release|sys/(kernel|devices/system)/.*)"
)
_MAX_PATH = 200
_LOGS = re.compile(r"\n(?:Scanning kernel log files|(?:/\S*/)?dmesg:? *(?=\n))")
_LOG_HEADING = re.compile(r"\n +(?:/\S+|(journalctl -b -?\d)): *(?=\n)")


def recognises(file: Input) -> bool:
    return bool(re.search(f"(?m)^{_START}", file.start))


def read(file: Input) -> list[FileCapture]:
    text = file.long_text("a bug report").replace("\r\n", "\n")
    if _END not in text:
        raise InputError(f'the bug report is cut off: it lacks its last line, "{_END}"')
    if text.count(f"\n{_START}") > 1:
        raise InputError("it has more than one bug report; give each a file of its own")
    files, outputs = _parts(text)
    if uname := re.search(r"(?m)^uname: \S+ (\S+) (\S+)", file.start):
        files |= {"/proc/sys/kernel/hostname": uname[1], "/proc/sys/kernel/osrelease": uname[2]}
    members = ((tuple(path.split("/")[1:]), content.encode()) for path, content in files.items())
    of_files = capture.from_document(take_capture(MemoryRoot([(("proc",), set()), *members])))
    date = re.search(r"(?m)^Date:(.*)", file.start)
    return [
        bundle.capture(
            of_files, "an NVIDIA bug report", outputs, date[1].strip() if date else "", _logs(text)
        )
    ]


def _logs(text: str) -> Iterator[str]:
    """The output of dmesg, and NVIDIA's lines from the system's logs and the journal's last boots."""
    end = 0
    while heading := _LOGS.search(text, end):
        end = text.find("\n" + "_" * 44, heading.end()) % (len(text) + 1)
        first, *rest = _LOG_HEADING.split(text[heading.end() : end])
        yield first
        for journal, log in zip(rest[::2], rest[1::2], strict=True):
            yield "-- Reboot --\n" * bool(journal) + log


def _parts(text: str) -> tuple[dict[str, str], dict[str, str]]:
    """The contents of the wanted files by path, and the output of the commands that are read."""
    files: dict[str, str] = {}
    outputs: dict[str, str] = {}
    heading = _PART.search(text)
    while heading:
        following = _PART.search(text, heading.end())
        body = slice(heading.end() + 1, following.start() + 1 if following else None)
        path, command = (
            posixpath.normpath((heading["file"] or "")[:_MAX_PATH]),
            (heading["command"] or "").strip(),
        )
        if _WANTED.fullmatch(path) and not heading["missing"]:
            files.setdefault(path, re.sub(r"\A\*\*\* ls: .*\n", "", text[body]).rstrip("\n") + "\n")
        elif bundle.is_read(command):
            outputs.setdefault(command, text[body])
        heading = following
    return files, outputs
