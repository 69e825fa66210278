"""Write tables as XLSX: a sheet each, in which text stays text."""

import io
import tempfile
from collections.abc import Mapping
from datetime import UTC, datetime

import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from collector.errors import InputError
from reports.rows import Table

MAX_ROWS = 1_048_575  # Excel's limit, without the header row.
MAX_EXACT = 10**15  # Excel keeps 15 digits.
MAX_WIDTH = 60
#: A column's width is chosen from this many of its first rows.
MEASURED_ROWS = 200


def to_xlsx(tables: Mapping[str, Table]) -> bytes:
    """Return a workbook with a sheet for each table.

    It is built in temporary files, since a large fleet's rows would take gigabytes of memory.
    """
    buffer = io.BytesIO()
    try:
        with tempfile.TemporaryDirectory() as folder:
            _write(xlsxwriter.Workbook(buffer, {"constant_memory": True, "tmpdir": folder}), tables)
    except (OSError, FileCreateError) as error:
        why = getattr(error.args[0] if isinstance(error, FileCreateError) else error, "strerror", error)
        raise InputError(f"cannot build the workbook in the folder for temporary files: {why}") from error
    return buffer.getvalue()


def _write(book: xlsxwriter.Workbook, tables: Mapping[str, Table]) -> None:
    """Write the tables into a workbook, and close it."""
    styles = {
        "header": book.add_format({"bold": True}),
        # The text format keeps Excel from turning an edited cell into a number.
        str: book.add_format({"num_format": "@"}),
        int: book.add_format({"num_format": "0"}),
        datetime: book.add_format({"num_format": 'yyyy-mm-dd hh:mm "UTC"'}),
    }
    for name, table in tables.items():
        if len(table.rows) > MAX_ROWS:
            raise InputError(f"{name} has more rows than a sheet can hold; use --where, CSV or Parquet")
        sheet = book.add_worksheet(name)
        sheet.freeze_panes(1, 1)
        sheet.autofilter(0, 0, len(table.rows), len(table.columns) - 1)
        for x, column in enumerate(table.columns):
            longest = max((len(str(row[column] or "")) for row in table.rows[:MEASURED_ROWS]), default=0)
            sheet.set_column(x, x, min(max(longest, len(column) + 2) + 2, MAX_WIDTH))
            sheet.write_string(0, x, column, styles["header"])
        for y, row in enumerate(table.rows, 1):
            for x, cell in enumerate(row[column] for column in table.columns):
                if isinstance(cell, datetime):
                    sheet.write_datetime(y, x, cell.astimezone(UTC).replace(tzinfo=None), styles[datetime])
                elif isinstance(cell, bool):
                    sheet.write_boolean(y, x, cell)
                elif isinstance(cell, int | float) and abs(cell) < MAX_EXACT:
                    sheet.write_number(y, x, cell, styles.get(type(cell)))
                elif cell is not None:
                    sheet.write_string(y, x, _not_markup(str(cell)), styles[str])
    book.close()


def _not_markup(text: str) -> str:
    """Return a text that XlsxWriter will escape. It would take "<r>...</r>" for its own markup."""
    return text + " " if text.startswith("<r>") and text.endswith("</r>") else text
