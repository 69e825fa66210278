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


def recognises(file: Input) -> bool:
    return _header(_with_newlines(file.text[:20000])) is not None


def _with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _header(text: str) -> tuple[int, str] | None:
    """Where the header starts, and its delimiter. A title or a blank line may come before it."""
    architecture = "|".join(Sysinfo.column_names("gpu_arch"))
    found = re.search(rf'(?im)(?:^|([,;\t]))[ "]*(?:{architecture})[ "]*(?:([,;\t])|$)', text[:20000])
    if not found or text.lstrip().startswith("{"):
        return None
    return text.rfind("\n", 0, found.start() + (not found[1])) + 1, found[1] or found[2] or ","


def read(file: Input) -> list[FileCapture]:
    text = _with_newlines(file.text)
    header = _header(text)
    assert header is not None
    start, delimiter = header
    spelling = {name.lower(): name for name in COLUMNS}
    reader = csv.reader(
        io.StringIO(text[start:], newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    rows, lines = [], _unwrapped(reader, delimiter)
    try:
        names = [spelling.get(name.strip().lower(), name.strip()) for name in next(lines)]
        while names and not names[-1]:
            names.pop()
        repeated = [name for name, count in Counter(names).items() if name and count > 1]
        if repeated:
            raise InputError(f'the column "{repeated[0]}" is there twice')
        for cells in lines:
            if any(cell.strip() for cell in cells):
                rows.append(_row(names, cells, delimiter))
    except (csv.Error, InputError) as error:
        raise InputError(f"line {text.count(chr(10), 0, start) + reader.line_num}: {error}") from error
    if not rows:
        raise InputError("this sysinfo.csv has a header and no row")
    return rows


def _unwrapped(lines: Iterator[list[str]], delimiter: str) -> Iterator[list[str]]:
    """A spreadsheet that expects another delimiter puts each line in one cell, and saves it in quotes."""
    for cells in lines:
        yield next(csv.reader(cells, delimiter=delimiter, strict=True)) if len(cells) == 1 else cells


def _row(names: list[str], cells: list[str], delimiter: str) -> FileCapture:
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
    taken_at, warning = _time(row["timestamp"] or "")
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
            raise InputError(
                f'{column} is "{cell}", which a spreadsheet made of something else; use the original file'
            )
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


def _plain_number(cell: str, whole: bool, delimiter: str) -> str:
    """Read 1638,4 and 1.638,4 and 1,638.4 and 1.6384E+03."""
    if re.fullmatch(r"[0-9](?:[.,][0-9]{1,20})?[eE]\+?[0-9]{1,2}", cell):
        value = Decimal(cell.replace(",", "."))
        if int(value.as_tuple().exponent) > (0 if whole else -1):
            raise InputError("a spreadsheet has rounded; use the original file")
        cell = f"{value:f}"
    else:
        if found := re.fullmatch(r"[1-9][0-9]{0,2}([.,])([0-9]{3})", cell):
            if not whole and found[1] == "." and delimiter == ",":
                return cell
            if not whole or found[2] == "000":
                raise InputError("can be read in two ways; save it without thousands separators")
        # A no-break space that Windows saved in its own code page has become U+FFFD.
        if found := re.fullmatch(
            r"([1-9]\d{0,2}([.,'\u2019\ufffd\s])\d{3}(?:\2\d{3})*)((?!\2)[.,]\d+)?", cell
        ):
            cell = found[1].replace(found[2], "") + (found[3] or "")
    cell = cell.replace(",", ".")
    return re.sub(r"\.00+$", "", cell) if whole else cell


def _time(written: str) -> tuple[datetime | None, str | None]:
    """Read `Thu 21 Mar 2024 03:54:18 PM  (CDT)`."""
    clock, _, zone = " ".join(written.split()).removesuffix(")").partition(" (")
    clock = clock.removesuffix(zone).strip() if zone else clock
    taken_at, warning = times.in_zone(clock, zone)
    return taken_at, warning if taken_at else times.unreadable(written) if written else None
