"""A versioned table for each subject, with a typed column for each field but the counters."""

from typing import Any

from sqlalchemy import Boolean, Column, Double, Table, Text

from collector.schema import SUBJECTS, Device, Record
from db.models.base import Int64
from db.models.history import versioned

COLUMN_TYPES: dict[type, Any] = {str: Text(), int: Int64, float: Double(), bool: Boolean()}


def _table(subject: type[Record]) -> Table:
    """Define the table for one kind of record, such as GPUs, with a column for each stored field."""
    ids = subject.ids if issubclass(subject, Device) else ()  # A part is followed across hosts by these.
    columns = [
        Column(
            name,
            COLUMN_TYPES[subject.declared()[name].value_type],
            nullable=name not in subject.keys,
            index=name in ids,
        )
        for name in subject.stored()
        if name not in subject.counters()
    ]
    if subject.counters():
        # `counted` names the counters that have a count. Those above 0 have it in the table `counts`.
        columns.append(Column("counted", Text))
    # `absent` names the columns whose null means "known not to be there". Any other null is unknown.
    return versioned(subject.table, *columns, Column("absent", Text))


TABLES = {subject.table: _table(subject) for subject in SUBJECTS}
