"""Captures from files: saved ones, root folders and root tarballs."""

import io
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from collector import capture, hostsets
from collector.capture import MAX_CAPTURE_BYTES, NOT_COLLECTED, Capture
from collector.errors import InputError
from collector.normalize import system
from collector.probe.root import Root
from collector.probe.run import NotARootError, take_capture
from collector.tarball import TarRoot, is_tarball
from collector.text import decode

STDIN = Path("-")


@dataclass(frozen=True)
class Source:
    path: Path
    capture: Capture
    #: Whether its time is the host's own. A folder or tarball has only the time of reading it.
    dated: bool

    def host_name(self) -> str:
        """The hostname inside, else the file's name without suffixes."""
        inside = system.hostname(self.capture.evidence().get("system", NOT_COLLECTED))
        stem = re.sub(r"(?i)(\.(tar|t?gz|t?bz2|t?xz|json|txt|out|capture))+$", "", self.path.absolute().name)
        for name in (inside, stem):
            if name and hostsets.NAME.fullmatch(name):
                return name
        raise InputError("it holds no usable hostname; name the host with --host")


def read(path: Path) -> Source:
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


def _read_root(path: Path, root: Root) -> Source:
    return Source(path, capture.from_document(take_capture(root)), dated=False)


def _read_file(path: Path, file: IO[bytes]) -> Source:
    head = file.read(512)
    file.seek(0)
    if is_tarball(head):
        return _read_root(path, TarRoot(file))
    data = file.read(MAX_CAPTURE_BYTES + 1)
    if len(data) > MAX_CAPTURE_BYTES:
        raise InputError(f"over the {MAX_CAPTURE_BYTES >> 20} MiB that a capture may have")
    try:
        text = decode(data)
    except UnicodeDecodeError:
        text = data.decode("latin-1")  # A capture is ASCII, but a login banner before it need not be.
    return Source(path, capture.from_text(text), dated=True)
