"""Decide which host, and which time, each file of one ingest stands for."""

from collections.abc import Container, Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from collector import hostsets
from collector.errors import HostError, InputError, Reason
from collector.ingest import reader
from collector.ingest.reader import Miss, Source

#: Captures of one name that are closer than this are more likely clones than one host on two nights.
LEAST_GAP = timedelta(hours=1)


class Entry(NamedTuple):
    name: str
    at: datetime
    source: Source


class Refusal(NamedTuple):
    path: Path
    detail: str


class Intake:
    def __init__(self, host: str | None, at: datetime | None) -> None:
        self._host = hostsets.check_name(host) if host is not None else None
        self._at = at
        self._claims: dict[str, list[Entry]] = {}

    def read(self, paths: list[Path]) -> Iterator[Entry | Miss | Refusal]:
        """All that the paths hold, a spool's files one by one."""
        for path in paths:
            spool = reader.spooled(path)
            for file in spool or [path]:
                try:
                    yield from self._read(file, bool(spool))
                except InputError as error:
                    yield Refusal(file, str(error))

    def _read(self, path: Path, in_spool: bool) -> Iterator[Entry | Miss]:
        """A file is taken whole or not at all, but each host of clush or pdsh stands alone."""
        found = reader.read(path, in_spool)
        if self._host is not None:
            all_found = list(found)
            if len({each.host if isinstance(each, Miss) else each.label for each in all_found}) > 1:
                raise InputError("it is the output of several hosts, so --host cannot name it")
            found = iter(all_found)
        whole = []
        for source in found:
            if isinstance(source, Miss):
                yield source
            elif source.label is None or in_spool:
                whole.append(self._claim(source))
            else:
                try:
                    yield self._claim(source)
                except InputError as error:
                    yield Miss(source.label, HostError(Reason.BAD_ANSWER, str(error)))
        yield from whole

    def host(self, entry: Entry, known: Container[str]) -> str:
        """A profile may have the full name of a host that is known by its short one."""
        short = entry.name.partition(".")[0]
        shorten = (
            entry.source.capture.is_profile
            and self._host is None
            and entry.name not in known
            and short in known
        )
        return short if shorten else entry.name

    def _claim(self, source: Source) -> Entry:
        if source.doubt and not source.dated and self._at is None:
            raise InputError(source.doubt)
        # A host whose clock is ahead must not outrank the scans that come after it.
        at = self._at or min(source.capture.taken_at, datetime.now(UTC))
        entry = Entry(self._host or source.host_name(), at, source)
        claims = self._claims.setdefault(entry.name, [])
        for other in claims:
            if self._clash(entry, other):
                raise InputError(
                    f'not stored, since {other.source.path} also claims the name "{entry.name}";'
                    " ingest it alone, with --host or --at"
                )
        # Without its evidence, which for a whole fleet would not fit in memory.
        bare = replace(source.capture, bodies={}, readings={})
        claims.append(entry._replace(source=replace(source, capture=bare)))
        return entry

    def _clash(self, a: Entry, b: Entry) -> bool:
        if (a.at, a.source.capture.digest) == (b.at, b.source.capture.digest):
            return False
        if self._at is not None or not (a.source.dated and b.source.dated):
            return True
        # People profile one host many times an hour.
        vouched_for = self._host is not None or a.source.capture.is_profile or b.source.capture.is_profile
        vouched_for = vouched_for or bool(a.source.label and b.source.label)
        return not vouched_for and abs(a.at - b.at) < LEAST_GAP
