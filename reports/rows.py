"""The flat form that every answer takes on its way to JSON, CSV or a table."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from collector import hostsets
from collector.errors import InputError, unknown
from collector.schema import Fact

Cell = str | int | float | bool | datetime | None
Row = dict[str, Cell]


def joined(values: Sequence[Cell]) -> Cell:
    """Combine several values into one cell. If they differ, the cell is a sorted list such as "a; b"."""
    distinct = set(values) - {None}
    if len(distinct) <= 1:
        return next(iter(distinct), None)
    texts = [str(cell).lower() if isinstance(cell, bool) else str(cell) for cell in distinct]
    return "; ".join(sorted(texts, key=hostsets.natural_order))


class Table(NamedTuple):
    """Rows, with a separate list of columns, so that an empty table still has its columns."""

    columns: list[str]
    rows: list[Row]
    #: Types are declared so that an empty column has one. A `str` column may hold values of other types too.
    types: Mapping[str, type] = {}
    facts: Mapping[str, Fact] = {}
    #: The only values that a column can have, so that a condition with a typing mistake is refused.
    choices: Mapping[str, tuple[str, ...]] = {}

    def type_of(self, column: str) -> type:
        """Return a column's declared type, or else the type that its values have."""
        if column in self.facts:
            return self.facts[column].value_type
        if column in self.types:
            return self.types[column]
        value_types = {type(row[column]) for row in self.rows if row[column] is not None}
        if len(value_types) == 1:
            return value_types.pop()
        return float if value_types == {int, float} else str

    def only(self, columns: Sequence[str]) -> "Table":
        """Return the table with only these columns, in this order. An unknown column is an error."""
        for column in columns:
            if column not in self.columns:
                raise InputError(
                    unknown("column", column, self.columns, "there are " + ", ".join(self.columns))
                )
        kept = list(dict.fromkeys(columns))
        return self._replace(
            columns=kept, rows=[{column: row[column] for column in kept} for row in self.rows]
        )
