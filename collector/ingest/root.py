"""A filesystem root, as a folder or a tarball. The probe reads it as it would a live host."""

import io
from dataclasses import replace

from collector import capture
from collector.capture import Capture, Evidence
from collector.errors import InputError
from collector.ingest import tarball
from collector.ingest.reader import FileCapture, Input
from collector.probe.pci import DEVICES
from collector.probe.root import Root
from collector.probe.run import NotARootError, take_capture
from collector.sources.probe import BUNDLE

KIND = "a root folder or tarball"
#: A root that lacks any of these folders is a partial copy. An sos report, for example, has no PCI devices.
IN_EVERY_ROOT = ("/etc", "/proc", DEVICES)
#: An sos report is a partial copy whatever else it has.
IN_SOS_REPORTS = "/sos_commands"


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
    if missing or not _lacks(root, IN_SOS_REPORTS):
        without = f", without {', '.join(missing)}" if missing else ""
        mark = Evidence("ok", "a partial copy of a root" + without)
        taken = replace(Capture.of_sections(taken.evidence() | {BUNDLE.name: mark}), readings=taken.readings)
    return [FileCapture(taken, dated=False)]


def _lacks(root: Root, folder: str) -> bool:
    try:
        names = root.listdir(folder)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return folder == DEVICES and not names
