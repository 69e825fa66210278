"""Write tables as CSV and JSON, through pandas."""

import csv
from datetime import datetime
from typing import Literal

import pandas as pd

from reports import when
from reports.rows import Cell, Table

#: A spreadsheet runs a cell that starts with one of these.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def to_csv(table: Table, quote_text: bool = False) -> str:
    quoting: Literal[0, 2] = csv.QUOTE_NONNUMERIC if quote_text else csv.QUOTE_MINIMAL
    return _frame(table, for_spreadsheet=True).to_csv(index=False, lineterminator="\n", quoting=quoting)


def to_json(table: Table) -> str:
    return _frame(table, for_spreadsheet=False).to_json(orient="records", indent=2) + "\n"


def _frame(table: Table, for_spreadsheet: bool) -> pd.DataFrame:
    def cell(value: Cell) -> Cell:
        if isinstance(value, datetime):
            return when.iso(value)
        if for_spreadsheet and isinstance(value, bool):
            return str(value).lower()
        if for_spreadsheet and isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS):
            return "'" + value
        return value

    # As objects, or one gap in a column would turn 304 into 304.0.
    cells = [[cell(row[column]) for column in table.columns] for row in table.rows]
    return pd.DataFrame(cells, columns=table.columns, dtype=object)
