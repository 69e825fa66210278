"""What separates two sets of hosts: the findings and the values that are commoner in one of them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from collector.errors import InputError
from collector.schema import HOST, Entry, Kind, Snapshot, Value, fields
from collector.schema.causes import field_of
from collector.schema.fields import Field
from db.queries.ledger import Key
from reports.audit import rules
from reports.audit.findings import CRITICAL
from reports.comparison import findings
from reports.comparison.configuration import Configurations
from reports.comparison.sides import Member, Side

#: The distinct values that a field has on one host. For a finding, it is `PRESENT` or empty.
Values = frozenset[Value]
PRESENT: Values = frozenset([True])
#: The hosts of one set, grouped by their values. A host on which the field is unknown is left out.
Spread = dict[Values, set[str]]


@dataclass(frozen=True)
class Separator:
    """A field or a finding in which the sets differ."""

    field: str
    a: Spread
    b: Spread
    #: 1 if every host knows it and the sets have no value in common, and 0 if they have the same mix.
    separation: float
    #: These are set for a finding. The aspect is an incident's kind, such as "Xid 79".
    rule: str | None = None
    severity: str | None = None
    aspect: str | None = None
    #: The field that separates the sets at least as well, and explains this one.
    cause: str | None = None


@dataclass(frozen=True)
class SetDiff:
    #: The hosts that were compared.
    a: dict[str, Member]
    b: dict[str, Member]
    #: The one that separates the sets best comes first.
    separators: list[Separator]
    #: How many more `everything` would give.
    hidden: int
    unread: list[str]
    #: The hosts that were named on both sides, and count only for the smaller one.
    shared: list[str]
    #: The fields that only one of the sets knows.
    not_compared: list[str]


class _Configuration(NamedTuple):
    """Hosts that differ only in ids, and the facts of one of them."""

    facts: Snapshot
    hosts: set[str]
    values: dict[str, set[Value]]


def compare(side_a: Side, side_b: Side, everything: bool) -> SetDiff:
    """Return the fields and findings in which two sets of hosts differ, the clearest difference first.

    `everything` adds the differences that are only consequences of others.
    """
    shared = [name for name, member in side_a.items() if _is_same_time(member, side_b.get(name))]
    a, b = _read_hosts(side_a), _read_hosts(side_b)
    larger = a if len(a) > len(b) else b
    for name in shared:
        del larger[name]
    if not a or not b:
        raise InputError(
            "cannot compare these sets of hosts: each needs a host that has been read, and that is not in the"
            " other set"
        )

    of_fields, not_compared = _of_fields(a, b)
    separators = sorted([*_of_findings(a, b), *of_fields], key=_order)
    shown = [separator for separator in separators if everything or separator.cause is None]
    unread = [name for name, member in (*side_a.items(), *side_b.items()) if member is None]
    return SetDiff(
        a, b, shown, len(separators) - len(shown), list(dict.fromkeys(unread)), shared, not_compared
    )


def _of_fields(a: Mapping[str, Member], b: Mapping[str, Member]) -> tuple[list[Separator], list[str]]:
    """Return the fields in which two sets of hosts differ, and the fields that only one set has values for.

    Each differing field also names another one that explains it, if there is one.
    """
    causes: dict[str, set[str]] = defaultdict(set)
    classifier = Configurations()
    configurations_a, configurations_b = (
        _configurations(a, classifier, causes),
        _configurations(b, classifier, causes),
    )
    separators, not_compared, equal_fields = [], [], set()
    for declared in map(fields.find, sorted(causes)):
        spread_a, spread_b = _spreads(declared, configurations_a, configurations_b)
        if not spread_a or not spread_b:
            not_compared.append(declared.name)
        elif separation := _separation(spread_a, spread_b, len(a), len(b)):
            separators.append(Separator(declared.name, spread_a, spread_b, separation))
        else:
            equal_fields.add(declared.name)
    separators = [separator for separator in separators if not _is_only_renamed(separator, equal_fields)]
    return list(_with_causes(separators, causes)), not_compared


def _is_same_time(a: Member | None, b: Member | None) -> bool:
    return a is not None and b is not None and a.until == b.until


def _read_hosts(side: Side) -> dict[str, Member]:
    return {name: member for name, member in side.items() if member}


def _configurations(
    members: Mapping[str, Member], classifier: Configurations, causes: dict[str, set[str]]
) -> list[_Configuration]:
    """Group the hosts that are equal except for ids such as serial numbers.

    As a side effect, each compared field of these hosts is added to `causes`, with the fields that can
    explain a difference in it.
    """
    configurations: dict[Hashable, _Configuration] = {}
    for name, member in members.items():
        facts = member.state.known.facts
        key = classifier.of(facts)
        if key not in configurations:
            configurations[key] = _Configuration(facts, set(), _specs(facts, causes))
        configurations[key].hosts.add(name)
    return list(configurations.values())


def _specs(facts: Snapshot, causes: dict[str, set[str]]) -> dict[str, set[Value]]:
    """Return a host's values of each specification field, such as a model or a version.

    As a side effect, add each field to `causes`, with the fields that can explain a difference in it.
    """
    values = defaultdict(set)
    for record in facts.values():
        for attribute, value in record.known().items():
            fact = record.fact_of(attribute)
            is_field = not record.open_prefix or attribute == record.open_attribute()
            if is_field and fact.kind is Kind.SPEC:
                name = record.field_name(attribute)
                values[name].add(value)
                causes[name].update(map(field_of, record.causes(fact)))
    return values


def _spreads(declared: Field, *sets: Iterable[_Configuration]) -> list[Spread]:
    """Return, for each set of hosts, its hosts grouped by their values of one field.

    Sizes that differ only slightly, as memory does between boots, count as one value.
    """
    values_by_set = []
    for configurations in sets:
        values_by_set.append([(_values(declared, group), group.hosts) for group in configurations])
    value_counts: Counter[Value] = Counter()
    for set_values in values_by_set:
        for values, _ in set_values:
            value_counts.update(values)
    representatives = declared.fact.representatives(value_counts)
    spreads = []
    for set_values in values_by_set:
        spread: Spread = defaultdict(set)
        for values, hosts in set_values:
            if values:
                spread[frozenset(representatives.get(value, value) for value in values)] |= hosts
        spreads.append(dict(spread))
    return spreads


def _values(declared: Field, configuration: _Configuration) -> set[Value]:
    """Return the values of a field on a group of equal hosts, without unknown values.

    If the hosts certainly lack a package or a kernel parameter, its value is ABSENT.
    """
    facts = configuration.facts
    if declared.name not in configuration.values and issubclass(declared.subject, Entry) and HOST in facts:
        return {declared.value(facts, facts[HOST])} - {None}
    return configuration.values.get(declared.name, set())


def _of_findings(a: Mapping[str, Member], b: Mapping[str, Member]) -> Iterator[Separator]:
    """Compare two sets of hosts in which findings they have."""
    severities: dict[Key, str] = {}
    for member in (*a.values(), *b.values()):
        for finding in member.findings.listed:
            # An outlier says only that a field differs, which that field's own row shows better.
            if finding.rule is rules.OUTLIER:
                continue
            for fault in (findings.fault_of(part.entry.key) for part in finding.parts):
                if severities.get(fault) != CRITICAL:
                    severities[fault] = finding.rule.severity.value
    hosts_a, hosts_b = _hosts_by_fault(a), _hosts_by_fault(b)
    for fault, severity in severities.items():
        spread_a, spread_b = _with_and_without(hosts_a[fault], a), _with_and_without(hosts_b[fault], b)
        if separation := _separation(spread_a, spread_b, len(a), len(b)):
            yield Separator(
                fault.field, spread_a, spread_b, separation, fault.rule, severity, fault.aspect or None
            )


def _hosts_by_fault(members: Mapping[str, Member]) -> dict[Key, set[str]]:
    """Return the hosts that have each kind of open finding, whichever device it is on."""
    hosts = defaultdict(set)
    for name, member in members.items():
        for key in member.findings.open_keys:
            hosts[findings.fault_of(key)].add(name)
    return hosts


def _with_and_without(affected: set[str], hosts: Iterable[str]) -> Spread:
    """Return the spread of a finding: the hosts that have it, and those that do not."""
    spread: Spread = {PRESENT: affected, frozenset(): set(hosts) - affected}
    return {values: names for values, names in spread.items() if names}


def _separation(a: Spread, b: Spread, size_a: int, size_b: int) -> float:
    """Return how well a value tells two sets of hosts apart, from 0 (not at all) to 1 (completely).

    `a` and `b` have each set's hosts, grouped by value. The result is the total variation distance, reduced
    by the share of hosts on which the value is unknown.
    """
    known_a, known_b = sum(map(len, a.values())), sum(map(len, b.values()))
    # Whole numbers make an equal mix give exactly 0.
    common = sum(min(len(a[values]) * known_b, len(b[values]) * known_a) for values in a.keys() & b.keys())
    distance = 1 - common / (known_a * known_b)
    return distance * min(known_a / size_a, known_b / size_b)


def _is_only_renamed(separator: Separator, equal_fields: set[str]) -> bool:
    """Return whether a field is only the name of another field, in which the sets are equal.

    For example, a GPU's model is the name of its device id.
    """
    declared = fields.find(separator.field)
    return f"{declared.subject.subject}.{declared.fact.name_for}" in equal_fields


def _with_causes(separators: list[Separator], causes: Mapping[str, set[str]]) -> Iterator[Separator]:
    """Yield the fields in which two sets of hosts differ, with `cause` set if another field explains one.

    The other field must tell the sets apart at least as well. `causes` has the possible causes of each field.
    """
    by_node: dict[str, Separator] = {}
    for separator in sorted(separators, key=_order):
        for node in _nodes(fields.find(separator.field)):
            by_node.setdefault(node, separator)
    for separator in separators:
        candidates = [by_node[node] for node in sorted(causes.get(separator.field, ())) if node in by_node]
        better = [other for other in candidates if _can_explain(other, separator, causes)]
        yield replace(separator, cause=better[0].field) if better else separator


def _nodes(declared: Field) -> list[str]:
    """Return the nodes of the graph of causes that a difference in a field stands for."""
    # Devices have no row of their own, so their count stands for their coming and going.
    return [declared.name, declared.fact.counts] if declared.fact.counts else [declared.name]


def _can_explain(cause: Separator, effect: Separator, causes: Mapping[str, set[str]]) -> bool:
    """Return whether `cause` separates the sets at least as well as `effect`, and so may hide it.

    Two fields that explain each other are both kept, since otherwise neither would be shown.
    """
    is_mutual = cause is effect or effect.field in causes[cause.field]
    return not is_mutual and cause.separation >= effect.separation


def _order(separator: Separator) -> tuple[object, ...]:
    """Return the sort key that puts first the difference that tells two sets of hosts apart best.

    In a tie, findings come first, then fields with fewer values, and then the order of `inv drift`.
    """
    if separator.rule:
        return -separator.separation, 0, separator.severity != CRITICAL, separator.rule, separator.field
    value_count = len(separator.a.keys() | separator.b.keys())
    rank = fields.find(separator.field).fact.rank
    return -separator.separation, 1, value_count, rank, not separator.field.startswith("gpu"), separator.field
