"""Attach to each finding the changes and incidents that it explains, so that one fault is reported once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime

from collector.events.meaning import CRITICAL
from db.changes.compare import Change
from db.queries.changes import HostChange
from reports.audit import folding, rules, symptoms
from reports.events import Event
from reports.ledger.listing import Listing
from reports.ledger.rows import ListedFinding


def attach(
    findings: Iterable[ListedFinding], changes: Iterable[HostChange], events: Iterable[Event]
) -> list[ListedFinding]:
    """Return the findings, each with the changes and incidents of its host that belong to the same fault."""
    changes_by_host, events_by_host = defaultdict(list), defaultdict(list)
    for host_change in changes:
        changes_by_host[host_change.host].append(host_change)
    for event in events:
        events_by_host[event.host].append(event)
    attached = []
    for finding in findings:
        its_changes = [
            host_change
            for host_change in changes_by_host[finding.host]
            if _covers(finding, host_change.change)
        ]
        its_events = [
            event for event in events_by_host[finding.host] if symptoms.covers_incident(finding, event)
        ]
        attached.append(replace(finding, changes=tuple(its_changes), incidents=tuple(its_events)))
    return attached


def is_about_versions(finding: ListedFinding) -> bool:
    """Return whether a finding only follows from a change, which is then the real news."""
    return finding.rule in (rules.OUTLIER, rules.ADVISORY)


def _covers(finding: ListedFinding, change: Change) -> bool:
    """Return whether a change is the cause, a consequence or the repair of a finding."""
    if is_about_versions(finding):
        return symptoms.follows_from_change(finding, change)
    if finding.rule in rules.rollouts.OFF_PLAN and symptoms.comes_with(change.field, (), finding.field):
        return True
    if finding.entry.cleared_at and change.kind in ("added", "replaced"):
        return change.component in finding.components  # The new part is the repair.
    return symptoms.covers_change(finding, change)


def without_known_trouble(events: Sequence[Event], listing: Listing) -> list[Event]:
    """Return the incidents, without the warnings that an open finding already reports."""
    findings = folding.by_host([*listing.findings, *listing.acknowledged])

    def is_known(event: Event) -> bool:
        return any(symptoms.covers_incident(finding, event) for finding in findings.get(event.host, ()))

    return [event for event in events if event.incident.severity == CRITICAL or not is_known(event)]


def changes_without_acknowledged(changes: Iterable[HostChange], listing: Listing) -> list[HostChange]:
    """Return the changes, without those that were acknowledged as part of a finding.

    A change that came after the acknowledgement is kept.
    """
    findings = _acknowledged_by_host(listing)

    def is_acknowledged(host_change: HostChange) -> bool:
        """Return whether a change belongs to a finding that was acknowledged after the change was seen."""
        for finding, acknowledged_at in findings.get(host_change.host, ()):
            is_earlier = host_change.first_seen is not None and host_change.first_seen <= acknowledged_at
            if is_earlier and symptoms.covers_change(finding, host_change.change):
                return True
        return False

    return [host_change for host_change in changes if not is_acknowledged(host_change)]


def events_without_acknowledged(events: Sequence[Event], listing: Listing) -> list[Event]:
    """Return the incidents, without those that an acknowledged finding covers.

    A critical incident of a new kind is kept if it came after the acknowledgement.
    """
    findings = _acknowledged_by_host(listing)

    def is_acknowledged(event: Event) -> bool:
        """Return whether an incident belongs to an acknowledged finding, and is no new critical error."""
        for finding, acknowledged_at in findings.get(event.host, ()):
            is_earlier = event.incident.at <= acknowledged_at
            is_same_fault = event.title in finding.aspects or event.incident.severity != CRITICAL
            if (is_earlier or is_same_fault) and symptoms.covers_incident(finding, event):
                return True
        return False

    return [event for event in events if not is_acknowledged(event)]


def _acknowledged_by_host(listing: Listing) -> dict[str, list[tuple[ListedFinding, datetime]]]:
    """Return each host's acknowledged findings, each with the time of its acknowledgement."""
    findings = defaultdict(list)
    for finding in listing.acknowledged:
        if finding.acknowledgement:
            findings[finding.host].append((finding, finding.acknowledgement.at))
    return findings
