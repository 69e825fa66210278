"""A filesystem root, as a folder or a tarball. The probe reads it as it would a live host."""

import io

from collector import capture
from collector.errors import InputError
from collector.ingest import bundle, tarball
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


def recognises(file: Input) -> bool:
    return file.is_folder or tarball.is_tarball(file.head)


def read(file: Input) -> list[FileCapture]:
    if file.is_folder:
        root = Root(str(file.path))
    else:
        root = tarball.as_root(file.stream if file.stream.seekable() else io.BytesIO(file.head))
    try:
        taken = capture.from_document(take_capture(root))
    except NotARootError as error:
        raise InputError(str(error)) from error
    missing = [folder for folder in IN_EVERY_ROOT if _lacks(root, folder)]
    if not missing and _lacks(root, SOS_COMMANDS):
        return [FileCapture(taken, dated=False)]
    kind = "a partial copy of a root" + (f", without {', '.join(missing)}" if missing else "")
    outputs = {command: _text(root, path) for command, path in _sos_commands(root).items()}
    date = outputs.get("date --utc") or outputs.get("date") or _text(root, "/date")
    return [bundle.capture(taken, kind, outputs, date.strip().partition("\n")[0].rpartition("time: ")[2])]


def _sos_commands(root: Root) -> dict[str, str]:
    """The files with the output of the commands that are read, by command line."""
    found = {}
    for folder in (f"{SOS_COMMANDS}/{plugin}" for plugin in SOS_PLUGINS):
        for name in [] if _lacks(root, folder) else root.listdir(folder):
            if bundle.is_read(command := name.replace("_", " ")) or command in ("date", "date --utc"):
                found[command] = f"{folder}/{name}"
    return found


def _text(root: Root, path: str) -> str:
    try:
        return decode(root.read(path), errors="replace").replace("\r\n", "\n")
    except OSError:
        return ""


def _lacks(root: Root, folder: str) -> bool:
    try:
        names = root.listdir(folder)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return folder == DEVICES and not names
