"""The interface for reading one kind of file."""

import io
import re
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import IO, NamedTuple, Protocol

from collector.capture import MAX_CAPTURE_BYTES, Capture
from collector.clock import FIRST_FILE
from collector.errors import HostError, InputError
from collector.fabric.walk import WalkResult
from collector.text import decode

STDIN = Path("-")
#: The limit of a file that holds logs, and of any compressed file once it is unpacked.
MAX_LOG_BYTES = 256 << 20
#: A kind of file is recognised by this many bytes at its start.
_START_BYTES = 16 << 10


@dataclass
class Input:
    """A file, a folder or standard input. A reader takes its `text` or `head`, or else its `stream`."""

    path: Path
    #: For a file in a spool, these are its host's name and the time when it was written.
    label: str | None = None
    written_at: datetime | None = None
    #: For a compressed file, this is its content.
    unpacked: bytes | None = None
    #: The values of --host, --fabric and --at.
    host: str | None = None
    fabric: str | None = None
    at: datetime | None = None
    #: Returns a host's serial number, which is used to find the host in a file that describes several.
    serial_of: Callable[[str], str | None] = lambda _: None

    @property
    def stem(self) -> str:
        """The file's name without its suffixes, which names the host if nothing else does."""
        suffixes = r"(?i)(\.(tar|t?gz|t?bz2|t?xz|json|csv|txt|out|capture|xml|log))+$"
        return re.sub(suffixes, "", self.path.absolute().name)

    @cached_property
    def is_folder(self) -> bool:
        return self.path != STDIN and self.path.is_dir()

    @property
    def modified_at(self) -> datetime | None:
        """When the file was last written, or None if that time is unknown or impossible."""
        if self.path == STDIN:
            return None
        seconds = self.path.stat().st_mtime
        return (
            datetime.fromtimestamp(seconds, UTC) if FIRST_FILE.timestamp() < seconds < time.time() else None
        )

    @cached_property
    def stream(self) -> IO[bytes]:
        """The open file, positioned after `head` if that has been read. For a folder, it is empty."""
        if self.is_folder or self.unpacked is not None:
            return io.BytesIO(self.unpacked or b"")
        return sys.stdin.buffer if self.path == STDIN else self.path.open("rb")

    @cached_property
    def head(self) -> bytes:
        """The whole file, or only its start if the file is larger than a capture may be."""
        return self.stream.read(MAX_CAPTURE_BYTES + 1)

    @cached_property
    def start(self) -> str:
        """The start of the text, which is enough to recognise the file.

        Leading NULs, which logrotate's copytruncate leaves, are skipped.
        """
        return decode(self.head.lstrip(b"\0")[:_START_BYTES], errors="replace")

    @cached_property
    def text(self) -> str:
        self.check_size()
        return decode(self.head, errors="replace")

    def long_text(self, kind: str) -> str:
        """Return the whole text, with the larger size limit for logs. `kind` names the file in the error."""
        data = self.head + self.stream.read(MAX_LOG_BYTES + 1 - len(self.head))
        if len(data) > MAX_LOG_BYTES:
            raise InputError(f"it is over {MAX_LOG_BYTES >> 20} MiB, which is the limit for {kind}")
        return decode(data, errors="replace")

    def check_size(self) -> None:
        """Raise InputError if the file is larger than a capture may be."""
        if len(self.head) > MAX_CAPTURE_BYTES:
            raise InputError(f"it is over {MAX_CAPTURE_BYTES >> 20} MiB, which is the limit for a capture")

    def close(self) -> None:
        """Close the file, if it was ever opened."""
        if self.path != STDIN and "stream" in vars(self):
            self.stream.close()


class FileCapture(NamedTuple):
    """A capture, and what its file says of its host and time."""

    capture: Capture
    #: Whether the capture's time is the host's own, and not merely the time of reading the file.
    dated: bool
    #: This says why the capture's time is a guess, or could not be read.
    time_warning: str | None = None
    #: The host's name in a file of many hosts. A labelled capture is stored even if others are refused.
    label: str | None = None
    #: One message for each part of the file that could not be used.
    warnings: Sequence[str] = ()


class FailedHost(NamedTuple):
    """A host that is named in a file of many hosts, but has no complete capture there."""

    host: str
    error: HostError


class Reader(Protocol):
    """The interface that each reader module of this package implements."""

    #: The kind of file, such as "a sysinfo.csv", for the error when no reader recognises a file.
    KIND: str

    def recognises(self, file: Input) -> bool:
        """Return whether this reader can read the file, judged by its content and not by its name."""

    def read(self, file: Input) -> Iterable[FileCapture | FailedHost | WalkResult | Input]:
        """Return what the file contains, or raise InputError. Each `Input` in the result is read in turn."""
