"""`--where`: choose hosts by their fields, and rows by their fields or columns."""

import re
from collections import defaultdict
from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass
from datetime import datetime

from collector.errors import InputError, unknown
from collector.schema import HOST, Fact, Host, Label, Record, Snapshot, conditions, fields
from collector.schema.fields import Field
from db.changes.history import KnownFacts
from db.queries import Connection
from reports.rows import Cell, Table
from reports.selection import field_names, labels, state, when
from reports.selection.timeline import Test


@dataclass(frozen=True)
class Where:
    """Conditions that must all hold. Those on one subject must hold for one and the same device."""

    on_fields: dict[type[Record], list[tuple[Field, str]]]
    on_columns: list[tuple[str, str]]
    #: The labels that were named without `label.`.
    short_names: frozenset[str] = frozenset()

    @property
    def fields(self) -> list[Field]:
        return [test.field for test in self.tests]

    @property
    def subjects(self) -> set[type[Record]]:
        return _subjects(self.fields) if self.on_fields else set()

    @property
    def tests(self) -> list[Test]:
        return [Test(field, [text]) for group in self.on_fields.values() for field, text in group]

    @property
    def needs_readings(self) -> bool:
        return any(field.fact.volatile for field in self.fields)

    def matches_host(self, facts: Snapshot) -> bool:
        """Return whether a host meets all the conditions on fields.

        Conditions on one kind of device, such as GPUs, must all be true of the same device.
        """
        return all(
            any(type(record) is holder and self._holds(holder, facts, record) for record in facts.values())
            for holder in self.on_fields
        )

    def matches(self, facts: Snapshot, record: Record) -> bool:
        """Return whether one record of a host, such as a GPU or a port, meets the conditions on fields.

        A condition on another kind of record is tested on the record at the same PCI address, if there is
        one: for a port, that is its NIC.
        """
        for holder in self.on_fields:
            candidates = (
                [record] if type(record) is holder else _at_address(facts, holder, record.ref.component)
            )
            if candidates and not any(self._holds(holder, facts, candidate) for candidate in candidates):
                return False
        return True

    def _holds(self, holder: type[Record], facts: Snapshot, record: Record) -> bool:
        """Return whether a record meets all the conditions on its kind of record (`holder`), such as GPUs."""
        return all(
            conditions.holds(text, field.value(facts, record), field.fact)
            for field, text in self.on_fields[holder]
        )

    def hosts(
        self, connection: Connection, at: str | None, among: Sequence[str] | None = None
    ) -> set[str] | None:
        """Return the hosts that match, or None if there is no condition on a field."""
        if not self.on_fields:
            return None
        until = when.until(at, connection)
        names = state.select_hosts(connection, None, until) if among is None else among
        known = facts_for(connection, names, until, self.fields)
        return {name for name, host in known.items() if self.matches_host(host.facts)}

    def rows(self, table: Table) -> Table:
        """Return the table with only the rows that meet the conditions on columns."""
        rows = table.rows
        for column, text in self.on_columns:
            if column not in table.columns:
                raise InputError(unknown("column", column, table.columns, "a field is written as gpu.vbios"))
            if table.type_of(column) is datetime:
                for sign, time in conditions.clauses(text):
                    rows = [row for row in rows if _time_meets(row[column], sign, time)]
            else:
                fact = _fact_of_column(table, column)
                conditions.check(text, column, fact)
                rows = [row for row in rows if _cell_meets(row[column], text, fact)]
        return table._replace(rows=rows)


def _at_address(facts: Snapshot, subject: type[Record], component: str) -> list[Record]:
    """Return a host's records of one subject that are at an address. An empty address has none."""
    if not component:
        return []
    return [record for ref, record in facts.items() if type(record) is subject and ref.component == component]


def _fact_of_column(table: Table, column: str) -> Fact:
    """Return the declaration of a column. For one that is not a field, make one from its type."""
    if column in table.facts:
        return table.facts[column]
    column_type = table.type_of(column)
    value_type = column_type if issubclass(column_type, int | float) else str
    return Fact("", "", value_type=value_type, choices=table.choices.get(column, ()))


def _subjects(wanted: Collection[Field]) -> set[type[Record]]:
    """Return the subjects that must be loaded to read these fields."""
    return {Host, *(subject for field in wanted for subject in (field.holder, field.subject))}


def facts_for(
    connection: Connection, hosts: Sequence[str], until: datetime | None, wanted: Collection[Field]
) -> dict[str, KnownFacts]:
    """Load the facts of some hosts that these fields need.

    If all the fields are labels, hosts that were never read are included too.
    """
    if all(field.subject is Label for field in wanted):
        return labels.add_to(dict.fromkeys(hosts, KnownFacts({HOST: Host()})), labels.at(connection, until))
    seen, readings = state.last_seen(connection, hosts, until), any(field.fact.volatile for field in wanted)
    return state.of_observations(connection, seen, until, _subjects(wanted), readings)


def _cell_meets(cell: Cell, condition: str, fact: Fact) -> bool:
    """Return whether a table's cell meets a condition."""
    assert not isinstance(cell, datetime)
    if cell is None:
        # A table has None for both unknown and absent values, so `=none` and `=unknown` match the same cells.
        empty_test = re.fullmatch(r"(?i)(?P<negation>!?)==?(none|unknown)", condition)
        if empty_test:
            return not empty_test["negation"]
    elif fact.value_type is str:
        cell = str(cell)
    return conditions.holds(condition, cell, fact)


def _time_meets(cell: Cell, sign: str, text: str) -> bool:
    """Return whether a cell with a time meets one comparison, such as `<` and `yesterday`."""
    if text.lower() in (conditions.NONE, conditions.UNKNOWN):
        return cell is not None if sign == "!=" else cell is None
    span = when.parse(text)
    if not isinstance(cell, datetime):
        return False
    if cell < span.since:
        order = -1
    elif cell > span.until:
        order = 1
    else:
        order = 0
    if sign in conditions.ORDERS:
        return bool(conditions.ORDERS[sign](order, 0))
    return order != 0 if sign == "!=" else order == 0


def split(text: str) -> tuple[str, str]:
    """Return the name and the condition in a `--where`."""
    match = re.fullmatch(rf"(?s)\s*(\w[^<>=!]*?)\s*((?:{conditions.OPERATOR}).*?)\s*", text)
    if not match:
        raise InputError(f"cannot read --where \"{text}\"; write it as 'gpu.driver_version<6.10', in quotes")
    return match[1], match[2]


def _field(connection: Connection, name: str, condition: str, until: datetime | None) -> Field:
    """Return the field that a `--where` condition is about. Raise an error if there is no such field.

    A condition such as `package.foo=none`, which asks for the hosts that lack something, is accepted even if
    no host has ever had it.
    """
    field = fields.find(name)
    # If no host has the field, this is its value on every host.
    lacking = conditions.UNKNOWN if field_names.is_never_looked_for(field) else conditions.NONE
    if condition.lower().endswith("=" + lacking) and "*" not in name:
        return field
    return field_names.one_field(connection, name, until)


def parse(
    connection: Connection, texts: Sequence[str], until: datetime | None = None, columns: Container[str] = ()
) -> Where:
    """Parse the texts of `--where` into conditions on fields and conditions on columns.

    A name without a dot is a column. It is a label only if there is such a label and it is not in `columns`.
    """
    on_fields, on_columns, short_names = defaultdict(list), [], set()
    for text in texts:
        name, condition = split(text)
        if not fields.lookup(name) and name not in columns:
            short_name, name = name, fields.in_full(name, field_names.known_labels(connection, until))
            if name != short_name:
                short_names.add(short_name)
        if "." in name:
            field = _field(connection, name, condition, until)
            on_fields[field.holder].append((field, conditions.check(condition, name, field.fact)))
        else:
            on_columns.append((name, condition))
    return Where(dict(on_fields), on_columns, frozenset(short_names))
