"""Print for people and for programs. Data goes to stdout, messages to stderr."""

import json
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from collector.text import one_line
from inv.options import Format

if TYPE_CHECKING:
    from reports.rows import Cell, Table

GAP = "  "
SHORT = 24


def note(message: str) -> None:
    print(one_line(message), file=sys.stderr)


def print_json(document: object) -> None:
    from reports import when

    print(json.dumps(document, indent=2, default=when.iso))


def print_table(table: "Table", format: Format, shown: Sequence[str] | None = None) -> None:
    """People get the columns in `shown`, less those that are empty. Programs get all."""
    if format is Format.JSON:
        print_json(table.rows)
    elif format is Format.CSV:
        from reports import formats

        write_data(formats.to_csv(table))
    elif table.rows:
        columns = [
            name for name in shown or table.columns if any(row[name] is not None for row in table.rows)
        ]
        print_columns(([_text(row[name]) for name in columns] for row in table.rows), columns)


def write_data(text: str) -> None:
    """As UTF-8, whatever cron's locale."""
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())


def _text(cell: "Cell") -> str:
    from reports import when

    if isinstance(cell, bool):
        return "yes" if cell else "no"
    return when.local(cell) if isinstance(cell, datetime) else "" if cell is None else str(cell)


def print_columns(
    rows: Iterable[Sequence[str]], header: Sequence[str] | None = None, wrap: bool = True, indent: str = ""
) -> None:
    """A terminal gets cells wrapped to its width. A pipe or a mail gets a row on a line. Nothing is cut."""
    lines = [[one_line(cell) for cell in row] for row in ([header] if header else []) + list(rows)]
    columns = [column for column in zip(*lines, strict=True) if any(column)]
    if not columns:
        return
    if wrap and sys.stdout.isatty():
        _print_to_terminal(list(zip(*columns, strict=True)), bool(header))
        return
    # One long list of hosts should not push every other row aside.
    widths = [max((len(cell) for cell in column if len(cell) <= 60), default=0) for column in columns]
    for line in zip(*columns, strict=True):
        print(indent + GAP.join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def _print_to_terminal(lines: list[tuple[str, ...]], has_header: bool) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console()
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    # Wrap the long columns first. Rich would cut one that may not wrap, so those must surely fit.
    fit = sum(min(width, SHORT) + len(GAP) for width in widths) <= console.width
    table = Table(box=None, pad_edge=False, show_header=has_header)
    for title, width in zip(lines[0], widths, strict=True):
        table.add_column(Text(title if has_header else ""), overflow="fold", no_wrap=fit and width <= SHORT)
    for line in lines[has_header:]:
        table.add_row(*map(Text, line))  # Text, so that no value is taken for markup.
    console.print(table)
