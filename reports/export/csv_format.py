"""Write tables as CSV that a spreadsheet opens safely."""

import csv
import io
from collections.abc import Iterable, Sequence
from datetime import datetime
from operator import itemgetter
from typing import Literal

from reports.rows import Cell, Table
from reports.selection import when

#: A spreadsheet evaluates a cell that starts with one of these as a formula.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def to_csv(pieces: Iterable[Table], quote_text: bool = False) -> str:
    """Return one table as CSV. It comes in pieces with the same columns, so it need not fit in memory."""
    text = io.StringIO()
    quoting: Literal[0, 2] = csv.QUOTE_NONNUMERIC if quote_text else csv.QUOTE_MINIMAL
    writer = csv.writer(text, lineterminator="\n", quoting=quoting)
    for number, piece in enumerate(pieces):
        if number == 0:
            writer.writerow(piece.columns)
        columns = map(_safe_column, _by_column(piece))
        writer.writerows(zip(*columns, strict=True))
    return text.getvalue()


def _by_column(table: Table) -> Iterable[Sequence[Cell]]:
    """Return a table's cells column by column. It reads each row only once, which is much faster."""
    if len(table.columns) == 1:
        return [[row[table.columns[0]] for row in table.rows]]
    return zip(*map(itemgetter(*table.columns), table.rows), strict=True)


def _safe_column(cells: Sequence[Cell]) -> Iterable[Cell]:
    """Return a column's cells as they are to be written. Most columns need no change."""
    # The types are checked apart from the values, since a set takes True and 1 for the same value.
    needs_change = bool in set(map(type, cells)) or any(_safe_cell(cell) is not cell for cell in set(cells))
    return map(_safe_cell, cells) if needs_change else cells


def _safe_cell(cell: Cell) -> Cell:
    """Return a cell as it is to be written. A text that looks like a formula gets a leading apostrophe."""
    if isinstance(cell, str):
        return "'" + cell if cell.lstrip(" ").startswith(FORMULA_STARTS) else cell
    return as_text(cell) if isinstance(cell, bool | datetime) else cell


def as_text(cell: Cell) -> str | None:
    """Return a cell as text for programs: a time in ISO form, and a truth value in lower case."""
    if cell is None:
        return None
    if isinstance(cell, datetime):
        return when.iso(cell)
    return str(cell).lower() if isinstance(cell, bool) else str(cell)
