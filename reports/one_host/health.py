"""The health of each host, as lines for `inv show` and for a host's view in the report."""

from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from collector.inventory.model import Fleet, Waiver
from db.queries import Connection, observations
from reports import events, ledger, news, rollouts
from reports.audit import summary, symptoms, waivers
from reports.audit.findings import CRITICAL, Finding
from reports.audit.progress import State
from reports.events import Event, repeats
from reports.ledger import wording
from reports.ledger.listing import Listing
from reports.ledger.rows import ListedFinding
from reports.news.present import recent_incidents
from reports.selection import when
from reports.selection.source_status import HOST, SourceStatus

#: These stand in for a severity. `UNREAD` is for a host that was not read, but does not count as down.
DOWN, UNREAD = "down", "unread"
NEVER_SCANNED = "never scanned"
_SCAN_ADVICE = "Run `inv scan`. If the host does not exist, take it out of the inventory."


class Section(StrEnum):
    #: Why a host or its BMC could not be read.
    ATTEMPT = "attempt"
    FINDING = "finding"
    ACKNOWLEDGED = "acknowledged"
    WAIVED = "waived"
    ROLLOUT = "rollout"
    INCIDENT = "incident"
    UNCHECKED = "unchecked"
    #: Notes, former parts and former names.
    PAST = "past"


class Line(NamedTuple):
    section: Section
    #: A rule's name, or what kind of line it is.
    title: str
    text: str
    severity: str = ""
    #: For how long a finding has been open, or when an incident happened.
    age: str = ""
    #: Why no action is needed: an acknowledgement or a waiver, with its reason.
    excuse: str = ""
    advice: str = ""


def never_scanned(listing: Listing) -> set[str]:
    """Return the hosts that have given neither facts nor a failure."""
    failed = {status.host for status in listing.judgement.failures if status.channel is HOST}
    return (listing.judgement.never_read & listing.hosts) - failed


def lines(listing: Listing, incidents: Sequence[Event]) -> Iterator[tuple[str, Line]]:
    """Yield (host, line) for everything that is wrong with each host.

    A host's lines come in this order: failed scans, open findings, acknowledged ones, waived ones, unfinished
    rollouts, and incidents.
    """
    yield from attempts(listing)
    for finding in listing.findings:
        line = _of_finding(Section.FINDING, finding, listing)
        yield finding.host, line._replace(advice=finding.rule.advice_for(finding.host))
    for finding in listing.acknowledged:
        line = _of_finding(Section.ACKNOWLEDGED, finding, listing)
        advice = f"To undo that, run `inv ack --remove {finding.entry.id}`."
        yield finding.host, line._replace(excuse=wording.acknowledgement(finding) or "", advice=advice)
    for finding in listing.waived:
        line = _of_finding(Section.WAIVED, finding, listing)
        yield finding.host, line._replace(excuse=waiver_of(finding, listing))
    yield from _of_rollouts(listing)
    for event, line in of_incidents(incidents, listing):
        yield event.host, line


def of_host(connection: Connection, host: str, at: str | None, fleet: Fleet | None) -> list[Line] | None:
    """Return the lines on one host's health for `inv show`, or None if the host is retired.

    An incident is left out if a finding already reports it.
    """
    if host in observations.retired(connection, when.until(at, connection)):
        return None
    listing = ledger.read(connection, ledger.Request([host], at, fleet=fleet))
    incidents = [event for event in recent_incidents(connection, listing) if not _is_covered(event, listing)]
    host_lines = [line for _, line in lines(listing, incidents)]
    if reasons := dict.fromkeys(unchecked.reason for unchecked in listing.unchecked):
        host_lines.append(Line(Section.UNCHECKED, "unchecked", "; ".join(reasons)))
    return host_lines


def _is_covered(event: Event, listing: Listing) -> bool:
    """Return whether an open finding of at least the same severity already reports an incident."""
    return any(
        finding.rule.severity in (CRITICAL, event.incident.severity)
        and symptoms.covers_incident(finding, event)
        for finding in listing.findings
    )


def attempts(listing: Listing) -> Iterator[tuple[str, Line]]:
    """Yield a line for each host or BMC whose last attempt failed, or that has had none."""
    for status in listing.judgement.failures:
        if listing.includes_source(status.host, status.channel):
            yield status.host, _with_waiver(_of_failure(status), status.host, listing)
    for host in never_scanned(listing):
        line = Line(Section.ATTEMPT, NEVER_SCANNED, "no facts", UNREAD, advice=_SCAN_ADVICE)
        yield host, _with_waiver(line, host, listing)


def _of_failure(status: SourceStatus) -> Line:
    """Return the line for a host or BMC that could not be read: why, when it was last seen, and advice."""
    text = "; ".join(filter(None, (status.detail, status.drain_reason)))
    last_seen = "never seen" if status.channel is HOST else ""
    if status.last_seen:
        last_seen = f"last seen {when.local_day(status.last_seen)}"
    if not status.is_outage:
        return Line(Section.ATTEMPT, "not read", text, UNREAD, last_seen, advice="`inv scan` tries it again.")
    return Line(Section.ATTEMPT, status.channel.title, text, DOWN, last_seen, advice=status.channel.advice)


def _with_waiver(line: Line, host: str, listing: Listing) -> Line:
    """Return `line`, which says that a host was not read, adjusted if a waiver covers the whole host.

    The line then gives the waiver's reason in place of advice, and no longer counts as an outage.
    """
    waiver = listing.fleet.waiver(host, None, listing.now)
    return line._replace(severity=UNREAD, excuse=_excuse([waiver]), advice="") if waiver else line


def waiver_of(finding: Finding, listing: Listing) -> str:
    """Say why a finding is waived."""
    site_waivers = listing.fleet.waivers
    return _excuse(waiver for waiver in site_waivers if waivers.covers_any_part(waiver, finding, listing.now))


def _excuse(covering: Iterable[Waiver]) -> str:
    """Return text such as "waived: away for repair", with the reason and the end date of each waiver."""
    reasons = [
        f"{waiver.reason}, until {waiver.until}" if waiver.until else waiver.reason for waiver in covering
    ]
    return f"waived: {'; '.join(reasons)}"


def _of_finding(section: Section, finding: ListedFinding, listing: Listing) -> Line:
    """Return the line that shows one finding: its rule, its text, its severity and how long it is open."""
    ((folded,),) = summary.by_rule([finding]).values()
    rule = finding.rule
    needs_field = folded.field != rule.name and not folded.is_sentence
    text = f"{folded.field}: {folded.text}" if needs_field else folded.text
    return Line(section, rule.name, text, rule.severity, wording.age([finding], listing.as_of))


def _of_rollouts(listing: Listing) -> Iterator[tuple[str, Line]]:
    """Yield a line for each host that has not finished a declared rollout.

    An undeclared rollout gives no line, since nobody has said that the host must follow it.
    """
    declared = [rollout for rollout in rollouts.under_way(listing) if rollout.is_declared]
    for rollout in declared:
        text = f"rollout {rollout.plan.name}, {rollouts.terms(rollout)}"
        for host, progress in rollout.hosts.items():
            if progress.state is not State.DONE:
                yield host, Line(Section.ROLLOUT, rollouts.WORDS[progress.state], text)


def of_incidents(incidents: Sequence[Event], listing: Listing) -> Iterator[tuple[Event, Line]]:
    """Yield (last event, line) for each kind of incident on each part, the most severe first."""
    of_interest = {id(event) for event in news.events_of_interest(incidents, listing)}
    for repeated in repeats.fold(incidents):
        event = repeated.last
        text = events.describe(event)
        if part := ", ".join(filter(None, (event.component, event.serial))):
            text += f" ({part})"
        if not event.is_of_last_boot:
            text += "; rebooted since"
        excuse = "" if id(event) in of_interest else "acknowledged or waived"
        yield event, Line(Section.INCIDENT, "incident", text, repeated.severity, repeated.dates(), excuse)
