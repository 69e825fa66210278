"""What a source declares."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from collector.capture import Capture, Evidence, LogEntry
from collector.schema import HOST, Record, Snapshot, host_of

Sections = Mapping[str, Evidence]


@dataclass(frozen=True)
class Source:
    """One kind of capture: how to parse it, and which fields it can know."""

    #: Archives store this name, so it must never change. A capture is of this source if it has a section of
    #: this name.
    name: str
    #: The pure parser, from a capture's sections to records.
    parse: Callable[[Sections], Iterable[Record]]
    #: The whole subjects ("gpu") and single fields ("host.kernel") that it covers. All else is unknown.
    #: If it covers nothing, its observations have no capture.
    covers: Collection[str]
    #: Whether its observations make a host up or down.
    sets_status: bool = False
    #: True if it spells values in its own way. It is then compared only with other provisional
    #: observations, and any other source supersedes it.
    provisional: bool = False
    #: Set if someone other than the host reports it, such as its BMC. Its observations then form a separate
    #: sequence under this name, with their own times and failures. It covers whole subjects, which no other
    #: track covers.
    track: str | None = None
    #: Returns the logs that a capture has in full, by name.
    find_entries: Callable[[Capture], Mapping[str, Sequence[LogEntry]]] = lambda _: {}
    #: A quicker way to the hostname than parsing all of a capture.
    find_hostname: Callable[[Capture], str | None] | None = None
    #: Returns the paths and lines that one value came from. `inv explain` uses this if the fields'
    #: `read_from` do not name this source's evidence.
    find_lines: Callable[[Sections, Record, str], Iterable[tuple[str, str]]] = lambda *_: ()

    def snapshot(self, sections: Sections) -> Snapshot:
        """Parse a capture's sections, and return the records with only the fields that this source covers."""
        facts = {record.ref: record for record in map(self._covered, self.parse(sections)) if record}
        return facts if self.track else facts | {HOST: replace(host_of(facts), probed=not self.provisional)}

    def _covered(self, record: Record) -> Record | None:
        """Return a record with only the fields that this kind of capture can know, or None if it has none."""
        if record.subject in self.covers:
            return record
        kept = {
            name: value for name, value in record.known().items() if record.field_name(name) in self.covers
        }
        return type(record)(**{key: getattr(record, key) for key in record.keys} | kept) if kept else None
