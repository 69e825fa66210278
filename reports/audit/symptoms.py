"""Decide which findings, changes and incidents explain each other, so that one fault is reported once.

Each is described as a `Symptom`, which the graph of causes can relate to others.
"""

from functools import cache, lru_cache

from collector.events.meaning import CRITICAL as CRITICAL_INCIDENT
from collector.schema import SUBJECTS_BY_NAME, MemoryErrors, Rank, fields
from collector.schema.causes import Symptom, explains
from db.changes.compare import Change
from reports.audit import rules
from reports.audit.findings import WARNING, Finding, Rule
from reports.audit.rules import GRAPH
from reports.events import Event

#: A name in the graph of causes. Through it, a critical finding or a finding on rising errors explains the
#: incidents of its device.
SICK_DEVICE = "sick device"
#: By kind of incident, the rules and subjects whose findings report such trouble on any device.
_EXPLAINED_BY = {"bmc": rules.incidents.BMC_RULES, "memory": (MemoryErrors.subject,)}


@lru_cache(maxsize=4096)
def counted_subject(name: str) -> str | None:
    """Return the subject that a field of the host counts, such as "gpu" for host.gpu_count."""
    field = fields.lookup(name)
    return field.fact.counts if field and not field.subject.keys else None


def topic(finding: Finding) -> str:
    """Return the field or subject that a finding is about. A count stands for the subject that it counts."""
    return counted_subject(finding.field) or finding.field


def of_finding(finding: Finding) -> Symptom:
    """Return a finding as a `Symptom`: what it can explain, what can explain it, and on which devices.

    A dead or missing device can explain findings anywhere in the host.
    """
    return _of_finding(finding.rule, finding.field, finding.causes, finding.components)


@lru_cache(maxsize=4096)
def _of_finding(
    rule: Rule, field: str, declared_causes: tuple[str, ...], components: tuple[str, ...]
) -> Symptom:
    """Describe a finding as a `Symptom`: what it can explain, what can explain it, and on which devices.

    The finding is given by its rule, field, declared causes and device addresses. The result is cached, since
    many findings have the same ones.
    """
    name = counted_subject(field) or field
    host_wide_names = {rule.name}
    if rule.fatal:
        subject = SUBJECTS_BY_NAME[name.partition(".")[0]]
        host_wide_names.add(subject.belongs_to or subject.subject)
    if "." not in name or field in GRAPH.host_wide:
        host_wide_names.add(name)
    causes = (
        GRAPH.of_difference(field, declared_causes)
        if rule.finds_differences
        else GRAPH.check(rule.name, declared_causes)
    )
    return Symptom(frozenset([name]), frozenset(host_wide_names), causes, frozenset(components))


def covers_change(finding: Finding, change: Change) -> bool:
    """Return whether a change says the same as a finding, or is one of its consequences."""
    if change.kind not in ("changed", "removed"):
        return False  # A new part is reported as a change of its own, together with its history.
    names = {finding.field, topic(finding), finding.rule.name}
    field = fields.lookup(finding.field)
    if field and finding.rule.fatal:
        # The changes that show how a device died add nothing to the finding.
        names.update(field.fact.follows)
    cause = Symptom(frozenset(names), places=frozenset(finding.components))
    effect = Symptom(causes=_causes_of_change(change.field), places=_places(change.component))
    return bool(explains(cause, effect))


@cache
def _causes_of_change(name: str) -> frozenset[str]:
    return GRAPH.rules_explaining(name) | {name}


def follows_from_change(finding: Finding, change: Change) -> bool:
    """Return whether a change can have begun or ended a finding, as a new part or a new version can."""
    if finding.rule is rules.ADVISORY:
        field = fields.lookup(change.field)
        return field is not None and field.fact.rank is Rank.FIRMWARE
    subject = finding.field.partition(".")[0]
    causes = {topic(finding), subject, *GRAPH.of_difference(finding.field, finding.causes)}
    if record_type := SUBJECTS_BY_NAME.get(subject):
        causes.add(record_type.belongs_to or subject)
    cause = Symptom(frozenset([change.field]), places=_places(change.component))
    return bool(explains(cause, Symptom(causes=frozenset(causes), places=frozenset(finding.components))))


def covers_incident(finding: Finding, event: Event) -> bool:
    """Return whether a finding already reports the same trouble as an incident from its host's log."""
    if finding.rule.severity is WARNING:
        field = fields.lookup(finding.field)
        if not (field and field.fact.counter) or event.incident.severity == CRITICAL_INCIDENT:
            return False
    # The finding of an incident that names no device has the incident's title as its aspect.
    places = frozenset(finding.components or finding.aspects)
    names = frozenset([SICK_DEVICE] if places else [])
    host_wide_names = frozenset([finding.rule.name, finding.field.partition(".")[0]])
    causes = frozenset([SICK_DEVICE, *_EXPLAINED_BY.get(event.incident.kind, ())])
    effect = Symptom(causes=causes, places=frozenset([event.component or event.title]))
    return bool(explains(Symptom(names, host_wide_names, places=places), effect))


@cache
def comes_with(name: str, causes: tuple[str, ...], target: str) -> bool:
    """Return whether a field with these declared causes may change when the field `target` is set."""
    return bool(explains(GRAPH.of_target(target), GRAPH.of_upgrade(name, causes)))


def _places(component: str | None) -> frozenset[str]:
    return frozenset([component] if component else [])
