"""Failure rates and availability, laid out for `inv reliability`."""

from collections.abc import Sequence

from inv.options import Format
from inv.render import output
from reports import phrases
from reports.reliability import Availability, Rate, Reliability, wording
from reports.reliability.grouping import Grouping
from reports.rows import Table
from reports.selection import when

#: Text has only this many of the hosts, and of the parts, that fail again and again.
MAX_REPEATS = 10


def print_reliability(reliability: Reliability, grouping: Grouping, format: Format) -> None:
    """Print the failure rates. Text and JSON also have availability and repeated failures."""
    rates = reliability.rates(grouping)
    if format is Format.JSON:
        output.print_json(_document(reliability, grouping, rates))
        return
    if format is Format.CSV:
        output.print_table(Table(list(Rate._fields), [rate._asdict() for rate in rates]), format)
    else:
        _print_rates(rates, grouping)
        _print_availability(reliability.availability(grouping))
        _print_repeats(reliability)
    for note in reliability.notes():
        output.note(f"note: {note}")


def _document(reliability: Reliability, grouping: Grouping, rates: Sequence[Rate]) -> dict[str, object]:
    """Return the JSON output of `inv reliability`."""
    first, last = reliability.data_span or (None, None)
    return {
        "first_observation": first,
        "last_observation": last,
        "by": grouping.field,
        "parts": [rate._asdict() for rate in rates],
        "availability": [row._asdict() for row in reliability.availability(grouping)],
        "repeat_hosts": [row._asdict() for row in reliability.repeat_hosts()],
        "repeat_parts": [row._asdict() for row in reliability.repeat_parts()],
        "notes": reliability.notes(),
    }


def _print_rates(rates: Sequence[Rate], grouping: Grouping) -> None:
    """Print the table of failure rates, with a row for each type of part and each group."""
    header = [
        "type",
        grouping.field or "",
        "part-days",
        "failures",
        "replaced",
        "for each part-year",
        "repair",
        "",
    ]
    rows = [
        [
            rate.type,
            rate.group or "",
            f"{rate.part_days:,.0f}",
            str(rate.failures),
            str(rate.replaced),
            wording.rate(rate),
            wording.days(rate.median_repair_days),
            "worse than the rest" if rate.worse else "",
        ]
        for rate in rates
    ]
    if rows:
        output.print_columns(rows, header)


def _print_availability(rows: Sequence[Availability]) -> None:
    if rows:
        print()
    output.print_lines([row.group or "", wording.availability(row)] for row in rows)


def _print_repeats(reliability: Reliability) -> None:
    """Print the hosts and the parts that have failed more than once, the worst first."""
    hosts, parts = reliability.repeat_hosts(), reliability.repeat_parts()
    if hosts:
        print(
            f"\n{phrases.counted(len(hosts), 'host')} had trouble more than once{_limit_remark(len(hosts))}:"
        )
        rows = [[row.host, wording.troubles(row), f"last on {when.local_day(row.last_at)}"] for row in hosts]
        output.print_lines(rows[:MAX_REPEATS], indent="  ")
    if parts:
        print(f"\n{phrases.counted(len(parts), 'part')} failed more than once{_limit_remark(len(parts))}:")
        rows = [[row.host, row.type, row.component, row.serial or "", wording.repeats(row)] for row in parts]
        output.print_lines(rows[:MAX_REPEATS], indent="  ")


def _limit_remark(count: int) -> str:
    """Return the remark that only the worst rows are shown, or an empty text if all `count` are."""
    return f". These are the worst {MAX_REPEATS} (--format json lists all)" if count > MAX_REPEATS else ""
