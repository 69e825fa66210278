"""Apply waivers to findings, and point out those that no longer do anything."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import cache

from collector import hostsets
from collector.errors import unknown
from collector.inventory.model import Waiver
from collector.schema import fields
from db.queries import changes
from reports.audit import rules
from reports.audit.findings import Finding, Unchecked
from reports.audit.fleet_state import FleetState

#: A waiver that has kept a change out of the news within this time is still in use.
RECENT = timedelta(days=30)


def covers(waiver: Waiver, finding: Finding, component: str | None, at: datetime) -> bool:
    """Return whether a waiver covers a finding on one of its devices, or on the host."""
    return any(
        waiver.covers(finding.host, name, at, finding.rule.name, value=finding.value, component=component)
        for name in _names_of(finding.field)
    )


def covers_any_part(waiver: Waiver, finding: Finding, at: datetime) -> bool:
    return any(covers(waiver, finding, component, at) for component in finding.components or [None])


@cache
def _names_of(field: str) -> list[str | None]:
    """Return the fields by which a waiver can name a finding. `host.gpu_count` also names a missing GPU."""
    if field == "host":
        return [None]
    return [field, *(name for name, _, fact in fields.all_fields().values() if fact.counts == field)]


def covers_unchecked(waiver: Waiver, unchecked: Unchecked, at: datetime) -> bool:
    """Return whether a waiver covers a rule that could not be checked."""
    return waiver.covers(unchecked.host, unchecked.field, at, unchecked.rule, is_unchecked=True)


def _has_value(waiver: Waiver, state: FleetState, at: datetime) -> bool:
    """Return whether any host has one of the values that a waiver names."""
    return any(
        waiver.covers(member.name, field.name, at, value=value)
        for field in filter(None, map(fields.lookup, waiver.fields or ()))
        for member in state.hosts.values()
        for value in member.values(field)
    )


def notes(
    state: FleetState, findings: Sequence[Finding], unchecked_rules: Sequence[Unchecked]
) -> Iterator[str]:
    """Yield a note on each waiver that names an unknown rule, has expired, or matches nothing."""
    if not state.fleet.waivers:
        return
    now = state.now
    recent_changes = changes.changed_fields(state.connection, (state.newest or now) - RECENT, now)
    failures = [(host, None) for host, last in state.tried.items() if last.failure]
    rule_names = [rule.name for rule in rules.ALL]
    for waiver in state.fleet.waivers:
        title = _title(waiver)
        for name in sorted(set(waiver.rules or ()).difference(rule_names)):
            yield f"{title} has an {unknown('rule', name, rule_names)}"
        if waiver.until and date.fromisoformat(waiver.until) < now.astimezone().date():
            yield f"{title} expired on {waiver.until}"
        elif waiver.is_in_force(now) and not _matches_present(waiver, state, findings, unchecked_rules):
            # The recent changes are known only by host and field.
            on_any_device = replace(waiver, components=None)
            recent_news = [*recent_changes, *failures]
            if not any(on_any_device.covers(host, field, now) for host, field in recent_news):
                yield f"{title} no longer matches anything"


def _title(waiver: Waiver) -> str:
    """Return a name for a waiver in messages: "the waiver for HOSTS FIELDS (REASON)"."""
    words = [hostsets.fold(waiver.hosts)] if waiver.hosts else []
    for names in (waiver.components, waiver.fields, waiver.values, waiver.rules, waiver.cves):
        words += names or ()
    return f"the waiver for {' '.join(words)} ({waiver.reason})"


def _matches_present(
    waiver: Waiver, state: FleetState, findings: Sequence[Finding], unchecked_rules: Sequence[Unchecked]
) -> bool:
    """Return whether a waiver covers a present value, finding or unchecked rule."""
    if waiver.cves or (waiver.values and _has_value(waiver, state, state.now)):
        return True
    if (waiver.rules or waiver.unchecked_only) and any(
        covers_unchecked(waiver, unchecked, state.now) for unchecked in unchecked_rules
    ):
        return True
    return any(covers_any_part(waiver, finding, state.now) for finding in findings)
