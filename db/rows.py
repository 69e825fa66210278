"""What is known of a host, as rows of the versioned tables and back. No I/O."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from collector import sources
from collector.schema import ABSENT, SUBJECTS, FieldRef, Record, Ref, Snapshot, plain
from db.changes.history import KnownFacts

STALE = "stale"


def _cell_names(subject: type[Record]) -> tuple[str, ...]:
    """Return the attributes that have a column."""
    return tuple(name for name in subject.stored() if name not in subject.counters())


def _columns(subject: type[Record]) -> tuple[str, ...]:
    if subject.counters():
        return ("absent", *_cell_names(subject), "counted")
    return ("absent", *_cell_names(subject))


#: By table, the columns that a `Row` has.
COLUMNS = {subject.table: _columns(subject) for subject in SUBJECTS} | {
    STALE: ("subject", "component", "part", "columns", "last_read")
}
_CELL_NAMES = {subject.table: _cell_names(subject) for subject in SUBJECTS}

Row = tuple[Any, ...]

#: A host's current rows, by table and then by id.
Rows = Mapping[str, Mapping[int, Row]]

#: A host's counts that are above 0, by record and then by attribute.
Counts = dict[Ref, dict[str, int]]


class Edits(NamedTuple):
    """By table, the ids of the rows that no longer hold, and the rows that now do."""

    ended: Mapping[str, Sequence[int]]
    begun: Mapping[str, Sequence[Row]]
    #: The new count of each counter that has changed. It is None if the counter no longer has a count.
    counts: Mapping[FieldRef, int | None]


class Records(dict[Row, Record]):
    """A cache that turns a subject's rows into records, with all counts at 0.

    Equal hosts have many equal rows, which then share one record.
    """

    def __init__(self, subject: type[Record]) -> None:
        self._subject = subject
        self._names = _CELL_NAMES[subject.table]
        #: The attributes that have no column: counters, and readings that change by themselves.
        self._others = [name for name in subject.declared() if name not in self._names]

    def __missing__(self, row: Row) -> Record:
        self[row] = record = self.build(row, {})
        return record

    def build(self, row: Row, counts: Mapping[str, int]) -> Record:
        """Return a new record for a row, with these counts."""
        # A subject has up to 150 fields, and its constructor would take three times as long to match them.
        record = object.__new__(self._subject)
        absent, *cells = row
        for name, value in zip(self._names, cells, strict=False):
            setattr(record, name, value)
        for name in self._others:
            setattr(record, name, None)
        if absent:
            for name in absent.split():
                setattr(record, name, ABSENT)
        if self._subject.counters() and cells[-1]:  # The last cell is `counted`.
            for name in cells[-1].split():
                setattr(record, name, 0)
        for name, count in counts.items():
            setattr(record, name, count)
        return record


def add_counts(facts: Snapshot, counts: Counts) -> None:
    """Set the error counters of the records in `facts`. Rows lack these values, which are stored apart."""
    for ref, values in counts.items():
        if ref in facts:
            facts[ref] = replace(facts[ref], **values)


def of_track(rows: Rows, track: str | None) -> Rows:
    """Return only the rows that one source of data is responsible for.

    `track` is None for the host itself, or names another source, such as its BMC. An observation of the BMC
    says nothing about the host's own records, not even that they went unread.
    """
    tables = {subject.table for subject in SUBJECTS if sources.track_of(subject.subject) == track}
    stale = {row_id: row for row_id, row in rows.get(STALE, {}).items() if sources.track_of(row[0]) == track}
    return {table: table_rows for table, table_rows in rows.items() if table in tables} | {STALE: stale}


def stale_cells(row: Row) -> dict[FieldRef, datetime]:
    """Return the unread fields that a row of the table `stale` names, with when each was last read."""
    *place, columns, last_read = row
    return {(Ref(*place), name): last_read for name in columns.split()}


def stale_since(rows: Rows) -> datetime | None:
    """Return when the value that has gone unread the longest was last read, or None if none has."""
    return min((row[-1] for row in rows.get(STALE, {}).values()), default=None)


class Stored:
    """A host's current rows. It gives the facts in them, and the edits that would store other facts."""

    def __init__(
        self, rows: Rows, counts: Counts, seen_at: datetime | None, records: Mapping[str, Records]
    ) -> None:
        """Build a host's facts from its current rows and error counts, and remember each record's row id."""
        self.known, self._rows = KnownFacts(seen_at=seen_at), rows
        self._ids: dict[Ref, int] = {}
        for table, by_id in rows.items():
            for row_id, row in by_id.items():
                if table == STALE:
                    self.known.stale.update(stale_cells(row))
                else:
                    record = records[table][row]
                    self.known.facts[record.ref], self._ids[record.ref] = record, row_id
        add_counts(self.known.facts, counts)

    def edits(self, after: KnownFacts) -> Edits:
        """Return the database edits that change the host's stored facts into `after`.

        These are the rows that are no longer valid, the new rows, and the error counts that have changed.
        """
        ended, begun = defaultdict(list), defaultdict(list)
        counts: dict[FieldRef, int | None] = {}
        before = self.known.facts
        for ref in sorted(before.keys() | after.facts.keys()):
            old, new = before.get(ref), after.facts.get(ref)
            if new is old:
                continue
            counts |= _changed_counts(ref, old, new)
            row = _row(new) if new else None
            if old and row == self._rows[old.table][self._ids[ref]]:
                continue
            if old:
                ended[old.table].append(self._ids[ref])
            if new and row:
                begun[new.table].append(row)
        old_stale, new_stale = self._rows.get(STALE, {}), _stale_rows(after.stale)
        ended[STALE] = [row_id for row_id, row in old_stale.items() if row not in new_stale]
        begun[STALE] = sorted(new_stale.difference(old_stale.values()))
        return Edits(ended, begun, counts)


def _counts(record: Record | None) -> dict[str, int]:
    """Return a record's error counters by name, without those that have no value."""
    if record is None:
        return {}
    values = {name: getattr(record, name) for name in record.counters()}
    return {name: value for name, value in values.items() if isinstance(value, int)}


def _changed_counts(ref: Ref, old: Record | None, new: Record | None) -> dict[FieldRef, int | None]:
    """Return the error counters that differ between two versions of a record, with their new values.

    A counter without a value is compared as 0, so nothing is stored for one that is first seen at 0.
    """
    before, after = _counts(old), _counts(new)
    names = sorted(before.keys() | after.keys())
    return {(ref, name): after.get(name) for name in names if before.get(name, 0) != after.get(name, 0)}


def _row(record: Record) -> Row:
    """Return a record's cells, in the order of `COLUMNS`."""
    absent = " ".join([name for name in record.stored() if getattr(record, name) is ABSENT])
    cells = [getattr(record, name) for name in _CELL_NAMES[record.table]]
    if record.counters():
        cells.append(" ".join(sorted(_counts(record))) or None)
    return (absent, *map(plain, cells)) if absent else (None, *cells)


def _stale_rows(stale: Mapping[FieldRef, datetime]) -> set[Row]:
    """Build the rows of the table `stale` from the fields that could not be read, and when each last was.

    The fields of one record that were last read at the same time share a row.
    """
    columns = defaultdict(list)
    for (ref, name), last_read in stale.items():
        columns[ref, last_read].append(name)
    return {(*ref, " ".join(sorted(names)), last_read) for (ref, last_read), names in columns.items()}
