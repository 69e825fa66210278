"""Read a table of hosts with a header, as a spreadsheet saves it. Its other columns become labels."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice, product, takewhile
from pathlib import Path
from typing import NamedTuple

from collector import hostsets
from collector.errors import InputError
from collector.inventory import document, secrets
from collector.inventory.model import Fleet, Inventory, Target
from collector.text import one_line

#: The possible names of the column of hosts. If a table has several, the first in this list is used.
HOST_COLUMNS = ("hostname", "host", "hosts", "nodename", "node", "nodes", "name", "fqdn", "server", "device")
SUFFIXES = (".csv", ".tsv")
DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 20
HOST = re.compile(r'[\s"]*[a-zA-Z][\w-]*\[?\d')


class Header(NamedTuple):
    """A table's header row, with its line number."""

    line: int
    delimiter: str
    columns: list[str]
    #: The index of the column of hosts.
    host_column: int


def find_header(text: str, path: Path) -> Header | None:
    """Return the table's header, or None if the text is not a table.

    A title may come before the header. A plain list of hosts has no header, even if one host is called
    `node`.
    """
    is_csv = path.suffix.lower() in SUFFIXES
    lines = [
        (number, line)
        for number, line in enumerate(islice(io.StringIO(text), MAX_TITLE_LINES), 1)
        if line.strip(DELIMITERS + " \n") and not line.lstrip().startswith("#")
    ]
    above_hosts = list(takewhile(lambda numbered_line: not HOST.match(numbered_line[1]), lines))
    # Try spaces as the delimiter last, and from the bottom up, because "Host list" may be a title.
    tries = [*product(DELIMITERS, lines), *product(" ", reversed(above_hosts))]
    for delimiter, (number, line) in tries:
        header = _as_header(number, line, delimiter)
        if not header or (len(header.columns) == 1 and delimiter != " "):
            continue
        name = _without_separators(header.columns[header.host_column])
        if is_csv or name in ("hostname", "nodename"):
            return header
        # The words could also be host names, so accept them only in a row without digits above the hosts.
        is_first_row = (number, line) in above_hosts and number != lines[-1][0]
        if is_first_row and not re.search(r"\d", line) and (delimiter != " " or name == "host"):
            return header
    if is_csv and lines[1:] and re.fullmatch(r"\D+[,;\t]\D+", lines[0][1]):
        raise InputError(f'{path}:{lines[0][0]}: no column of this header is called "host" or "hostname"')
    return None


def _without_separators(column: str) -> str:
    return re.sub("[_-]", "", column)


def _as_header(number: int, line: str, delimiter: str) -> Header | None:
    """Parse a line as a header. Return None if it has no column of hosts."""
    # Brackets, braces and `key: value` belong to the other formats.
    if re.search(r"[\[\]{}=]|: |^\s*-", line) or len(line) > csv.field_size_limit():
        return None
    cells = next(csv.reader([line.rstrip()], delimiter=delimiter, skipinitialspace=True))
    columns = [re.sub(r"[^\w.-]+", "_", cell.lower()).strip("_").removeprefix("label.") for cell in cells]
    plain = list(map(_without_separators, columns))
    name = next((name for name in HOST_COLUMNS if name in plain), None)
    return Header(number, delimiter, columns, plain.index(name)) if name else None


def read(text: str, header: Header, path: Path) -> Inventory:
    """Turn a table of hosts into an inventory, in which the other columns become labels.

    Raise InputError if a row has no host, gives a host two values for a label, or could put a password into
    the wrong column.
    """
    named = [column for column in header.columns if column]
    if repeated := next((column for column in named if named.count(column) > 1), None):
        raise InputError(f'{path}:{header.line}: the column "{repeated}" is there twice')
    secret_columns = list(filter(secrets.may_name_secret, named))
    labels: dict[str, dict[str, str]] = {}
    for number, cells in _rows(text, header, path):
        with document.located(f"{path}:{number}"):
            # A header such as `BMC password` would be two columns, and give the password to the first.
            if secret_columns and header.delimiter == " " and len(list(filter(None, cells))) != len(named):
                raise InputError(
                    f"the row does not have the header's {len(named)} cells, so inv cannot tell which cell"
                    f' is the secret "{secret_columns[0]}";'
                    " separate the cells with commas"
                )
            row = _by_column(cells, header)
            pattern = row.pop(header.columns[header.host_column], "")
            if not pattern or pattern.lower() in ("total", "sum"):
                raise InputError("this row names no host; remove any row of totals or units")
            for host in hostsets.listed(pattern):
                host_labels = labels.setdefault(host, {})
                for name, value in row.items():
                    if host_labels.setdefault(name, value) != value and name not in secret_columns:
                        raise InputError(f'{host} gets two values for "{name}"')
            hostsets.check_total(labels)
    fleet = Fleet(list(labels), labels={host: row for host, row in labels.items() if row})
    return Inventory({host: Target(host) for host in labels}, fleet, [])


def _rows(text: str, header: Header, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's line number and cells. Skip empty rows, comments, and repeats of the header."""
    lines = list(io.StringIO(text))[header.line - 1 :]
    reader = csv.reader(
        (line.lstrip(" ") for line in lines), delimiter=header.delimiter, skipinitialspace=True, strict=True
    )
    try:
        titles = next(reader)
        for raw in reader:
            cells = [one_line(cell) for cell in raw]
            if any(cells) and not cells[0].startswith("#") and raw != titles:
                yield header.line - 1 + reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path}:{header.line - 1 + reader.line_num}: check the quotes: {error}") from error


def _by_column(cells: list[str], header: Header) -> dict[str, str]:
    """Return a row's cells by the names of their columns, without the empty ones."""
    row = {}
    for index, cell in enumerate(cells):
        if not cell:
            continue
        if index >= len(header.columns) or not header.columns[index]:
            raise InputError(
                f"the header has no name for column {index + 1}; add one, or put quotes around"
                " a cell that contains the separator"
            )
        # Undo two escapes: an export's quote before what looks like a formula, and ="007".
        row[header.columns[index]] = re.sub(r"""^'(?=[=+@-])|^="(.*)"$""", r"\1", cell)
    return row
