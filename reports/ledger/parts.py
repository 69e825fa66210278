"""Split a finding into one for each device, as it is stored, and decide whether it has got worse."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

from collector.fabric.walk import rate_of
from collector.schema import MORE, Value, fields
from db.queries.ledger import Key
from reports.audit.findings import CRITICAL, Finding
from reports.audit.rules.fabric import SLOW_CABLE


def keys_of(finding: Finding) -> list[Key]:
    """Return the keys under which a finding is stored: one for each device and aspect.

    An aspect tells findings on one device apart. It is, for example, a port number or an Xid.
    """
    return [
        Key(finding.owner, finding.rule.name, finding.field, component, aspect)
        for component, aspect in product(finding.components or [""], finding.aspects or [""])
    ]


def narrowed(finding: Finding, key: Key) -> Finding:
    """Return a copy of a finding, limited to the one device and aspect (such as a port) that `key` names."""
    components = (key.component,) if key.component else ()
    aspects = (key.aspect,) if key.aspect else ()
    if (components, aspects) == (finding.components, finding.aspects):
        return finding
    return replace(finding, components=components, aspects=aspects)


class Extent(NamedTuple):
    """How bad a finding was when someone was told of it, or acknowledged it."""

    severity: str
    variant: str
    value: Value
    unnamed_parts: int

    @classmethod
    def of(cls, finding: Finding) -> "Extent":
        return cls(finding.rule.severity, finding.rule.variant, finding.value, finding.unnamed_parts)


def is_worse(finding: Finding, earlier: Extent) -> bool:
    """Return whether a finding is worse than when it was last reported or acknowledged (`earlier`).

    It is worse if it has become critical, needs another action, affects more parts, or has a worse value.
    """
    if finding.rule.severity != earlier.severity:
        return finding.rule.severity is CRITICAL
    if finding.rule.variant != earlier.variant or finding.unnamed_parts > earlier.unnamed_parts:
        return True
    if finding.rule.tells_only_value or finding.value in (earlier.value, None):
        return False
    return _has_worse_value(finding, earlier.value)


def _has_worse_value(finding: Finding, earlier: Value) -> bool:
    """Return whether a finding's value is worse than the one that it had earlier."""
    field, value = fields.lookup(finding.field), finding.value
    if finding.rule is SLOW_CABLE:
        return (rate_of(str(value)) or 0) < (rate_of(str(earlier)) or 0)
    if field and (field.fact.counter or field.fact.alike(value, earlier)):
        return False  # More errors, or nearly the same value, are the same fault.
    if not isinstance(value, int | float) or not isinstance(earlier, int | float):
        return True
    counts_devices = field is None or (field.fact.counts and not field.subject.keys)
    if counts_devices and finding.components:
        return False  # Each missing device has a key of its own.
    if isinstance(finding.expected, int | float):
        return abs(value - finding.expected) > abs(earlier - finding.expected)
    more_is_better = field is None or field.fact.counts or field.fact.better == MORE
    return value < earlier if more_is_better else True
