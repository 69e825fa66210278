"""Apply waivers to findings, and point out those that no longer do anything."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta

from collector import hostsets
from collector.errors import unknown
from collector.inventory.model import Waiver
from collector.schema import fields
from db.queries import Connection, changes
from reports.audit import rules
from reports.audit.findings import Finding, Unchecked
from reports.audit.fleet_state import FleetState

#: A waiver that has kept a change out of the news within this time is still in use.
RECENT = timedelta(days=30)


def covers(waiver: Waiver, finding: Finding, at: datetime) -> bool:
    """Whether the waiver covers the finding. A waiver for `host.gpu_count` also covers a missing GPU."""
    aliases = [name for name, _, fact in fields.all_fields().values() if fact.counts == finding.field]
    names = [None] if finding.field == "host" else [finding.field, *aliases]
    return any(
        waiver.covers(finding.host, name, at, finding.rule.name, value=finding.value) for name in names
    )


def covers_gap(waiver: Waiver, gap: Unchecked, at: datetime) -> bool:
    return waiver.covers(gap.host, gap.field, at, gap.rule, is_unchecked=True)


def _has_value(waiver: Waiver, state: FleetState, at: datetime) -> bool:
    return any(
        waiver.covers(member.name, field.name, at, value=value)
        for field in filter(None, map(fields.lookup, waiver.fields or ()))
        for member in state.hosts.values()
        for value in member.values(field)
    )


def remarks(
    connection: Connection,
    state: FleetState,
    findings: Sequence[Finding],
    gaps: Sequence[Unchecked],
    at: datetime,
) -> Iterator[str]:
    if not state.fleet.waivers:
        return
    recent = changes.changed_fields(connection, (state.newest or at) - RECENT, at)
    events = [*recent, *((host, None) for host, last in state.tried.items() if last.failure)]
    rule_names = [rule.name for rule in rules.ALL]
    for waiver in state.fleet.waivers:
        what = " ".join(
            [
                *([hostsets.fold(waiver.hosts)] if waiver.hosts else []),
                *(waiver.fields or ()),
                *(waiver.values or ()),
                *(waiver.rules or ()),
                *(waiver.cves or ()),
            ]
        )
        title = f"the waiver for {what} ({waiver.reason})"
        for name in set(waiver.rules or ()).difference(rule_names):
            yield f"{title} has an {unknown('rule', name, rule_names)}"
        if waiver.until and date.fromisoformat(waiver.until) < at.astimezone().date():
            yield f"{title} expired on {waiver.until}"
        elif (
            waiver.cves
            or (waiver.values and _has_value(waiver, state, at))
            or ((waiver.rules or waiver.unchecked_only) and any(covers_gap(waiver, gap, at) for gap in gaps))
        ):
            continue
        elif not any(covers(waiver, each, at) for each in findings) and not any(
            waiver.covers(host, field, at) for host, field in events
        ):
            yield f"{title} no longer matches anything"
