"""Read a filesystem root, as a folder or a tarball. The probe reads it as it would a live host."""

import io
import re
from collections.abc import Iterator

from collector import capture
from collector.errors import InputError
from collector.ingest import bundle, mockup, tarball
from collector.ingest.reader import FileCapture, Input
from collector.probe.pci import DEVICES
from collector.probe.root import Root
from collector.probe.run import NotARootError, take_capture
from collector.text import decode

KIND = "a root folder or tarball"
#: A root that lacks any of these folders is a partial copy. An sos report, for example, has no PCI devices.
IN_EVERY_ROOT = ("/etc", "/proc", DEVICES)
#: An sos report has the output of commands here, by plugin. It is a partial copy whatever else it has.
SOS_COMMANDS = "/sos_commands"
SOS_PLUGINS = ("pci", "hardware", "nvidia", "date", "general", "host")
#: The files that may have the kernel's log, by folder.
LOGS = {
    f"{SOS_COMMANDS}/kernel": r"dmesg(_-T)?",
    f"{SOS_COMMANDS}/logs": r"journalctl_--no-pager(?!.*(verbose|disk-usage|list-boots)).*",
    "/var/log": r"(messages|kern\.log|syslog)(\.1|\.tailed|-\d{8})?",
}


def recognises(file: Input) -> bool:
    return file.is_folder or tarball.is_tarball(file.head)


def read(file: Input) -> list[FileCapture]:
    """Return the capture of a whole root, of a partial copy such as an sos report, or of a Redfish mockup."""
    if file.is_folder:
        root = Root(str(file.path))
    else:
        root = tarball.as_root(file.stream if file.stream.seekable() else io.BytesIO(file.head))
    if mockup.base_of(root) is not None:
        return mockup.read_root(root, file)
    try:
        root_capture = capture.from_document(take_capture(root))
    except NotARootError as error:
        raise InputError(str(error)) from error
    missing = [folder for folder in IN_EVERY_ROOT if _lacks(root, folder)]
    if not missing and _lacks(root, SOS_COMMANDS):
        return [FileCapture(root_capture, dated=False)]
    return [_as_bundle(root, root_capture, missing)]


def _as_bundle(root: Root, root_capture: capture.Capture, missing: list[str]) -> FileCapture:
    """Return the capture of a partial copy, with its saved command output and logs added."""
    kind = "a partial copy of a root" + (f", without {', '.join(missing)}" if missing else "")
    outputs = {command: _text(root, path) for command, path in _sos_commands(root).items()}
    date = outputs.get("date --utc") or outputs.get("date") or _text(root, "/date")
    date = date.strip().partition("\n")[0].rpartition("time: ")[2]
    local_date = outputs.get("date", "" if "date --utc" in outputs else date)
    tools = bundle.read_tools(outputs)
    clock = bundle.clock_of(date, local_date, tools.smi_time)
    return bundle.capture(root_capture, kind, tools, clock, _logs(root))


def _logs(root: Root) -> Iterator[str]:
    """Yield the text of each file that may have the kernel's log."""
    for folder, pattern in LOGS.items():
        for name in filter(re.compile(pattern).fullmatch, _names(root, folder)):
            yield _text(root, f"{folder}/{name}")


def _sos_commands(root: Root) -> dict[str, str]:
    """Find the saved outputs of commands in an sos report. Return each path by its command line."""
    paths = {}
    for folder in (f"{SOS_COMMANDS}/{plugin}" for plugin in SOS_PLUGINS):
        for name in _names(root, folder):
            if bundle.is_read(command := name.replace("_", " ")) or command in ("date", "date --utc"):
                paths[command] = f"{folder}/{name}"
    return paths


def _names(root: Root, folder: str) -> list[str]:
    """Return the names in a folder, or an empty list if it cannot be read."""
    try:
        return root.listdir(folder)
    except OSError:
        return []


def _text(root: Root, path: str) -> str:
    """Return a file's text, or "" if it cannot be read."""
    try:
        return decode(root.read(path), errors="replace").replace("\r\n", "\n")
    except OSError:
        return ""


def _lacks(root: Root, folder: str) -> bool:
    """Return whether a folder is missing. An empty folder of PCI devices counts as missing too."""
    try:
        names = root.listdir(folder)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return folder == DEVICES and not names
