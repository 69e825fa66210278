"""When hosts met conditions, laid out for `inv hosts --since`."""

from collections import defaultdict

from collector import hostsets
from inv.options import Format
from inv.render import output
from reports import phrases
from reports.lookups.exposure import Exposure
from reports.selection import when
from reports.selection.spans import OPEN, Span


def print_exposure(found: Exposure, format: Format) -> None:
    rows = [(row, found.intervals[str(row["host"])]) for row in found.hosts.rows]
    if format is Format.JSON:
        output.print_json([{**row, "intervals": [each.document() for each in own]} for row, own in rows])
    elif format is Format.CSV:
        output.print_table(found.table(), format)
    elif rows:
        hosts = defaultdict(list)
        for row, own in rows:
            for start, end, gaps in own:
                remark = f"not read {phrases.some(['..'.join(_days(gap)) for gap in gaps])}" if gaps else ""
                is_retired = row["status"] == "retired"
                hosts[*_days((start, end)), "; ".join(filter(None, ["retired" * is_retired, remark]))].append(
                    str(row["host"])
                )
        lines = (
            [start, end, hostsets.fold(names), remark]
            for (start, end, remark), names in sorted(hosts.items())
        )
        output.print_columns(lines, ["from", "to", "hosts", ""])


def _days(span: Span) -> tuple[str, str]:
    return when.local(span[0])[:10], "now" if span[1] == OPEN else when.local(span[1])[:10]
