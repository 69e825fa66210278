"""One host's records, by subject. A subject is a kind of record, such as GPU or NIC."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from itertools import groupby
from typing import Any, cast

from collector.schema import (
    SUBJECTS,
    Board,
    Host,
    Link,
    MemoryErrors,
    R,
    Record,
    Scheduler,
    Snapshot,
    Value,
    host_of,
)
from collector.schema.fields import Field
from collector.schema.records import address_order
from db.changes.history import KnownFacts

#: The subjects that are compared between peers.
COMPARED = [subject for subject in SUBJECTS if subject.among_peers]
#: The subjects that the audit loads: those, and the ones that only a rule needs.
AUDITED = frozenset({*COMPARED, Link, MemoryErrors, Board, Scheduler})
#: The subjects with many records, whose order does not matter.
UNORDERED = {Link, *(subject for subject in SUBJECTS if subject.open_prefix)}

#: A value that has not been read for longer than this is unknown to the audit.
MAX_AGE = timedelta(days=7)


@dataclass(eq=False)
class HostRecords:
    name: str
    #: The last known value of every field, and when it was read. It is empty if the host was never read.
    known: KnownFacts = field(repr=False)
    #: The subjects whose records were loaded into `known`.
    subjects: Collection[type[Record]] = field(default=AUDITED, repr=False)
    #: True if the host has stopped answering since its facts were read.
    is_last_known: bool = False

    @cached_property
    def facts(self) -> Snapshot:
        """The records, without the values that have gone unread for longer than `MAX_AGE`."""
        if not self.known.stale:
            return self.known.facts
        facts = dict(self.known.facts)
        for ref, name in self.known.stale:
            is_old = self.known.age((ref, name)) > MAX_AGE
            if is_old and ref in facts and name not in facts[ref].keys:
                facts[ref] = replace(facts[ref], **{name: None})
        return facts

    @cached_property
    def system(self) -> Host:
        """The record that has the fields of the host itself, such as `host.kernel`."""
        return host_of(self.facts)

    @cached_property
    def _by_subject(self) -> dict[type[Record], list[Any]]:
        """The host's records by their class. Most lists are sorted by address."""
        by_subject: dict[type[Record], list[Record]] = defaultdict(list)
        for subject, records in groupby(self.facts.values(), type):
            by_subject[subject] += records
        for subject in by_subject.keys() - UNORDERED:
            by_subject[subject].sort(key=address_order)
        return by_subject

    def all(self, subject: type[R]) -> list[R]:
        """Return the host's records of a subject, in order of address."""
        if subject not in self.subjects:
            raise LookupError(f'the audit does not load the subject "{subject.subject}"; add it to AUDITED')
        return self._by_subject[subject]

    def values(self, field: Field) -> set[Value]:
        """Return a field's distinct values, over all of the host's devices."""
        return {field.value(self.facts, record) for record in self.all(field.holder)}

    def last_read(self, record: Record, name: str) -> datetime:
        return self.known.last_read((record.ref, name))

    def is_stale(self, record: Record, name: str) -> bool:
        """Return whether the host's newest observation failed to read an attribute that is known."""
        return (record.ref, name) in self.known.stale

    def however_old(self, record: R) -> R:
        """Return the record with all its last known values, even those that are too old for `facts`."""
        return cast(R, self.known.facts[record.ref])
