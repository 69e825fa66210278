"""Add to any table what is known of each row's host: its status, its labels, and any field."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime

from collector.errors import InputError, unknown
from collector.schema import Entry, Host, Label, Record, fields, plain
from collector.schema.fields import Field
from db.changes.history import KnownFacts
from db.queries import Connection, observations
from reports.lookups import listings
from reports.rows import Cell, Row, Table, joined
from reports.selection import field_names, labels, where

STATUS_COLUMNS = {"status": str, "last_seen": datetime}


def with_status(connection: Connection, table: Table, until: datetime | None) -> Table:
    """Add the columns `status` and `last_seen`, as `inv hosts` has them."""
    statuses = listings.statuses(connection, until)
    for row in table.rows:
        row["status"], row["last_seen"] = statuses.get(str(row["host"]), (None, None))
    return table._replace(
        columns=[*table.columns, *STATUS_COLUMNS],
        types={**table.types, **STATUS_COLUMNS},
        choices={**table.choices, "status": listings.STATUSES},
    )


def label_columns(connection: Connection, until: datetime | None) -> list[str]:
    """Return the full names of all labels."""
    return [f"{Label.open_prefix}.{name}" for name in sorted(labels.names(labels.at(connection, until)))]


def with_fields(
    connection: Connection,
    table: Table,
    wanted: Iterable[str],
    until: datetime | None,
    subject: type[Record] | None = None,
) -> Table:
    """Add to a table each `wanted` column that it lacks, if the column names a label or a field.

    If each row describes one record, such as one GPU, `subject` is that kind of record.
    """
    lacking = [column for column in dict.fromkeys(wanted) if column not in table.columns]
    if not lacking or "host" not in table.columns:
        return table
    named = _fields_named(connection, lacking, until)
    stored = [field for field in named.values() if field.subject is not Label]
    known = where.facts_for(connection, _hosts_of(table), until, stored) if stored else {}

    types = dict(table.types)
    for column, field in named.items():
        if field.subject is not Label:
            component_column = _component_column(table, subject, field)
            types[column] = _add_field(table, column, field, known, component_column)
            if component_column:
                # A part that has left gets no value, since its slot now has another part.
                for row in _of_departed_parts(connection, table, until):
                    row[column] = None
    _add_labels(connection, table, named, until)
    return table._replace(columns=[*table.columns, *named], types=types)


def _hosts_of(table: Table) -> list[str]:
    return list({str(row["host"]) for row in table.rows})


def _of_departed_parts(connection: Connection, table: Table, until: datetime | None) -> list[Row]:
    """Return the rows of the parts that have left their hosts. A retired host still has its parts."""
    retired = observations.retired(connection, until)
    return [row for row in table.rows if row.get("left_at") not in (None, retired.get(str(row["host"])))]


def _add_labels(
    connection: Connection, table: Table, named: Mapping[str, Field], until: datetime | None
) -> None:
    """Fill the columns whose fields are labels."""
    label_names = {column: field.part for column, field in named.items() if field.subject is Label}
    host_labels = labels.at(connection, until)
    for column, name in label_names.items():
        for row in table.rows:
            row[column] = host_labels.get(str(row["host"]), {}).get(name)


def _add_field(
    table: Table, column: str, field: Field, known: Mapping[str, KnownFacts], component_column: str | None
) -> type:
    """Fill a column with a field's values, and return the column's type.

    `component_column` names the column that has each row's device, or is None for a field of the whole host.
    If any cell joins several values, the type is text.
    """
    cells: dict[tuple[str, str | None], Cell] = {}
    for row in table.rows:
        host = str(row["host"])
        component = str(row[component_column]) if component_column else None
        if (host, component) not in cells:
            cells[host, component] = _value(known.get(host, KnownFacts()), field, component)
        row[column] = cells[host, component]
    has_text = any(isinstance(cell, str) for cell in cells.values())
    return str if has_text else field.fact.value_type


def _value(known: KnownFacts, field: Field, component: str | None) -> Cell:
    """Return a field's value on one device of a host, or on all if `component` is None.

    Values that differ are joined into one text.
    """
    records = [record for record in known.records(field.holder) if component in (None, record.ref.component)]
    return joined([plain(field.value(known.facts, record)) for record in records])


def _fields_named(
    connection: Connection, columns: Collection[str], until: datetime | None
) -> Mapping[str, Field]:
    """Return the field of each column that names one. A label or a host's field needs no prefix."""
    label_names = field_names.known_labels(connection, until)
    named = {}
    for column in columns:
        name = fields.in_full(column, label_names)
        if name in Host.declared():
            name = f"{Host.subject}.{name}"
        if name.startswith(f"{Label.open_prefix}.") and not fields.label_in(name, label_names):
            raise InputError(unknown("column", column, label_columns(connection, until)))
        if "." in name:
            named[column] = field_names.one_field(connection, name, until)
    return named


def _component_column(table: Table, subject: type[Record] | None, field: Field) -> str | None:
    """Return the name of the table's column that says which device a row is about, or None.

    It is used to add a field, such as gpu.vbios, to the table. None means that the field is taken from the
    whole host. `subject` is the kind of record in each row, if there is one.
    """
    if not field.holder.keys:
        return None
    if subject is None:
        return "component" if "component" in table.columns else None
    if not subject.keys or issubclass(subject, Entry):
        return None
    device_of_row = subject.belongs_to or subject.subject
    device_of_field = field.holder.belongs_to or field.holder.subject
    return subject.keys[0] if device_of_row == device_of_field else None
