"""The top of the page: its headline, and blocks of outages, findings and incidents."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from collector import hostsets
from reports import news, phrases
from reports.audit import summary
from reports.events import Event
from reports.ledger import fabric_rows, wording
from reports.ledger.listing import Listing
from reports.ledger.rows import ListedFinding, order
from reports.one_host import health
from reports.one_host.health import Line
from reports.selection.source_status import CHANNELS


class Row(NamedTuple):
    hosts: list[str]
    field: str
    text: str
    age: str


class Block(NamedTuple):
    """The rows of one rule, or of one kind of outage or incident. Each block has its own limit of rows."""

    title: str
    severity: str
    rows: list[Row]
    advice: str


def headline(listing: Listing, incidents: Sequence[Event]) -> str:
    """Count what needs attention, as in "1 host down, 2 findings; 1 critical incident in 7 days"."""
    text = ", ".join(_counts_of_trouble(listing)) or "No findings"
    if acknowledged_count := len(listing.acknowledged) + len(listing.acknowledged_fabric):
        text += f", {acknowledged_count} acknowledged"
    severities = Counter(event.incident.severity for event in news.events_of_interest(incidents, listing))
    if severities:
        numbers = " and ".join(f"{count} {severity}" for severity, count in sorted(severities.items()))
        noun = "incident" if severities.total() == 1 else "incidents"
        text += f"; {numbers} {noun} in 7 days"
    return text


def _counts_of_trouble(listing: Listing) -> Iterator[str]:
    """Yield the phrases of the page's headline, such as "2 hosts down" and "3 findings"."""
    down = Counter(status.channel for status in listing.outages)
    for channel in CHANNELS.values():
        if down[channel]:
            yield f"{phrases.counted(down[channel], channel.noun)} down"
    if never_scanned := [host for host in health.never_scanned(listing) if not listing.is_away(host)]:
        yield f"{phrases.counted(len(never_scanned), 'host')} {health.NEVER_SCANNED}"
    if findings := [*listing.without_repeated_outages(), *listing.fabric]:
        yield phrases.counted(len(findings), "finding")


def of_attempts(listing: Listing, are_waived: bool) -> list[Block]:
    """Return the page's blocks that list the hosts and BMCs which could not be read.

    If `are_waived` is true, only those that a waiver covers are listed. Otherwise only the others are.
    """
    hosts_by_line: dict[Line, list[str]] = defaultdict(list)
    for host, line in health.attempts(listing):
        if bool(line.excuse) == are_waived:
            hosts_by_line[line].append(host)
    blocks: dict[tuple[str, str], Block] = {}
    for line, hosts in hosts_by_line.items():
        empty_block = Block(line.title, line.severity, [], line.excuse or line.advice)
        block = blocks.setdefault((line.title, line.excuse), empty_block)
        block.rows.append(Row(sorted(hosts, key=hostsets.natural_order), "", line.text, line.age))
    return sorted(blocks.values(), key=lambda block: block.severity != health.DOWN)


def of_findings(
    findings: Sequence[ListedFinding],
    listing: Listing,
    advice: str | None = None,
    remark: Callable[[ListedFinding], str | None] = lambda _: None,
) -> list[Block]:
    """Return a block for each rule.

    `advice` replaces the advice of the rules. `remark` gives extra words for a finding.
    """
    as_of = listing.as_of
    blocks = []
    for rule, lines in summary.by_rule(findings, remark).items():
        rows = [Row(line.hosts, line.field, line.text, wording.age(line.findings, as_of)) for line in lines]
        blocks.append(Block(rule.name, rule.severity, rows, advice or summary.advice(rule, lines)))
    return blocks


def of_open_findings(listing: Listing) -> list[Block]:
    """Return the blocks of the open findings.

    Ports that are down because of a missing switch are left out.
    """
    of_hosts = fabric_rows.without_symptoms(listing.without_repeated_outages(), listing.fabric)
    return of_findings(sorted([*listing.fabric, *of_hosts], key=order), listing)


def of_acknowledged(listing: Listing) -> list[Block]:
    """Return the page's blocks of acknowledged findings, one for each rule."""
    advice = "`inv ack` lists them, and `inv ack --remove ID` removes one."
    return of_findings(
        [*listing.acknowledged, *listing.acknowledged_fabric], listing, advice, wording.acknowledgement
    )


def of_waived(listing: Listing) -> list[Block]:
    """Return the page's blocks of the unread hosts and the findings that waivers cover, with the reasons."""
    by_reason = defaultdict(list)
    for finding in listing.waived:
        by_reason[health.waiver_of(finding, listing)].append(finding)
    blocks = of_attempts(listing, are_waived=True)
    for reason, findings in by_reason.items():
        blocks += of_findings(findings, listing, reason)
    return blocks


def waived_count(listing: Listing) -> int:
    """Return the number of findings and failed attempts that are waived."""
    waived_attempts = [line for _, line in health.attempts(listing) if line.excuse]
    return len(listing.waived) + len(waived_attempts)


def of_incidents(incidents: Sequence[Event], listing: Listing) -> list[Block]:
    """Return a block for each kind of incident, the gravest first, with a row for each part."""
    rows = defaultdict(list)
    for event, line in health.of_incidents(incidents, listing):
        text = f"{line.text}; {line.excuse}" if line.excuse else line.text
        rows[event.title, line.severity].append(Row([event.host], "", text, line.age))
    return [Block(title, severity, its_rows, "") for (title, severity), its_rows in rows.items()]
