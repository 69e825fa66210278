"""Read the sysinfo.csv of Omniperf and rocprofiler-compute as captures, one for each row."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal

from collector.capture import Capture, Evidence
from collector.errors import InputError
from collector.ingest import times
from collector.ingest.reader import FileCapture, Input
from collector.normalize.values import clean, meaningful
from collector.schema import Sysinfo
from collector.schema.subjects.sysinfo import FILE
from collector.sources import sysinfo

KIND = "a sysinfo.csv"
#: These columns are dropped: they describe the profiled run, and a command line can hold secrets.
NOT_KEPT = {"workload_name", "command", "ip_blocks", "version"}

COLUMNS = {name: column for column in Sysinfo.declared() for name in Sysinfo.column_names(column)}

#: This matches a name or version that a spreadsheet has turned into a date, number, error or boolean.
DESTROYED = re.compile(
    r"\d\d?[./-]\d\d?[./-]\d{4}|\d+/\d+/\d+|\d{4}-\d\d-\d\d(?: [\d:]+)?"
    r"|\d(?:[.,]\d+)?E[+-]\d+|\d+,\d+|#+|#[A-Z/0]+[!?]|TRUE|FALSE|WAHR|FALSCH"
)
#: This matches a version turned into a date: with a short year, as a day count, or as 06. Okt or Jun-10.
DESTROYED_VERSION = re.compile(
    r"0\d\.\d\d\.\d\d|\d\d\.0\d\.\d\d|\d{5}|\d\d?[-. ]+[^\W\d]{3}([- ]\d+)?|[^\W\d]{3}[- ]\d+"
)


#: The header must be within this many characters of the file's start.
MAX_HEADER_OFFSET = 20_000


def recognises(file: Input) -> bool:
    return _header(_with_newlines(file.text[:MAX_HEADER_OFFSET])) is not None


def _with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _header(text: str) -> tuple[int, str] | None:
    """Return the offset of the header line and its delimiter, or None if the text has no such header.

    The header is the line with the architecture's column. A title or a blank line may come before it.
    """
    architecture = "|".join(Sysinfo.column_names("gpu_arch"))
    column = re.search(
        rf'(?im)(?:^|([,;\t]))[ "]*(?:{architecture})[ "]*(?:([,;\t])|$)', text[:MAX_HEADER_OFFSET]
    )
    if not column or text.lstrip().startswith("{"):
        return None
    delimiter_before, delimiter_after = column.groups()
    line_start = text.rfind("\n", 0, column.start()) + 1
    return line_start, delimiter_before or delimiter_after or ","


def read(file: Input) -> list[FileCapture]:
    """Return a capture for each row. An error names the line that it is about."""
    text = _with_newlines(file.text)
    header = _header(text)
    assert header is not None
    start, delimiter = header
    reader = csv.reader(
        io.StringIO(text[start:], newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    rows = _unwrapped(reader, delimiter)
    captures = []
    try:
        names = _column_names(next(rows))
        for cells in rows:
            if any(cell.strip() for cell in cells):
                captures.append(_row_capture(names, cells, delimiter))
    except (csv.Error, InputError) as error:
        line_number = text.count("\n", 0, start) + reader.line_num
        raise InputError(f"line {line_number}: {error}") from error
    if not captures:
        raise InputError("this sysinfo.csv has a header and no row")
    return captures


def _column_names(header_cells: list[str]) -> list[str]:
    """Return the header's names in their usual spelling. Raise InputError if one is repeated."""
    spelling = {name.lower(): name for name in COLUMNS}
    names = [spelling.get(cell.strip().lower(), cell.strip()) for cell in header_cells]
    while names and not names[-1]:
        names.pop()
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    if repeated:
        raise InputError(f'the column "{repeated[0]}" is there twice')
    return names


def _unwrapped(lines: Iterator[list[str]], delimiter: str) -> Iterator[list[str]]:
    """Yield the rows, and split again any row that has only one cell.

    A spreadsheet that expects another delimiter puts each line in one cell, and saves it in quotes.
    """
    for cells in lines:
        yield next(csv.reader(cells, delimiter=delimiter, strict=True)) if len(cells) == 1 else cells


def _row_capture(names: list[str], cells: list[str], delimiter: str) -> FileCapture:
    """Turn a row of sysinfo.csv into a capture, which has each cell as a file named after its column."""
    if len(cells) < len(names) or any(cell.strip() for cell in cells[len(names) :]):
        raise InputError(f"the row has {len(cells)} cells and the header {len(names)}; is the file cut off?")
    files = {
        f"{FILE}/{name}": _as_first_written(COLUMNS.get(name), cell, delimiter)
        for name, cell in zip(names, cells, strict=False)
        if name and name.lower() not in NOT_KEPT
    }
    evidence = Evidence("ok", files=files)
    row = sysinfo.cells(evidence)
    if not (meaningful(row["hostname"]) or meaningful(row["gpu_arch"])):
        raise InputError("the row has neither a hostname nor a gpu_arch; remove any row of totals or units")
    taken_at, warning = _parse_time(row["timestamp"] or "")
    return FileCapture(
        Capture.of_sections({sysinfo.SYSINFO.name: evidence}, taken_at), bool(taken_at), warning
    )


def _as_first_written(column: str | None, cell: str, delimiter: str) -> str:
    """Undo what a spreadsheet did to a cell, or refuse the cell if its value is lost."""
    # Undo two escapes: an export's quote before what looks like a formula, and ="007" around a text.
    cell = re.sub(r"""^'(?=[=+@-])|^="(.*)"$""", r"\1", cell.strip())
    if column is None or column == "timestamp" or not meaningful(clean(cell)):
        return cell
    if cell == "#N/A":
        return "N/A"
    value_type = Sysinfo.declared()[column].value_type
    if value_type is str:
        if DESTROYED.fullmatch(cell) or (column.endswith("_version") and DESTROYED_VERSION.fullmatch(cell)):
            raise InputError(f'{column} is "{cell}", so a spreadsheet has changed it; use the original file')
        return cell
    if cell.lower() == "nan":
        return cell
    try:
        plain = _plain_number(cell, value_type is int, delimiter)
        if sysinfo.typed(column, plain) is None:
            raise InputError("is not a plain number")
    except InputError as error:
        raise InputError(f'{column} is "{clean(cell)}", which {error}') from error
    return plain


def _plain_number(cell: str, is_integer: bool, delimiter: str) -> str:
    """Return a number such as 1638,4 or 1.638,4 or 1,638.4 or 1.6384E+03 in the plain form 1638.4."""
    if re.fullmatch(r"[0-9](?:[.,][0-9]{1,20})?[eE]\+?[0-9]{1,2}", cell):
        value = Decimal(cell.replace(",", "."))
        if int(value.as_tuple().exponent) > (0 if is_integer else -1):
            raise InputError("a spreadsheet has rounded; use the original file")
        cell = f"{value:f}"
    else:
        # In a number such as 1.638, the mark may be a decimal point or a thousands separator.
        if ambiguous := re.fullmatch(r"[1-9][0-9]{0,2}([.,])([0-9]{3})", cell):
            mark, last_digits = ambiguous.groups()
            if not is_integer and mark == "." and delimiter == ",":
                return cell
            if not is_integer or last_digits == "000":
                raise InputError("can be read in two ways; save it without thousands separators")
        cell = _without_thousands_separators(cell)
    cell = cell.replace(",", ".")
    return re.sub(r"\.00+$", "", cell) if is_integer else cell


def _without_thousands_separators(cell: str) -> str:
    """Return 1,638.4 as 1638.4, and 1.638,4 as 1638,4."""
    # A no-break space that Windows saved in its own code page has become U+FFFD.
    number = re.fullmatch(r"([1-9]\d{0,2}([.,'\u2019\ufffd\s])\d{3}(?:\2\d{3})*)((?!\2)[.,]\d+)?", cell)
    if not number:
        return cell
    integer_part, separator, fraction = number.groups()
    return integer_part.replace(separator, "") + (fraction or "")


def _parse_time(written: str) -> tuple[datetime | None, str | None]:
    """Parse a time such as `Thu 21 Mar 2024 03:54:18 PM  (CDT)`. Return it and any warning about it."""
    clock, _, zone = " ".join(written.split()).removesuffix(")").partition(" (")
    clock = clock.removesuffix(zone).strip() if zone else clock
    taken_at, warning = times.in_zone(clock, zone)
    if taken_at:
        return taken_at, warning
    return None, times.unreadable(written) if written else None
