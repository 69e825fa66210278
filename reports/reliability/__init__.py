"""Failure rates, availability, time to repair, and the hosts and parts that fail again and again."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import median
from typing import NamedTuple

from collector import hostsets
from collector.inventory.model import Fleet
from collector.schema import DEVICE_SUBJECTS
from db.queries import Connection, bookmarks, observations, outages
from db.queries import service as stored_service
from db.queries.outages import Outage
from reports import ledger
from reports.reliability import failures, poisson
from reports.reliability.failures import Failure
from reports.reliability.grouping import Group, Grouping
from reports.reliability.service import DAY, HOST, Replacement, Service, replacements
from reports.selection import source_status, state, when
from reports.selection.spans import EVER, Bounds, Span

DAYS_A_YEAR = 365.25
TYPES = [*(subject.subject for subject in DEVICE_SUBJECTS), HOST]


class Rate(NamedTuple):
    """The failures of one type of part in one group."""

    type: str
    group: Group
    part_days: float
    failures: int
    replaced: int
    #: Failures for each part-year, and the exact 95% interval of that. They are None without any part-days.
    annual_rate: float | None
    low: float | None
    high: float | None
    median_repair_days: float | None
    #: True if its whole interval is above that of all other groups together.
    worse: bool = False


class Availability(NamedTuple):
    group: Group
    #: The days on which a host was tried, and on which it answered, added up over the hosts.
    nights: int
    answered: int
    share: float | None
    outages: int
    median_outage_days: float | None


class RepeatHost(NamedTuple):
    host: str
    failures: int
    outages: int
    last_at: datetime


class RepeatPart(NamedTuple):
    type: str
    serial: str | None
    #: Where it failed last.
    host: str
    component: str
    failures: int
    last_at: datetime
    causes: str


@dataclass(frozen=True)
class Reliability:
    """What happened to some hosts within a span of time. Each method counts it in another way."""

    host_ids: dict[str, int]
    span: Span
    service: Service
    failures: list[Failure]
    replacements: list[Replacement]
    #: The outages that began within the span.
    outages: list[Outage]
    nights: stored_service.Nights
    #: Set if the ledger began later than the observations, as in an archive of an older release.
    findings_since: datetime | None

    @property
    def data_span(self) -> Span | None:
        """The times of the first and the last capture within the span."""
        spans = self.service.observed(None).values()
        return (min(first for first, _ in spans), max(last for _, last in spans)) if spans else None

    def rates(self, grouping: Grouping) -> list[Rate]:
        """Return the failure rate of each type of part, such as GPUs, in each group, such as each rack."""
        days = self.service.part_days(grouping)
        failures_by_row = defaultdict(list)
        for failure in self.failures:
            host, part_type, component = failure.place
            group = grouping.at(self.host_ids[host], component, failure.start)
            failures_by_row[part_type, group].append(failure)
        replaced = Counter(
            (old.type, grouping.at(old.host_id, old.component, old.at)) for old in self.replacements
        )
        keys = days.keys() | failures_by_row.keys()
        rates = []
        for part_type in [grouping.subject.subject] if grouping.subject else TYPES:
            of_type = sorted((key for key in keys if key[0] == part_type), key=lambda key: _order(key[1]))
            rows = [_rate(*key, days.get(key, 0), failures_by_row[key], replaced[key]) for key in of_type]
            rates += _with_verdicts(rows)
        return rates

    def availability(self, grouping: Grouping) -> list[Availability]:
        """Return, for each group of hosts, on what share of nights they answered, and their outages.

        A host counts for the group that it was in at the end of the period.
        """
        host_grouping = Grouping() if grouping.subject else grouping
        groups = {
            host: host_grouping.at(host_id, None, self.span[1]) for host, host_id in self.host_ids.items()
        }
        answered, missed = Counter[Group](), Counter[Group]()
        for host, host_id in self.host_ids.items():
            answered[groups[host]] += self.nights.answered[host_id]
            missed[groups[host]] += self.nights.missed[host_id]
        outages_by_group = defaultdict(list)
        for outage in self.outages:
            outages_by_group[groups[outage.host]].append(outage)
        rows = []
        for group in sorted(answered + missed, key=_order):
            nights, group_outages = answered[group] + missed[group], outages_by_group[group]
            length = _median_days((outage.start, outage.end) for outage in group_outages if outage.end)
            share = answered[group] / nights
            rows.append(Availability(group, nights, answered[group], share, len(group_outages), length))
        return rows

    def repeat_hosts(self) -> list[RepeatHost]:
        """Return the hosts with several failures or outages, the worst first.

        Failures that began at the same time count as one.
        """
        failure_times, outage_times = defaultdict(set), defaultdict(set)
        for failure in self.failures:
            failure_times[failure.place.host].add(failure.start)
        for outage in self.outages:
            outage_times[outage.host].add(outage.start)
        rows = []
        for host in failure_times.keys() | outage_times.keys():
            times = [*failure_times[host], *outage_times[host]]
            if len(times) > 1:
                rows.append(RepeatHost(host, len(failure_times[host]), len(outage_times[host]), max(times)))
        return sorted(rows, key=lambda row: (-row.failures - row.outages, hostsets.natural_order(row.host)))

    def repeat_parts(self) -> list[RepeatPart]:
        """Return the parts that failed several times, in any hosts, the worst first."""
        by_part = defaultdict(list)
        for failure in self.failures:
            if failure.place.component:
                by_part[failure.place.type, failure.serial or failure.place].append(failure)
        rows = []
        for part_failures in by_part.values():
            count, last = len({failure.start for failure in part_failures}), part_failures[-1]
            causes = ", ".join(dict.fromkeys(cause for failure in part_failures for cause in failure.causes))
            host, part_type, component = last.place
            if count > 1:
                rows.append(RepeatPart(part_type, last.serial, host, component, count, last.start, causes))
        return sorted(rows, key=lambda row: (-row.failures, hostsets.natural_order(row.host), row.component))

    def notes(self) -> list[str]:
        """Return the limits of these figures, in sentences."""
        if self.data_span is None:
            return ["no host was read within that time"]
        first, last = (when.local_day(at) for at in self.data_span)
        notes = [f"there is data from {first} to {last}"]
        if self.findings_since and self.findings_since > self.data_span[0]:
            notes.append(
                f"findings are recorded only since {when.local_day(self.findings_since)}. Before"
                " that day, only incidents and the faults that were not yet repaired are counted, so the"
                " failure rates are too low"
            )
        notes.append("a nightly scan misses the outages and faults that begin and end between two nights")
        return notes


def gather(
    connection: Connection, hosts: Sequence[str] | None, bounds: Bounds, fleet: Fleet | None
) -> Reliability:
    """Load what happened within a span of time. Hosts that have been retired since count too."""
    span = bounds[0] or EVER, when.at_most_now(bounds[1])
    host_ids = observations.host_ids(connection, state.select_hosts(connection, hosts, with_retired=True))
    all_outages = outages.of_source(connection, source_status.HOST.source, span[1])
    first_update = bookmarks.load(connection, bookmarks.LEDGER_START)
    return Reliability(
        host_ids,
        span,
        Service(connection, set(host_ids.values()), span),
        failures.within(connection, ledger.entries_within(connection, fleet, *span), host_ids, span),
        replacements(connection, host_ids, span),
        [outage for outage in all_outages if outage.host in host_ids and outage.start >= span[0]],
        stored_service.nights(connection, span),
        first_update.set_at if first_update else None,
    )


def _rate(
    part_type: str, group: Group, days: float, group_failures: Sequence[Failure], replaced: int
) -> Rate:
    """Return the yearly failure rate of one type of part in one group, with its 95% confidence interval.

    `days` is the time in service, added up over all the parts.
    """
    repair_days = _median_days(
        (failure.start, failure.end) for failure in group_failures if failure.is_repaired
    )
    count = len(group_failures)
    if not days:
        return Rate(part_type, group, 0, count, replaced, None, None, None, repair_days)
    low, high = _annual_interval(count, days)
    return Rate(part_type, group, days, count, replaced, count * DAYS_A_YEAR / days, low, high, repair_days)


def _annual_interval(count: int, days: float) -> tuple[float, float]:
    low, high = poisson.interval(count)
    return low * DAYS_A_YEAR / days, high * DAYS_A_YEAR / days


def _with_verdicts(rates: Sequence[Rate]) -> list[Rate]:
    """Return the failure rates, with `worse` set for each group that fails clearly more often than the rest.

    That is so if its whole confidence interval lies above the interval of all other groups together.
    """
    total_failures, total_days = sum(rate.failures for rate in rates), sum(rate.part_days for rate in rates)
    marked = []
    for rate in rates:
        other_days = total_days - rate.part_days
        is_worse = False
        if rate.low and other_days >= 1:
            _, high_of_others = _annual_interval(total_failures - rate.failures, other_days)
            is_worse = rate.low > high_of_others
        marked.append(rate._replace(worse=is_worse))
    return marked


def _median_days(spans: Iterable[Span]) -> float | None:
    lengths = [(end - start) / DAY for start, end in spans]
    return median(lengths) if lengths else None


def _order(group: Group) -> tuple[object, ...]:
    """Return the key that sorts groups by name, with r2 before r10."""
    return (hostsets.natural_order(group or ""),)
