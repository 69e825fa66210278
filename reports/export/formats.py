"""Give tables as DataFrames, and write them as JSON, JSON Lines and Parquet, through pandas."""

from datetime import datetime
from typing import Any

import pandas as pd

from reports.export.csv_format import as_text
from reports.rows import Table

#: These dtypes are nullable, so that one missing value does not turn 304 into 304.0.
DTYPES: dict[type, str] = {
    str: "string",
    int: "Int64",
    float: "Float64",
    bool: "boolean",
    datetime: "datetime64[us, UTC]",
}


def to_json(table: Table) -> str:
    return _for_json(table).to_json(orient="records", indent=2) + "\n"


def to_json_lines(table: Table) -> str:
    return _for_json(table).to_json(orient="records", lines=True) if table.rows else ""


def to_parquet(table: Table) -> bytes:
    return to_frame(table).to_parquet(index=False)


def to_frame(table: Table) -> pd.DataFrame:
    """Return a table as a DataFrame in which each column has its declared type."""
    return pd.DataFrame({name: _series(table, name) for name in table.columns})


def _series(table: Table, column: str) -> "pd.Series[Any]":
    """Return one column of a table as a pandas Series of the column's declared type."""
    column_type = table.type_of(column)
    cells = [row[column] for row in table.rows]
    if column_type is str:
        return pd.Series(list(map(as_text, cells)), dtype=DTYPES[str])
    if column_type is int and any(isinstance(cell, int) and cell >= 1 << 63 for cell in cells):
        return pd.Series(cells, dtype="UInt64")  # rocprofiler's hive id needs all 64 bits.
    return pd.Series(cells, dtype=DTYPES[column_type])


def _for_json(table: Table) -> pd.DataFrame:
    """Return a table as a DataFrame that keeps each cell's own type, but has its times as text."""
    # Reading row by row is faster than column by column, because each row is a separate dictionary.
    rows = [[*map(row.__getitem__, table.columns)] for row in table.rows]
    frame = pd.DataFrame(rows, columns=table.columns, dtype=object)
    for name, cells in zip(table.columns, frame.to_numpy().T.tolist(), strict=True):
        if datetime in set(map(type, cells)):
            texts = [as_text(cell) if isinstance(cell, datetime) else cell for cell in cells]
            frame[name] = pd.Series(texts, dtype=object)
    return frame
