"""Captures from files: saved ones, root folders, root tarballs and sysinfo.csv."""

import io
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from collector import capture, hostsets, profiles, tarball
from collector.capture import MAX_CAPTURE_BYTES, PROFILE_SECTION, Capture
from collector.errors import InputError
from collector.normalize import sysinfo, system
from collector.probe.root import Root
from collector.probe.run import NotARootError, take_capture
from collector.text import decode

STDIN = Path("-")


@dataclass(frozen=True)
class Source:
    path: Path
    capture: Capture
    #: Whether its time is the host's own. A folder or tarball has only the time of reading it.
    dated: bool
    #: Why that time is a guess, or could not be read.
    doubt: str | None = None

    def host_name(self) -> str:
        """The hostname inside, else the file's name without suffixes."""
        if self.capture.is_profile:
            inside = sysinfo.cells(self.capture.section(PROFILE_SECTION))["hostname"]
        else:
            inside = system.hostname(self.capture.section("system"))
        stem = re.sub(
            r"(?i)(\.(tar|t?gz|t?bz2|t?xz|json|csv|txt|out|capture))+$", "", self.path.absolute().name
        )
        for name in (inside, stem):
            if name and hostsets.NAME.fullmatch(name):
                return name
        raise InputError("it holds no usable hostname; name the host with --host")


def read(path: Path) -> list[Source]:
    try:
        if path == STDIN:
            return _read_file(path, io.BytesIO(sys.stdin.buffer.read(MAX_CAPTURE_BYTES + 1)))
        if path.is_dir():
            return _read_root(path, Root(str(path)))
        with path.open("rb") as file:
            return _read_file(path, file if file.seekable() else io.BytesIO(file.read(MAX_CAPTURE_BYTES + 1)))
    except OSError as error:
        raise InputError(error.strerror) from error
    except NotARootError as error:
        raise InputError(str(error)) from error


def _read_root(path: Path, root: Root) -> list[Source]:
    return [Source(path, capture.from_document(take_capture(root)), dated=False)]


def _read_file(path: Path, file: IO[bytes]) -> list[Source]:
    head = file.read(512)
    file.seek(0)
    if tarball.is_tarball(head):
        return _read_root(path, tarball.as_root(file))
    data = file.read(MAX_CAPTURE_BYTES + 1)
    if len(data) > MAX_CAPTURE_BYTES:
        raise InputError(f"over the {MAX_CAPTURE_BYTES >> 20} MiB that a capture may have")
    try:
        text = decode(data)
    except UnicodeDecodeError:
        text = data.decode("latin-1")  # A capture is ASCII, but a login banner before it need not be.
    if profiles.is_sysinfo(text):
        return [Source(path, row.capture, row.dated, row.doubt) for row in profiles.read(text)]
    return [Source(path, capture.from_text(text), dated=True)]
