"""Captures from files: saved ones, root folders, root tarballs, sysinfo.csv, spools, clush and pdsh."""

import contextlib
import io
import itertools
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import IO, NamedTuple

from collector import capture, hostsets
from collector.capture import MAX_CAPTURE_BYTES, PROFILE_SECTION, Capture
from collector.errors import HostError, InputError
from collector.ingest import parallel_shell, sysinfo_csv, tarball
from collector.normalize import system
from collector.probe.root import TOP_FOLDERS, Root
from collector.probe.run import NotARootError, take_capture
from collector.sources import sysinfo
from collector.text import decode

STDIN = Path("-")

#: In a spool, files that are still being written.
DRAFTS = (".tmp", ".part", ".partial", "~")

#: A spooled capture that claims to be this much younger than its file comes from a wrong clock.
CLOCK_SLACK = timedelta(minutes=1)


class Miss(NamedTuple):
    """A host that is in the output of clush or pdsh, but with no whole capture."""

    host: str
    error: HostError


@dataclass(frozen=True)
class Source:
    path: Path
    capture: Capture
    #: Whether its time is the host's own. A folder or tarball has only the time of reading it.
    dated: bool
    #: Why that time is a guess, or could not be read.
    doubt: str | None = None
    #: The name that clush, pdsh or a spool gives its host.
    label: str | None = None

    def host_name(self) -> str:
        """Its label, else the hostname inside, else the file's name without suffixes."""
        if self.label:
            return self.label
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


def spooled(path: Path) -> list[Path]:
    """The finished files of a folder that is no filesystem root. Nothing for any other path."""
    if path == STDIN:
        return []
    try:
        with os.scandir(path) as entries:
            is_file = {entry.name: os.path.isfile(entry) for entry in entries}
    except OSError:
        return []  # Reading it will say why.
    if any(not is_file[name] for name in TOP_FOLDERS & is_file.keys()):
        return []
    finished = (name for name in is_file if not name.startswith(".") and not name.endswith(DRAFTS))
    return [path / name for name in sorted(finished) if is_file[name]]


def read(path: Path, in_spool: bool = False) -> Iterator[Source | Miss]:
    try:
        if path != STDIN and path.is_dir():
            if not TOP_FOLDERS.intersection(os.listdir(path)):
                raise InputError(
                    "not a filesystem root: it has no proc, sys or etc; and as a spool, no finished capture"
                )
            yield from _read_root(path, Root(str(path)))
            return
        with contextlib.nullcontext(sys.stdin.buffer) if path == STDIN else path.open("rb") as file:
            for found in _read_file(path, file):
                yield _as_spooled(found, file) if in_spool and isinstance(found, Source) else found
    except OSError as error:
        raise InputError(error.strerror) from error
    except NotARootError as error:
        raise InputError(str(error)) from error


def _as_spooled(source: Source, file: IO[bytes]) -> Source:
    """A spool is read again and again, so no time may depend on when. `HOST@...` names the host."""
    written = datetime.fromtimestamp(os.fstat(file.fileno()).st_mtime, UTC)
    if not source.dated or source.capture.taken_at > written + CLOCK_SLACK:
        source = replace(source, capture=replace(source.capture, taken_at=written))
    name, at, _ = source.path.name.partition("@")
    return (
        replace(source, label=name) if at and not source.label and hostsets.NAME.fullmatch(name) else source
    )


def _read_root(path: Path, root: Root) -> list[Source]:
    return [Source(path, capture.from_document(take_capture(root)), dated=False)]


def _read_file(path: Path, file: IO[bytes]) -> Iterator[Source | Miss]:
    head = file.read(512)
    if tarball.is_tarball(head):
        if path == STDIN or not file.seekable():
            file = io.BytesIO(head + file.read(MAX_CAPTURE_BYTES))
        file.seek(0)
        yield from _read_root(path, tarball.as_root(file))
        return
    data = head + file.read(MAX_CAPTURE_BYTES + 1 - len(head))
    if not parallel_shell.is_labelled(data):
        yield from _read_text(path, data)
        return
    rest = iter(lambda: file.readline(MAX_CAPTURE_BYTES), b"")
    for host, outcome in parallel_shell.read(itertools.chain(io.BytesIO(data + next(rest, b"")), rest)):
        if isinstance(outcome, HostError):
            yield Miss(host, outcome)
        else:
            yield Source(path, outcome, dated=True, label=host)


def _read_text(path: Path, data: bytes) -> list[Source]:
    if len(data) > MAX_CAPTURE_BYTES:
        raise InputError(f"over the {MAX_CAPTURE_BYTES >> 20} MiB that a capture may have")
    try:
        text = decode(data)
    except UnicodeDecodeError:
        text = data.decode("latin-1")  # A capture is ASCII, but a login banner before it need not be.
    if sysinfo_csv.is_sysinfo(text):
        return [Source(path, row.capture, row.dated, row.doubt) for row in sysinfo_csv.read(text)]
    return [Source(path, capture.from_text(text), dated=True)]
