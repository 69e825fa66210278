"""Findings and their extents as JSON. Archives keep these, so every later release must read them."""

import json
from dataclasses import MISSING, fields
from datetime import datetime
from typing import Any

from collector.fabric.layout import Cable
from collector.schema import ABSENT, Scheduler, Value
from reports.audit import folding, rules
from reports.audit.findings import Excuse, FabricPlace, Finding, Rule, Severity
from reports.ledger.parts import Extent

#: Parsed JSON.
Document = Any

_ABSENT = {"absent": True}
_RULES = rules.BY_IDENTITY | {(folding.AHEAD.name, folding.AHEAD.severity, ""): folding.AHEAD}
_DEFAULTS = {field.name: field.default for field in fields(Finding)}
_TUPLES = ("components", "causes", "aspects")
_TIMES = ("happened_at", "scheduler_as_of")


def dumps(document: object) -> str:
    return json.dumps(document, separators=(",", ":"), default=_plain)


def _plain(item: object) -> object:
    """Return the JSON form of an object that the `json` module cannot write itself."""
    if item is ABSENT:
        return _ABSENT
    if isinstance(item, datetime):
        return item.isoformat()
    if isinstance(item, set | frozenset):
        return sorted(item, key=str)
    if isinstance(item, Scheduler):
        return {"node": item.node, "state": item.state}
    if isinstance(item, Rule):
        return [item.name, item.severity, item.variant]
    raise TypeError(f"{item!r} has no form in JSON")


def read_value(document: Document) -> Value:
    value: Value = ABSENT if document == _ABSENT else document
    return value


def read_time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def of_finding(finding: Finding) -> dict[str, object]:
    """Return the attributes of a finding that differ from their defaults."""
    values = {name: getattr(finding, name) for name in _DEFAULTS}
    return {
        name: value
        for name, value in values.items()
        if _DEFAULTS[name] is MISSING or value != _DEFAULTS[name]
    }


def read_finding(document: Document) -> Finding:
    """Rebuild a finding from its JSON form."""
    values = {name: value for name, value in document.items() if name in _DEFAULTS}
    values["rule"] = _read_rule(*document["rule"])
    values["value"] = read_value(document["value"])
    values["expected"] = read_value(document["expected"])
    for name in values.keys() & _TUPLES:
        values[name] = tuple(values[name])
    for name in values.keys() & _TIMES:
        values[name] = read_time(values[name])
    if "scheduler" in values:
        values["scheduler"] = Scheduler(**values["scheduler"])
    if "excuse" in values:
        values["excuse"] = Excuse(values["excuse"])
    if "place" in values:
        fabric, guid, hosts, cables = values["place"]
        values["place"] = FabricPlace(fabric, guid, tuple(hosts), tuple(Cable(*cable) for cable in cables))
    return Finding(**values)


def _read_rule(name: str, severity: str, variant: str) -> Rule:
    """Return the rule that a stored finding names, or a placeholder if this release has no such rule."""
    identity = name, Severity(severity), variant
    if identity not in _RULES:
        _RULES[identity] = Rule(
            name, Severity(severity), "This rule is from another release of inv.", "", variant=variant
        )
    return _RULES[identity]


def read_extent(document: Document) -> Extent:
    severity, variant, value, unnamed_parts = document
    return Extent(severity, variant, read_value(value), unnamed_parts)
