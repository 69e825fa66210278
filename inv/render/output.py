"""Print for people and for programs. Data goes to stdout, messages to stderr."""

import json
import shutil
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from collector.errors import InputError
from collector.text import one_line
from inv.options import Format
from inv.render import colours, layout

if TYPE_CHECKING:
    from reports.rows import Cell, Table


def note(message: str) -> None:
    """Print a message to stderr, after all that has been printed to stdout."""
    # Flush first, so that in a mail or a log the note follows the output that it is about.
    sys.stdout.flush()
    print_error(message)


def print_error(message: str) -> None:
    """Print to stderr without flushing stdout, which may be what failed."""
    print(one_line(message), file=sys.stderr)


def confirm_delivery(has_news: bool) -> None:
    """Flush the output, and raise an error if there is news and stdout is closed.

    Call this before the news is marked as reported, so that it is not lost.
    """
    sys.stdout.flush()
    if has_news and sys.__stdout__ is None:
        raise InputError("standard output is closed, so the news is kept for the next run")


def print_json(document: object) -> None:
    from reports.selection import when

    print(json.dumps(document, indent=2, default=when.iso))


def print_table(table: "Table", format: Format, shown: Sequence[str] | None = None) -> None:
    """Print a table. Text has only the columns in `shown` that are not empty. JSON and CSV have all."""
    if format is Format.JSON:
        print_json(table.rows)
    elif format is Format.CSV:
        from reports.export.csv_format import to_csv

        write_data(to_csv([table]))
    elif table.rows:
        columns = [
            name for name in shown or table.columns if any(row[name] is not None for row in table.rows)
        ]
        print_columns(([_text(row[name]) for name in columns] for row in table.rows), columns)


def write_data(text: str) -> None:
    """Write to stdout as UTF-8, whatever the locale, which under cron may be ASCII."""
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())


def _text(cell: "Cell") -> str:
    """Return a table cell as text for people: yes or no, a local time, or nothing for None."""
    from reports.selection import when

    if cell is None:
        return ""
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    return when.local(cell) if isinstance(cell, datetime) else str(cell)


def print_columns(rows: Iterable[Sequence[str]], header: Sequence[str] | None = None) -> None:
    """Print a table, fitted to the terminal's width. In a pipe, each row is one line. Nothing is cut."""
    if cells := _printable([header, *rows] if header else rows):
        width = _terminal_width()
        print("\n".join(layout.table(cells, width) if width else layout.aligned(cells)))


def print_lines(rows: Iterable[Sequence[str]], indent: str = "") -> None:
    """Print rows that end in a sentence, such as changes. They wrap only on a terminal."""
    if cells := _printable(rows):
        width = _terminal_width()
        lines = layout.lines(cells, width - len(indent)) if width else layout.aligned(cells)
        print("\n".join(indent + line for line in lines))


def _printable(rows: Iterable[Sequence[str]]) -> layout.Rows:
    """Remove control characters and empty columns."""
    columns = zip(*([colours.like(cell, one_line(cell)) for cell in row] for row in rows), strict=True)
    return list(zip(*filter(any, columns), strict=True))


def _terminal_width() -> int | None:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None
