"""Read the sysinfo.csv of Omniperf and rocprofiler-compute as captures, one for each row."""

import contextlib
import csv
import io
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone
from typing import NamedTuple

from collector.capture import PROFILE_SECTION, Capture, Evidence
from collector.errors import InputError
from collector.normalize import sysinfo
from collector.normalize.values import meaningful
from collector.probe.wire import canonical, digest
from collector.records import Profile
from collector.records.profile import FILE

#: These describe the profiled run, and a command line can hold secrets.
NOT_KEPT = {"workload_name", "command", "ip_blocks", "version"}

#: Hours ahead of UTC. The file has only a zone's short name, which some zones share.
ZONES = {
    name: hours
    for names, hours in [
        ("HST", -10), ("AKST", -9), ("PST AKDT", -8), ("MST PDT", -7), ("CST MDT", -6), ("EST CDT", -5),
        ("EDT", -4), ("UTC GMT WET", 0), ("CET BST WEST", 1), ("CEST EET SAST", 2), ("EEST MSK IDT", 3),
        ("IST", 5.5), ("HKT AWST", 8), ("JST KST", 9), ("AEST", 10), ("AEDT", 11), ("NZST", 12), ("NZDT", 13),
    ]
    for name in names.split()
}  # fmt: skip
AMBIGUOUS_ZONES = {"CST", "IST"}

#: What `%c` gives in the C locale, en_US and en_GB, and ISO.
TIME_FORMATS = (
    "%a %b %d %H:%M:%S %Y",
    "%a %d %b %Y %I:%M:%S %p",
    "%a %d %b %Y %H:%M:%S",
    "%Y-%m-%d %H:%M:%S",
)


class Row(NamedTuple):
    capture: Capture
    #: Why its time is only a guess, or is unknown and so set to now.
    doubt: str | None
    dated: bool


def is_sysinfo(text: str) -> bool:
    return _header(text) is not None


def _header(text: str) -> tuple[int, str] | None:
    """Where the header starts, and its delimiter. A title or a blank line may come before it."""
    architecture = "|".join(Profile.column_names("gpu_arch"))
    found = re.search(rf'(?im)(?:^|([,;\t]))[ "]*(?:{architecture})[ "]*(?:([,;\t])|\r?$)', text[:20000])
    if not found or text.lstrip().startswith("{"):
        return None
    return text.rfind("\n", 0, found.start() + bool(not found[1])) + 1, found[1] or found[2] or ","


def read(text: str) -> list[Row]:
    header = _header(text)
    assert header is not None
    start, delimiter = header
    spelling = {name.lower(): name for column in Profile.declared() for name in Profile.column_names(column)}
    reader = csv.reader(
        io.StringIO(text[start:], newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    rows = []
    try:
        names = [spelling.get(name.strip().lower(), name.strip()) for name in next(reader)]
        repeated = [name for name in names if name and names.count(name) > 1]
        if repeated:
            raise InputError(f'the column "{repeated[0]}" is there twice')
        for cells in reader:
            if any(cell.strip() for cell in cells):
                rows.append(_row(names, cells))
    except (csv.Error, InputError) as error:
        raise InputError(f"line {text.count(chr(10), 0, start) + reader.line_num}: {error}") from error
    if not rows:
        raise InputError("this sysinfo.csv has a header and no row")
    return rows


def _row(names: list[str], cells: list[str]) -> Row:
    if len(cells) < len(names) or any(cells[len(names) :]):
        raise InputError(f"the row has {len(cells)} cells and the header {len(names)}; is the file cut off?")
    files = {
        # An export puts a quote before what a spreadsheet would run.
        f"{FILE}/{name}": re.sub(r"^'(?=[=+@-])", "", cell.strip())
        for name, cell in zip(names, cells, strict=False)
        if name and name.lower() not in NOT_KEPT
    }
    body = canonical(vars(Evidence("ok", files=files)))
    key = digest(body)
    capture = Capture(datetime.now(UTC), {PROFILE_SECTION: key}, {key: body}, {})
    row = sysinfo.cells(capture.section(PROFILE_SECTION))
    if not (meaningful(row["hostname"]) or meaningful(row["gpu_arch"])):
        raise InputError("the row has neither a hostname nor a gpu_arch; remove any row of totals or units")
    for column, cell in row.items():
        if meaningful(cell) and sysinfo.typed(column, cell) is None and str(cell).lower() != "nan":
            raise InputError(f'{column} is "{cell}", which is not a plain number')
    taken_at, doubt = _time(row["timestamp"] or "")
    return Row(replace(capture, taken_at=taken_at or capture.taken_at), doubt, bool(taken_at))


def _time(written: str) -> tuple[datetime | None, str | None]:
    """Read `Thu 21 Mar 2024 03:54:18 PM  (CDT)`."""
    clock, _, zone = " ".join(written.split()).removesuffix(")").partition(" (")
    clock = clock.removesuffix(zone).strip() if zone else clock
    offset = re.fullmatch(r"([+-])([01]\d)([0-5]\d)?", zone)
    hours = int(f"{offset[1]}1") * (int(offset[2]) + int(offset[3] or 0) / 60) if offset else ZONES.get(zone)
    doubt = None
    if hours is None or zone in AMBIGUOUS_ZONES:
        doubt = f'took its time zone "{zone}" for UTC{hours or 0:+g}; --at gives another time'
    for time_format in TIME_FORMATS:
        with contextlib.suppress(ValueError):
            instant = datetime.strptime(clock, time_format).replace(
                tzinfo=timezone(timedelta(hours=hours or 0))
            )
            if instant.year > 1970:
                return instant.astimezone(UTC), doubt
    return None, f'cannot read its time "{written}"; give one with --at' if written else None
