"""Write tables as CSV, JSON, JSON Lines and Parquet, and give them as DataFrames, through pandas."""

import csv
from datetime import datetime
from typing import Any, Literal

import pandas as pd

from reports.rows import Cell, Table
from reports.selection import when

#: A spreadsheet evaluates a cell that starts with one of these as a formula.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

#: These dtypes are nullable, so that one missing value does not turn 304 into 304.0.
DTYPES: dict[type, str] = {
    str: "string",
    int: "Int64",
    float: "Float64",
    bool: "boolean",
    datetime: "datetime64[us, UTC]",
}


def to_csv(table: Table, quote_text: bool = False) -> str:
    quoting: Literal[0, 2] = csv.QUOTE_NONNUMERIC if quote_text else csv.QUOTE_MINIMAL
    return _as_written(table, for_spreadsheet=True).to_csv(index=False, lineterminator="\n", quoting=quoting)


def to_json(table: Table) -> str:
    return _as_written(table).to_json(orient="records", indent=2) + "\n"


def to_json_lines(table: Table) -> str:
    return _as_written(table).to_json(orient="records", lines=True) if table.rows else ""


def to_parquet(table: Table) -> bytes:
    return to_frame(table).to_parquet(index=False)


def to_frame(table: Table) -> pd.DataFrame:
    def column(name: str) -> "pd.Series[Any]":
        kind, cells = table.type_of(name), [row[name] for row in table.rows]
        if kind is int and any(isinstance(cell, int) and cell >= 1 << 63 for cell in cells):
            return pd.Series(cells, dtype="UInt64")  # rocprofiler's hive id needs all 64 bits.
        return pd.Series([as_text(cell) for cell in cells] if kind is str else cells, dtype=DTYPES[kind])

    return pd.DataFrame({name: column(name) for name in table.columns})


def as_text(cell: Cell) -> str | None:
    if isinstance(cell, datetime):
        return when.iso(cell)
    return None if cell is None else str(cell).lower() if isinstance(cell, bool) else str(cell)


def _as_written(table: Table, for_spreadsheet: bool = False) -> pd.DataFrame:
    def cell(value: Cell) -> Cell:
        if isinstance(value, datetime) or (for_spreadsheet and isinstance(value, bool)):
            return as_text(value)
        if for_spreadsheet and isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS):
            return "'" + value
        return value

    # Reading row by row is faster than column by column, because each row is a separate dictionary.
    rows = [[*map(row.__getitem__, table.columns)] for row in table.rows]
    frame = pd.DataFrame(rows, columns=table.columns, dtype=object)
    for name, cells in zip(table.columns, frame.to_numpy().T.tolist(), strict=True):
        # Most columns need no conversion, as their distinct values show. A set would confuse True with 1.
        if bool in set(map(type, cells)) or any(cell(value) is not value for value in set(cells)):
            frame[name] = pd.Series(list(map(cell, cells)), dtype=object)
    return frame
