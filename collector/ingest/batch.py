"""Read the files of one ingest, and decide which host and which time each capture stands for."""

import contextlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from collector import hostsets, sources
from collector.capture import Observation
from collector.clock import FIRST_FILE, FIRST_RUN
from collector.errors import HostError, InputError, Reason
from collector.fabric import walk
from collector.fabric.walk import WalkResult
from collector.ingest import READERS
from collector.ingest.reader import FailedHost, FileCapture, Input, Reader
from collector.sources.source import Source

#: Two captures with the same host name that are closer in time than this probably come from two cloned hosts.
LEAST_GAP = timedelta(hours=1)
#: If a capture's time is this much later than its file's, the host's clock is wrong.
CLOCK_SLACK = timedelta(minutes=1)


class Accepted(NamedTuple):
    """A capture from a file, with the host and the time under which it will be stored."""

    path: Path
    host: str
    at: datetime
    file_capture: FileCapture
    #: The time that the capture claimed, if that time was impossible.
    claimed_at: datetime | None

    @property
    def is_provisional(self) -> bool:
        return sources.of(self.file_capture.capture.digests).provisional


class AcceptedWalk(NamedTuple):
    path: Path
    result: WalkResult


class RefusedFile(NamedTuple):
    path: Path
    detail: str


class Batch:
    """The files of one ingest. It remembers their captures, to refuse two that claim to be the same host."""

    def __init__(self, host: str | None, at: datetime | None, fabric: str | None = None) -> None:
        """Take the values of --host, --at and --fabric, which override what the files say."""
        self._host = hostsets.check_name(host) if host is not None else None
        self._at = at
        self._fabric = walk.check_name(fabric) if fabric is not None else None
        self._accepted: dict[tuple[str, str | None], list[Accepted]] = {}

    def read(self, files: Iterable[Input]) -> Iterator[Accepted | AcceptedWalk | FailedHost | RefusedFile]:
        """Yield what each file contains, or a RefusedFile if it cannot be read."""
        for file in files:
            file.host, file.at, file.fabric = self._host, self._at, self._fabric
            try:
                with contextlib.closing(file):
                    yield from self._read_file(file)
            except (InputError, OSError) as error:
                yield RefusedFile(file.path, str(error.strerror if isinstance(error, OSError) else error))

    def _read_file(self, file: Input) -> Iterator[Accepted | AcceptedWalk | FailedHost | RefusedFile]:
        """Yield what one file contains.

        If one capture of a file is refused, all are. The exception is a file with labelled hosts, where each
        host is accepted or refused by itself.
        """
        items = _reader_for(file).read(file)
        if self._host is not None:
            items = list(items)
            if len(_host_labels(items)) > 1:
                raise InputError("this file has the output of several hosts; ingest it without --host")
        unlabelled = []
        for item in items:
            if isinstance(item, Input):
                yield from self.read([item])
            elif isinstance(item, FailedHost):
                yield item
            elif isinstance(item, WalkResult):
                yield AcceptedWalk(file.path, item)
            elif item.label is None:
                unlabelled.append(self._accept(file, item))
            else:
                try:
                    yield self._accept(file, item)
                except InputError as error:
                    yield FailedHost(item.label, HostError(Reason.BAD_ANSWER, str(error)))
        yield from unlabelled

    def observation(self, accepted: Accepted, known: Mapping[str, str]) -> Observation:
        """Turn an accepted capture into the observation to store, under the host's name in the archive.

        A file may say "gpu1.example.org" for the host "gpu1", and a BMC or a scheduler may give only the
        short name. `known` maps full and short names to the archive's names. A name from the probe or from
        --host is used as it is.
        """
        name, source = accepted.host, sources.of(accepted.file_capture.capture.digests)
        if not source.sets_status and self._host is None:
            short = name.partition(".")[0]
            if source.track and name in known:
                name = known[name]
            elif known.get(name) != name and known.get(short) == short:
                name = short
        return Observation(name, accepted.at, accepted.file_capture.capture, claimed_at=accepted.claimed_at)

    def _accept(self, file: Input, file_capture: FileCapture) -> Accepted:
        """Decide a capture's host and time. Raise InputError if either is unclear."""
        if file_capture.time_warning and not file_capture.dated and self._at is None:
            raise InputError(file_capture.time_warning)
        file_capture = file_capture._replace(label=file_capture.label or file.label)
        source = sources.of(file_capture.capture.digests)
        at, claimed_at = (self._at, None) if self._at else _capture_time(file, file_capture, source)
        host = self._host or file_capture.label or _host_name(file, file_capture)
        accepted = Accepted(file.path, host, at, file_capture, claimed_at)
        # A log covers no field. A host can have any number of logs, in any order.
        if source.covers:
            self._remember(accepted, source)
        return accepted

    def _remember(self, accepted: Accepted, source: Source) -> None:
        """Record a capture. Raise InputError if it clashes with an earlier one of the same host name."""
        others = self._accepted.setdefault((accepted.host, source.track), [])
        for other in others:
            if self._clash(accepted, other):
                raise InputError(
                    f'not stored, since {other.path} also describes the host "{accepted.host}".'
                    " Ingest this file alone: with --host NAME if it is from another host,"
                    " or with --at TIME if it is from another time"
                )
        # Leave out the evidence, which for a whole fleet would not fit in memory.
        bare_capture = replace(accepted.file_capture.capture, bodies={}, readings={})
        others.append(accepted._replace(file_capture=accepted.file_capture._replace(capture=bare_capture)))

    def _clash(self, a: Accepted, b: Accepted) -> bool:
        """Return whether two captures with the same host name must not both be stored.

        That is so if their times do not show which is newer, or are so close that they are probably of two
        different machines.
        """
        if (a.at, a.file_capture.capture.digest) == (b.at, b.file_capture.capture.digest):
            return False
        if self._at is not None or not (a.file_capture.dated and b.file_capture.dated):
            return True
        is_named = self._host is not None or (a.file_capture.label and b.file_capture.label)
        # A provisional source is exempt, since people run a profiler on one host many times an hour.
        return not (is_named or a.is_provisional or b.is_provisional) and abs(a.at - b.at) < LEAST_GAP


def _reader_for(file: Input) -> Reader:
    """Return the first reader that recognises the file. Raise InputError if none does."""
    for reader in READERS:
        if reader.recognises(file):
            return reader
    *kinds, last = (reader.KIND for reader in reversed(READERS) if reader.KIND)
    raise InputError(f"inv does not know this kind of file; it reads {', '.join(kinds)}, or {last}")


def _host_labels(items: Iterable[FileCapture | FailedHost | WalkResult | Input]) -> set[str | None]:
    """Return the host names that a file gives to its captures and failures. None stands for no name."""
    labels: set[str | None] = set()
    for item in items:
        if isinstance(item, FailedHost):
            labels.add(item.host)
        elif isinstance(item, FileCapture):
            labels.add(item.label)
    return labels


def by_name(hosts: Collection[str]) -> dict[str, str]:
    """Map each host's name to the host, and also its short name if no other host shares that."""
    counts = Counter(host.partition(".")[0] for host in hosts)
    short = {name: host for host in hosts if counts[name := host.partition(".")[0]] == 1}
    return short | {host: host for host in hosts}


def _capture_time(file: Input, file_capture: FileCapture, source: Source) -> tuple[datetime, datetime | None]:
    """Return the time to store for a capture, and the time that it claimed if that was impossible.

    A spool is ingested again and again, so the time should not depend on when the file is read.
    """
    claimed, now = file_capture.capture.taken_at, datetime.now(UTC)
    earliest = FIRST_RUN if source.sets_status else FIRST_FILE
    written = file.written_at if file.written_at and earliest < file.written_at < now else now
    if not file_capture.dated:
        return (written if file.written_at else min(claimed, now)), None
    if earliest < claimed <= written + CLOCK_SLACK:
        return min(claimed, now), None
    return written, claimed


def _host_name(file: Input, file_capture: FileCapture) -> str:
    """Return the hostname in the capture, or else the file's name without its suffixes."""
    for name in (sources.hostname(file_capture.capture), file.stem):
        if name and hostsets.NAME.fullmatch(name):
            return name
    raise InputError("this file has no usable hostname; name the host with --host")
