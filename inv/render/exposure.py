"""When hosts met conditions, laid out for `inv hosts --since`."""

from collections import defaultdict

from collector import hostsets
from inv.options import Format
from inv.render import output
from reports import phrases
from reports.lookups.exposure import Exposure
from reports.selection import when
from reports.selection.spans import OPEN, Span


def print_exposure(exposure: Exposure, format: Format) -> None:
    """Print each host with the intervals in which it met the conditions."""
    if format is Format.JSON:
        documents = []
        for row in exposure.hosts.rows:
            intervals = exposure.intervals[str(row["host"])]
            documents.append({**row, "intervals": [interval.document() for interval in intervals]})
        output.print_json(documents)
    elif format is Format.CSV:
        output.print_table(exposure.table(), format)
    elif exposure.hosts.rows:
        _print_text(exposure)


def _print_text(exposure: Exposure) -> None:
    """Print one line for all hosts whose intervals have the same days and the same remark."""
    hosts_by_line = defaultdict(list)
    for row in exposure.hosts.rows:
        host = str(row["host"])
        for start, end, gaps in exposure.intervals[host]:
            remarks = ["retired"] if row["status"] == "retired" else []
            if gaps:
                remarks.append(f"not read {phrases.some(['..'.join(_days(gap)) for gap in gaps])}")
            hosts_by_line[*_days((start, end)), "; ".join(remarks)].append(host)
    lines = [
        [start, end, hostsets.fold(hosts), remark]
        for (start, end, remark), hosts in sorted(hosts_by_line.items())
    ]
    output.print_columns(lines, ["from", "to", "hosts", ""])


def _days(span: Span) -> tuple[str, str]:
    return when.local_day(span[0]), "now" if span[1] == OPEN else when.local_day(span[1])
