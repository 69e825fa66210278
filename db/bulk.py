"""Ask about many hosts in few statements."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

from sqlalchemy import Connection, Select, SQLColumnExpression

T = TypeVar("T")

#: A batch stays under the 999 variables that the oldest SQLite allows in a statement.
BATCH = 900


def batches(items: Iterable[T], size: int = BATCH) -> Iterator[list[T]]:
    """Yield the items in lists of at most `size`."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def rows_among(
    connection: Connection,
    query: Select[*tuple[Any, ...]],
    column: SQLColumnExpression[T],
    values: Iterable[T],
) -> Iterator[Any]:
    """Yield the rows of a query in which a column has one of these values, however many there are."""
    for batch in batches(values):
        yield from connection.execute(query.where(column.in_(batch))).all()
