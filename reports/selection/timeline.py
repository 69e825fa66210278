"""Find the periods in which conditions on fields (`Test`s), such as those of `--where`, were true."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import reduce
from typing import NamedTuple

from collector.errors import InputError
from collector.schema import ABSENT, Entry, Label, Record, Value, conditions, fields
from collector.schema.fields import Field
from db.queries import Connection, observations, subjects
from reports.selection import labels, spans
from reports.selection.spans import OPEN, Span

#: A host's id, and a device's address if it matters which device it was.
Place = tuple[int, str]
Values = tuple[Value, ...]


class Test(NamedTuple):
    """A condition on one field."""

    field: Field
    #: The conditions, of which one must hold.
    alternatives: Sequence[str]

    def passes(self, value: Value) -> bool:
        return conditions.any_holds(self.alternatives, value, self.field.fact)


class _Columns(NamedTuple):
    """What is loaded: some attributes of a subject, and for an open set one name."""

    subject: type[Record]
    attributes: tuple[str, ...]
    name: str | None = None
    by_device: bool = False


class Timeline:
    """Answers when each host met some conditions.

    It loads each column once and tests each distinct value once, so many conditions on the same fields cost
    little.
    """

    def __init__(self, connection: Connection, until: datetime | None, with_past: bool = True) -> None:
        """Prepare to answer for the time up to `until`.

        Without `with_past`, only the last values are loaded.
        """
        self._connection, self._until, self._with_past = connection, until, with_past
        self._rows: dict[_Columns, dict[Values, list[tuple[Place, Span]]]] = {}
        self._spans: dict[object, dict[Place, list[Span]]] = {}
        #: By a test's field and conditions, whether each value passes it.
        self._verdicts: dict[tuple[str, tuple[str, ...]], dict[Value, bool]] = defaultdict(dict)

    def matching(self, tests: Sequence[Test]) -> dict[int, list[Span]]:
        """Return, by host id, the periods in which all the conditions in `tests` were true of the host.

        Conditions on one kind of device, such as GPUs, must all be true of the same device at the same time.
        """
        tests_by_holder = defaultdict(list)
        for test in tests:
            if test.field.fact.volatile:
                raise InputError(
                    f"{test.field.name} is kept for the latest observation only, so its past values cannot be"
                    " searched"
                )
            tests_by_holder[test.field.holder].append(test)
        matches = [
            self._of_record_type(holder, holder_tests) for holder, holder_tests in tests_by_holder.items()
        ]
        return {host_id: host_spans for (host_id, _), host_spans in reduce(_intersect, matches).items()}

    def values(self, tests: Sequence[Test]) -> dict[Values, set[int]]:
        """Return the field values that meet the conditions, each with the ids of the hosts that have it.

        The hosts are those that have the value at the end of the timeline. Only the conditions on the same
        kind of record as the first one, such as GPUs, are used.
        """
        subject = tests[0].field.subject
        if subject.open_prefix:
            subject_tests = [tests[0]]
        else:
            subject_tests = [test for test in tests if test.field.subject is subject]
        columns = _columns(subject_tests, subject)
        hosts_by_values = {}
        for values in self._passing(columns, subject_tests):
            places = self._load(columns)[values]
            hosts_by_values[values] = {host_id for (host_id, _), span in places if self._lasts(span)}
        return hosts_by_values

    def _lasts(self, span: Span) -> bool:
        """Return whether a span is still open at the end of the timeline."""
        return span[1] > self._until if self._until else span[1] is OPEN

    def all_values(self, field: Field, by_device: bool) -> dict[Value, list[tuple[Place, Span]]]:
        """Return where and when a field has had each of its values."""
        columns = _columns([Test(field, ())], field.subject)._replace(by_device=by_device)
        return {value: places for (value,), places in self._load(columns).items()}

    def _of_record_type(self, holder: type[Record], tests: Sequence[Test]) -> dict[Place, list[Span]]:
        """Return the periods in which each host had one record, such as a GPU, that met all conditions.

        `holder` is the kind of record. A condition is about one of the record's fields, or about a named
        entry that belongs to the record, such as a GPU's firmware block or a host's package.
        """
        field_tests = [test for test in tests if test.field.subject is holder]
        entry_tests = [test for test in tests if test.field.subject is not holder]
        by_device = bool(holder.keys and entry_tests)
        matches = [self._of_named_entry(test, by_device) for test in entry_tests]
        if field_tests:
            matches.append(self._where(field_tests, holder, by_device))
        spans_by_place = reduce(_intersect, matches)
        if not by_device:
            return spans_by_place
        spans_by_host: dict[Place, list[Span]] = defaultdict(list)
        for (host_id, _), device_spans in spans_by_place.items():
            spans_by_host[host_id, ""] += device_spans
        return {place: spans.union(host_spans) for place, host_spans in spans_by_host.items()}

    def _of_named_entry(self, test: Test, by_device: bool) -> dict[Place, list[Span]]:
        """Return the periods in which a condition on a named entry, such as `package.rocm`, was true.

        The result is by host, or with `by_device` by host and device. It includes the times when the entry
        was absent or unknown, if the condition accepts that.
        """
        subject = test.field.subject
        passing = self._where([test], subject, by_device)
        if subject is Label:  # A label counts only from when its host was first seen.
            return _intersect(passing, self._where([], test.field.holder))

        # An open set has no row for a name that is absent or unknown, and the test may accept that too.
        passing_without_row = self._passing_without_row(test, by_device)
        if not passing_without_row:
            return passing
        any_value = test._replace(alternatives=["*", "none", "unknown"])
        with_row = self._where([any_value], subject, by_device)
        passing = dict(passing)
        for place, place_spans in passing_without_row.items():
            without_row = spans.overlap(place_spans, spans.outside(with_row.get(place, ())))
            passing[place] = spans.union([*passing.get(place, ()), *without_row])
        return passing

    def _passing_without_row(self, test: Test, by_device: bool) -> dict[Place, list[Span]]:
        """Return the periods in which a condition on an entry such as a package is true if none is stored.

        With no stored row, the package is absent if the host's list of packages was read, and else it is
        unknown. A condition such as `=none` or `=unknown` accepts one of these cases.
        """
        subject, holder = test.field.subject, test.field.holder
        if not (issubclass(subject, Entry) and subject(name=test.field.part).can_be_absent()):
            return self._where([], holder, by_device) if test.passes(None) else {}
        # The entry is absent while the set's total is known, and unknown while the total is unknown.
        totals = []
        if test.passes(ABSENT):
            totals.append("*")
        if test.passes(None):
            totals.append(conditions.UNKNOWN)
        if not totals:
            return {}
        total_field = fields.find(f"{holder.subject}.{subject.total}")
        return self._where([Test(total_field, totals)], holder)

    def _where(
        self, tests: Sequence[Test], subject: type[Record], by_device: bool = False
    ) -> dict[Place, list[Span]]:
        """Return the periods in which a record of the kind `subject`, such as a GPU, met all conditions.

        The result is by host, or with `by_device` by host and device address. It is cached.
        """
        columns = _columns(tests, subject)._replace(by_device=by_device)
        passing = self._passing(columns, tests)
        key = (columns, *passing)
        if key not in self._spans:
            spans_by_place = defaultdict(list)
            for values in passing:
                for place, span in self._rows[columns][values]:
                    spans_by_place[place].append(span)
            self._spans[key] = {
                place: spans.union(place_spans) for place, place_spans in spans_by_place.items()
            }
        return self._spans[key]

    def _passing(self, columns: _Columns, tests: Sequence[Test]) -> list[Values]:
        """Return the stored combinations of values that meet all the conditions.

        `tests` has one condition for each of the `columns`, in the same order.
        """
        passing = list(self._load(columns))
        for column, test in enumerate(tests):
            verdicts = self._verdicts[test.field.name, tuple(test.alternatives)]
            for value in {values[column] for values in passing} - verdicts.keys():
                verdicts[value] = test.passes(value)
            passing = [values for values in passing if verdicts[values[column]]]
        return passing

    def _load(self, columns: _Columns) -> dict[Values, list[tuple[Place, Span]]]:
        """Return, for each combination of values in some fields, which hosts or devices had it and when.

        `columns` names the fields. The result is cached.
        """
        if columns not in self._rows:
            if columns.subject is Label:
                self._rows[columns] = self._load_label(columns.name or "")
            else:
                self._rows[columns] = self._load_versions(columns)
        return self._rows[columns]

    def _load_label(self, name: str) -> dict[Values, list[tuple[Place, Span]]]:
        """Return, for each value of an inventory label such as `rack`, which hosts had it and when."""
        latest = observations.latest(self._connection)
        places_by_values: dict[Values, list[tuple[Place, Span]]] = defaultdict(list)
        for host, value, span in labels.spans(self._connection, name, latest):
            if self._until is None or span[0] <= self._until:
                place = latest[host].host_id, ""
                places_by_values[(value,)].append((place, span))
        return places_by_values

    def _load_versions(self, columns: _Columns) -> dict[Values, list[tuple[Place, Span]]]:
        """Query, for each combination of values in some fields, which hosts or devices had it and when.

        `columns` names the fields, which all belong to one kind of record, such as GPUs.
        """
        subject, attributes, name, by_device = columns
        address = subject.keys[:1] if by_device else ()
        selected = list(dict.fromkeys([*address, *attributes]))
        rows = subjects.distinct_versions(
            self._connection, subject, selected, self._until, self._with_past, name
        )
        # A row has the host's id, the version's start and end, its absent attributes, and the selected cells.
        places_by_cells = defaultdict(list)
        for row in rows:
            place = row[0], row[4] if by_device else ""
            span = row[1], row[2] or OPEN
            places_by_cells[row[3:]].append((place, span))

        places_by_values: dict[Values, list[tuple[Place, Span]]] = defaultdict(list)
        for (absent, *cells), places in places_by_cells.items():
            value_of = dict(zip(selected, cells, strict=True))
            value_of |= dict.fromkeys((absent or "").split(), ABSENT)
            places_by_values[tuple(value_of[attribute] for attribute in attributes)] += places
        return places_by_values


def _columns(tests: Sequence[Test], subject: type[Record]) -> _Columns:
    attributes = tuple(test.field.fact.attribute for test in tests)
    return _Columns(subject, attributes, tests[0].field.part if subject.open_prefix else None)


def _intersect(a: dict[Place, list[Span]], b: dict[Place, list[Span]]) -> dict[Place, list[Span]]:
    """Return, for each place, the times that are in both `a` and `b`."""
    return {place: both for place in a.keys() & b.keys() if (both := spans.overlap(a[place], b[place]))}
