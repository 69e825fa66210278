"""Rows of text as aligned lines. No word is ever cut or broken, so that any value can be copied."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from inv.render import colours

GAP = "  "
INDENT = "    "
#: A longer cell does not widen its column, so that one long list of hosts does not shift every other row.
LONGEST_PADDED = 60
#: Columns and sentences are never wrapped to less than these widths.
NARROWEST_COLUMN = 12
NARROWEST_SENTENCE = 36

Rows = Sequence[Sequence[str]]


def aligned(rows: Rows) -> list[str]:
    """Put each row on one line, however long."""
    widths = _padded_widths(rows)
    return [_joined(row, widths) for row in rows]


def lines(rows: Rows, width: int) -> Iterator[str]:
    """Lay out rows whose last cell is a sentence.

    A long sentence wraps within its column. If that column is too narrow, the sentence goes below the row.
    """
    all_widths = _padded_widths(rows)
    widths = all_widths[:-1]
    start = sum(widths) + len(GAP) * len(widths)
    for row in rows:
        *head, text = row
        uncoloured = [str(cell) for cell in row]
        if not head or len(_joined(uncoloured, all_widths)) <= width:
            yield _joined(row, all_widths)
        elif width - start >= NARROWEST_SENTENCE and max(map(len, head)) <= LONGEST_PADDED:
            yield from _wrapped_row([*head, text], [*widths, width - start])
        else:
            yield _joined(head, widths if start <= width else [0] * len(head))
            yield from (INDENT + colours.painted(line) for line in _wrap(text, width - len(INDENT)))


def table(rows: Rows, width: int) -> Iterator[str]:
    """Lay out a table within a width, wrapping its cells at spaces.

    Columns that still do not fit go into a further table below, which repeats the first column.
    """
    columns = list(zip(*rows, strict=True))
    least = [_least_width(column) for column in columns]
    # A long last word, such as a list of hosts, can run over the edge and harm no other column.
    if least[-1] > 2 * NARROWEST_COLUMN:
        least[-1] = NARROWEST_COLUMN
    for number, group in enumerate(_column_groups(least, width)):
        full_widths = [max(map(len, columns[index])) for index in group]
        widths = _narrowed(full_widths, [least[index] for index in group], width)
        if number:
            yield ""
        for row in rows:
            yield from _wrapped_row([row[index] for index in group], widths)


def _narrowed(full_widths: Sequence[int], least_widths: Sequence[int], table_width: int) -> list[int]:
    """Return the columns' widths, with the widest narrowed until the table fits or all are at their least."""
    widths = list(full_widths)
    excess = sum(widths) + len(GAP) * (len(widths) - 1) - table_width
    for _ in range(excess):
        can_shrink = [index for index, width in enumerate(widths) if width > least_widths[index]]
        if not can_shrink:
            break
        widths[max(can_shrink, key=widths.__getitem__)] -= 1
    return widths


def _least_width(column: Sequence[str]) -> int:
    """Return the narrowest that a column may be wrapped to. No word is ever broken."""
    longest_word = max((len(word) for cell in column for word in cell.split()), default=0)
    return max(longest_word, min(max(map(len, column)), NARROWEST_COLUMN))


def _column_groups(least: Sequence[int], width: int) -> list[list[int]]:
    """Split the columns into tables that each fit the width, and return the indexes of each table's columns.

    `least` has each column's least width. Every table starts with column 0.
    """
    groups = [[0]]
    for index in range(1, len(least)):
        taken = sum(least[column] + len(GAP) for column in groups[-1])
        if len(groups[-1]) > 1 and taken + least[index] > width:
            groups.append([0])
        groups[-1].append(index)
    return groups


def _padded_widths(rows: Rows) -> list[int]:
    """Return each column's width: that of its longest cell, ignoring very long ones."""
    return [
        max((len(cell) for cell in column if len(cell) <= LONGEST_PADDED), default=0)
        for column in zip(*rows, strict=True)
    ]


def _wrapped_row(row: Sequence[str], widths: Sequence[int]) -> Iterator[str]:
    cells = [_wrap(cell, width) for cell, width in zip(row, widths, strict=True)]
    return (_joined(line, widths) for line in zip_longest(*cells, fillvalue=""))


def _wrap(text: str, width: int) -> list[str]:
    """Wrap a text at spaces into lines of this width. Each line keeps the text's colour."""
    if len(text) <= width:
        return [text]
    parts = textwrap.wrap(text, max(width, 1), break_long_words=False, break_on_hyphens=False)
    return [colours.like(text, part) for part in parts]


def _joined(cells: Sequence[str], widths: Sequence[int]) -> str:
    """Return one line of a table: its cells, coloured and padded to the widths of their columns."""
    padded = [
        colours.painted(cell) + " " * (width - len(cell)) for cell, width in zip(cells, widths, strict=True)
    ]
    return GAP.join(padded).rstrip()
