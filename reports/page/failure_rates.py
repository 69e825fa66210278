"""The page's section on reliability: a year's failure rates, each with its interval."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from collector.inventory.model import Fleet
from collector.schema import Gpu, Label
from db.queries import Connection
from reports import phrases, reliability
from reports.reliability import Rate, Reliability, wording
from reports.reliability.grouping import FieldGrouping, Grouping
from reports.selection import labels

SPAN = timedelta(days=365)
#: Besides these, GPUs are compared by the first few labels that have several values.
GPU_FIELDS = {"gpu.model": "model", "gpu.vbios": "VBIOS"}
MAX_LABELS = 3
MAX_BARS = 12
MAX_REPEATS = 10


@dataclass(frozen=True)
class Bar:
    label: str
    text: str
    is_worse: bool
    #: The ends of the interval and the rate itself, in percent of the chart's width.
    low: float
    rate: float
    high: float


@dataclass(frozen=True)
class Chart:
    title: str
    bars: list[Bar]
    #: The number of groups that have no bar.
    left_out: int
    #: The rate at the chart's right edge.
    scale: str


@dataclass(frozen=True)
class Section:
    charts: list[Chart]
    availability: list[str]
    #: Each host that has had trouble again and again, or whose part has, with that in words.
    repeats: list[tuple[str, str]]
    notes: list[str]


def of_fleet(
    connection: Connection, hosts: Sequence[str] | None, end: datetime, fleet: Fleet | None
) -> Section:
    """Return the page's section on failure rates and availability, for the year up to `end`."""
    year = reliability.gather(connection, hosts, (end - SPAN, end), fleet)
    rates = year.rates(Grouping())
    charts = [_chart("By type of part", [(phrases.noun(rate.type), rate) for rate in rates])]
    if any(rate.failures for rate in rates if rate.type == Gpu.subject):
        charts += _gpu_charts(connection, year, end)
    repeats = [(row.host, wording.troubles(row)) for row in year.repeat_hosts()[:MAX_REPEATS]]
    for part in year.repeat_parts()[:MAX_REPEATS]:
        name = f"{phrases.noun(part.type)} {part.serial or part.component}"
        repeats.append((part.host, f"{name}: {wording.repeats(part)}"))
    availability = list(map(wording.availability, year.availability(Grouping())))
    return Section([chart for chart in charts if chart.bars], availability, repeats, year.notes())


def _gpu_charts(connection: Connection, year: Reliability, end: datetime) -> Iterator[Chart]:
    """Yield a chart of GPU failure rates for each field or label that divides the GPUs into groups."""
    titles = GPU_FIELDS | {f"{Label.open_prefix}.{name}": name for name in _varied_labels(connection, end)}
    for field, title in titles.items():
        all_rates = year.rates(FieldGrouping(connection, field, end))
        rates = [rate for rate in all_rates if rate.type == Gpu.subject]
        if len(rates) > 1:
            rates.sort(key=lambda rate: -(rate.low or 0))
            yield _chart(f"GPUs by {title}", [(str(rate.group), rate) for rate in rates])


def _varied_labels(connection: Connection, end: datetime) -> list[str]:
    """Return the first few labels whose values differ between hosts."""
    values = defaultdict(set)
    for host_labels in labels.at(connection, end).values():
        for name, value in host_labels.items():
            values[name].add(value)
    return sorted(name for name in values if len(values[name]) > 1)[:MAX_LABELS]


def _chart(title: str, labelled_rates: Sequence[tuple[str, Rate]]) -> Chart:
    """Return a bar chart of failure rates, each with its confidence interval.

    Rates without enough data are skipped, and at most `MAX_BARS` are shown.
    """
    measured = [(label, rate) for label, rate in labelled_rates if rate.high]
    shown = measured[:MAX_BARS]
    # A group with few parts and no failure has a vast interval, which must not flatten all the others.
    highs = [rate.high or 0 for _, rate in shown if rate.failures] or [rate.high or 0 for _, rate in shown]
    scale = max(highs, default=1)
    bars = [_bar(label, rate, scale) for label, rate in shown]
    return Chart(title, bars, len(measured) - len(shown), wording.number(scale))


def _bar(label: str, rate: Rate, scale: float) -> Bar:
    """Return one bar of a chart of failure rates. `scale` is the rate at the chart's right edge."""

    def percent(value: float | None) -> float:
        return min(100, 100 * (value or 0) / scale)

    failures = phrases.counted(rate.failures, "failure")
    text = f"{wording.rate(rate)}; {failures} in {rate.part_days:,.0f} part-days"
    if rate.median_repair_days is not None:
        text += f"; repaired in {wording.days(rate.median_repair_days)}"
    return Bar(label, text, rate.worse, percent(rate.low), percent(rate.annual_rate), percent(rate.high))
