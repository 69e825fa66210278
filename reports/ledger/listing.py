"""The audit result that commands show: the findings of chosen hosts, as open, acknowledged or waived."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from collector import hostsets
from collector.inventory.model import Fleet
from db.queries.changes import HostChange
from db.queries.ledger import Acknowledgement, Entry, Key
from reports import phrases
from reports.audit import Judgement, rules, unchecked, waivers
from reports.audit.findings import CRITICAL, Finding, Split, Unchecked
from reports.changes.cabling import OtherChange
from reports.ledger import rows, sorting
from reports.ledger.lifetimes import Ledger
from reports.ledger.rows import ListedFinding
from reports.ledger.sorting import SortedFinding, Standing
from reports.selection import schedule, when
from reports.selection.source_status import FABRIC, HOST, Channel, SourceStatus


@dataclass(frozen=True)
class Listing:
    judgement: Judgement
    ledger: Ledger
    fleet: Fleet
    #: `until` is the time as of which the fleet was audited, or None for now. `now` is the time that this
    #: report treats as the present.
    until: datetime | None
    now: datetime
    #: The hosts that were asked for. All that follows is only about them.
    hosts: set[str]
    findings: list[ListedFinding]
    acknowledged: list[ListedFinding]
    waived: list[ListedFinding]
    #: The findings about the switches and cables that affect these hosts. For the whole fleet, it has all.
    fabric: list[ListedFinding]
    acknowledged_fabric: list[ListedFinding]
    unchecked: list[Unchecked]
    splits: list[Split]

    @property
    def as_of(self) -> datetime:
        """The time from which ages are counted back."""
        return self.judgement.newest or self.now

    @cached_property
    def is_of_whole_fleet(self) -> bool:
        return self.hosts >= self.judgement.hosts

    def includes(self, finding: Finding) -> bool:
        """Return whether a finding is about what was asked for."""
        return _is_included(finding, self.hosts, self.is_of_whole_fleet)

    def includes_change(self, item: HostChange) -> bool:
        return self.is_of_whole_fleet if isinstance(item, OtherChange) else item.host in self.hosts

    def includes_source(self, name: str, channel: Channel) -> bool:
        """Return whether a host or a fabric is among what was asked for."""
        if channel is FABRIC:
            return self.is_of_whole_fleet and name in self.fleet.fabrics
        return name in self.hosts

    @property
    def without_peers(self) -> set[str]:
        return self.judgement.without_peers & self.hosts

    @property
    def outages(self) -> list[SourceStatus]:
        """The chosen hosts, BMCs and fabrics that are down, except those that a waiver covers."""
        return [
            status
            for status in self.judgement.failures
            if status.is_outage
            and self.includes_source(status.host, status.channel)
            and not self.is_away(status.host)
        ]

    def is_away(self, host: str) -> bool:
        """Return whether the whole host is waived, as one that is away for repair is."""
        return self.fleet.waiver(host, None, self.now) is not None

    def without_repeated_outages(self) -> list[ListedFinding]:
        """Return the findings, without `not-seen` for the hosts that are already reported as down."""
        down = {
            status.host for status in self.judgement.failures if status.is_outage and status.channel is HOST
        }
        return [row for row in self.findings if not (row.rule is rules.NOT_SEEN and row.host in down)]

    def notes(self) -> Iterator[str]:
        """Yield a note on each thing that limits the audit, and on each waiver that does nothing."""
        newest = self.judgement.newest
        if newest and schedule.is_silent(newest, self.now):
            yield f"the newest observation is from {when.local(newest)}"
        if self.without_peers:
            yield f"too few peers to compare with: {phrases.hosts(self.without_peers)}"
        if never_read := self.judgement.never_read & self.hosts:
            yield f"never read: {phrases.hosts(never_read)}"
        for problem in self.judgement.feed_problems:
            yield f"advisories could not be read from the path {problem}"
        yield from self.judgement.fabric_notes
        yield from self.judgement.waiver_notes

    def only_critical(self) -> "Listing":
        """Return the listing without warnings, splits, and unchecked rules that give only warnings."""

        def critical(findings: Sequence[ListedFinding]) -> list[ListedFinding]:
            return [finding for finding in findings if finding.rule.severity is CRITICAL]

        names = {rule.name for rule in rules.ALL if rule.severity is CRITICAL}
        # A host that was never read may have any fault.
        unchecked_rules = [
            row for row in self.unchecked if row.rule in names or row.reason == unchecked.NEVER_READ
        ]
        return replace(
            self,
            findings=critical(self.findings),
            acknowledged=critical(self.acknowledged),
            waived=critical(self.waived),
            fabric=critical(self.fabric),
            acknowledged_fabric=critical(self.acknowledged_fabric),
            unchecked=unchecked_rules,
            splits=[],
        )


def of_hosts(
    judgement: Judgement, ledger: Ledger, fleet: Fleet, until: datetime | None, now: datetime, hosts: set[str]
) -> Listing:
    """Return the listing for some hosts, with their findings sorted into open, acknowledged and waived."""
    coverage = ledger.coverage(until, now)
    findings = [finding for finding in judgement.findings if finding.host in hosts]
    sorted_findings = sorting.sort_out(findings, coverage, fleet, now)
    is_whole_fleet = hosts >= judgement.hosts
    fabric = [finding for finding in judgement.fabric if _is_included(finding, hosts, is_whole_fleet)]
    sorted_fabric = sorting.sort_out(fabric, coverage, fleet, now)
    entries = ledger.open_entries(until)
    unchecked_rules = [
        row for row in judgement.unchecked if row.host in hosts and not _is_waived(row, fleet, now)
    ]
    return Listing(
        judgement,
        ledger,
        fleet,
        until,
        now,
        hosts,
        findings=_rows(sorted_findings, Standing.OPEN, entries),
        acknowledged=_rows(sorted_findings, Standing.ACKNOWLEDGED, entries),
        waived=_rows([*sorted_findings, *sorted_fabric], Standing.WAIVED, entries),
        fabric=_rows(sorted_fabric, Standing.OPEN, entries),
        acknowledged_fabric=_rows(sorted_fabric, Standing.ACKNOWLEDGED, entries),
        unchecked=sorted(unchecked_rules, key=lambda row: hostsets.natural_order(row.host)),
        splits=[split for split in judgement.splits if _is_of_interest(split, hosts, fleet, now)],
    )


def _is_included(finding: Finding, hosts: set[str], is_whole_fleet: bool) -> bool:
    if finding.place and is_whole_fleet:
        return True
    return not hosts.isdisjoint(finding.affected_hosts)


def _rows(
    sorted_findings: Sequence[SortedFinding], standing: Standing, entries: Mapping[Key, Entry]
) -> list[ListedFinding]:
    """Return the rows to display for the findings with one status (`standing`), such as open or waived.

    Acknowledged findings share a row only if the same `inv ack` command acknowledged them.
    """
    by_command: dict[datetime | None, list[Finding]] = defaultdict(list)
    acknowledgements: dict[tuple[datetime | None, str], Acknowledgement | None] = {}
    for finding, its_standing, acknowledgement in sorted_findings:
        if its_standing is standing:
            stamp = acknowledgement.stamped_at if acknowledgement else None
            by_command[stamp].append(finding)
            acknowledgements[stamp, finding.host] = acknowledgement
    listed = []
    for stamp, findings in by_command.items():
        for row in rows.of_findings(findings, entries):
            listed.append(replace(row, acknowledgement=acknowledgements[stamp, row.host]) if stamp else row)
    return sorted(listed, key=rows.order)


def _is_of_interest(split: Split, hosts: set[str], fleet: Fleet, now: datetime) -> bool:
    """Return whether to report a field on which similar hosts are divided (a split).

    It is reported if one of `hosts` is involved, and no waiver covers that host's value.
    """
    for value, side in split.hosts.items():
        if any(not fleet.waiver(host, split.field, now, value) for host in side & hosts):
            return True
    return False


def _is_waived(unchecked_rule: Unchecked, fleet: Fleet, now: datetime) -> bool:
    return any(waivers.covers_unchecked(waiver, unchecked_rule, now) for waiver in fleet.waivers)
