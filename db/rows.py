"""What is known of a host, as rows of the versioned tables and back. No I/O."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from collector import sources
from collector.schema import ABSENT, SUBJECTS, FieldRef, Record, Ref, plain
from db.changes.history import KnownFacts

STALE = "stale"

#: By table, the columns that a `Row` has.
COLUMNS = {subject.table: ("absent", *subject.stored()) for subject in SUBJECTS} | {
    STALE: ("subject", "component", "part", "columns", "last_read")
}

COUNTERS = {
    subject.table: [name for name in subject.stored() if subject.declared()[name].counter]
    for subject in SUBJECTS
}

Row = tuple[Any, ...]

#: A host's current rows, by table and then by id.
Rows = Mapping[str, Mapping[int, Row]]


class Edits(NamedTuple):
    """By table, the ids of the rows that no longer hold, and the rows that now do."""

    ended: Mapping[str, Sequence[int]]
    begun: Mapping[str, Sequence[Row]]
    #: By table and id, the rows in which only counters rose further; and what those were, as `TICKS` has it.
    ticked: Mapping[str, Mapping[int, Row]]
    former: str


class Records(dict[Row, Record]):
    """A subject's record for each row. It is a cache, since equal hosts have many equal rows."""

    def __init__(self, subject: type[Record]) -> None:
        self._subject, self._names = subject, subject.stored()

    def __missing__(self, row: Row) -> Record:
        facts = dict(zip(self._names, row[1:], strict=True))
        if row[0]:
            facts.update(dict.fromkeys(row[0].split(), ABSENT))
        self[row] = record = self._subject(**facts)
        return record


def of_track(rows: Rows, track: str | None) -> Rows:
    """An observation says nothing of another track's subjects, not even that they went unread."""
    tables = {subject.table for subject in SUBJECTS if sources.track_of(subject.subject) == track}
    stale = {row_id: row for row_id, row in rows.get(STALE, {}).items() if sources.track_of(row[0]) == track}
    return {table: own for table, own in rows.items() if table in tables} | {STALE: stale}


def stale_cells(row: Row) -> dict[FieldRef, datetime]:
    *place, columns, last_read = row
    return {(Ref(*place), name): last_read for name in columns.split()}


def stale_since(rows: Rows) -> datetime | None:
    return min((row[-1] for row in rows.get(STALE, {}).values()), default=None)


class Stored:
    """A host's current rows: the facts that they hold, and the edits that would make them hold others."""

    def __init__(self, rows: Rows, seen_at: datetime | None, records: Mapping[str, Records]) -> None:
        self.known, self._rows = KnownFacts(seen_at=seen_at), rows
        self._ids: dict[Ref, int] = {}
        for table, by_id in rows.items():
            for row_id, row in by_id.items():
                if table == STALE:
                    self.known.stale.update(stale_cells(row))
                else:
                    record = records[table][row]
                    self.known.facts[record.ref], self._ids[record.ref] = record, row_id

    def edits(self, after: KnownFacts, at: datetime) -> Edits:
        ended, begun = defaultdict(list), defaultdict(list)
        ticked: dict[str, dict[int, Row]] = defaultdict(dict)
        before, former = self.known.facts, []
        # Ticks are put in order by their times, so one cannot share its time with its row's start.
        may_tick = self.known.seen_at is not None and self.known.seen_at < at
        for ref in sorted(before.keys() | after.facts.keys()):
            old, new = before.get(ref), after.facts.get(ref)
            row = _row(new) if new and new is not old else None
            if new is old or (old and row == self._rows[old.table][self._ids[ref]]):
                continue
            if may_tick and old and new and row and (lines := _ticks(old, new)):
                ticked[new.table][self._ids[ref]] = row
                former += lines
                continue
            if old:
                ended[old.table].append(self._ids[ref])
            if new and row:
                begun[new.table].append(row)
        held, stale = self._rows.get(STALE, {}), _stale_rows(after.stale)
        ended[STALE] = [row_id for row_id, row in held.items() if row not in stale]
        begun[STALE] = sorted(stale.difference(held.values()))
        return Edits(ended, begun, ticked, "\n".join(former))


def _ticks(old: Record, new: Record) -> list[str]:
    """Nothing, unless all that differs is counters that were above 0 and have risen."""
    lines = []
    for name in old.stored() if COUNTERS[old.table] else ():
        if (was := getattr(old, name)) != (now := getattr(new, name)):
            if not (name in COUNTERS[old.table] and type(was) is type(now) is int and 0 < was < now):
                return []
            lines.append(
                "\t".join(map(str, (old.table, *(getattr(old, key) for key in old.keys), name, was)))
            )
    return lines


def _row(record: Record) -> Row:
    values = {name: getattr(record, name) for name in record.stored()}
    absent = " ".join([name for name, value in values.items() if value is ABSENT])
    return (absent, *map(plain, values.values())) if absent else (None, *values.values())


def _stale_rows(stale: Mapping[FieldRef, datetime]) -> set[Row]:
    columns = defaultdict(list)
    for (ref, name), last_read in stale.items():
        columns[ref, last_read].append(name)
    return {(*ref, " ".join(sorted(names)), last_read) for (ref, last_read), names in columns.items()}
