"""The flat form that every answer takes on its way to JSON, CSV or a table."""

from datetime import datetime
from typing import NamedTuple

Cell = str | int | float | bool | datetime | None
Row = dict[str, Cell]


class Table(NamedTuple):
    """Its columns stand apart from its rows, so that an empty table still has them."""

    columns: list[str]
    rows: list[Row]
