"""The graph of what explains what, and the one function that evaluates it.

A node of the graph is a field ("gpu.vbios"), a subject ("dimm"), one kind of change of a subject
("dimm removed"), or the name of a rule. Fields and rules declare the edges; `Fact` explains how.

Drift, the audit, rollouts and the mail each describe what they have seen as a `Symptom`, and ask `explains`.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from collector.schema import DEVICE_SUBJECTS, SUBJECTS_BY_NAME, Rank, fields
from collector.schema.subjects import WITH_A_RELEASE

#: The node for a new release of any software or firmware.
RELEASE = "release"
KINDS_OF_CHANGE = ("added", "removed", "replaced", "moved")


class Symptom(NamedTuple):
    """Something that was seen on one host: a change, a finding, an incident, or the goal of a rollout."""

    #: The nodes of the graph that it is an instance of. Through these, it explains only symptoms of the same
    #: devices.
    names: frozenset[str] = frozenset()
    #: The nodes through which it explains symptoms anywhere on its host.
    host_wide_names: frozenset[str] = frozenset()
    #: The nodes that can explain it.
    causes: frozenset[str] = frozenset()
    #: The devices that it is about. It is empty for the whole host.
    places: frozenset[Hashable] = frozenset()


def explains(cause: Symptom, effect: Symptom) -> frozenset[str]:
    """Return the reasons why the change or finding `cause` explains `effect`.

    The set is empty if it does not.

    A reason is a name, such as "gpu removed", that `cause` has and that `effect` lists as a possible cause.
    Both must be about the same device, unless one is about the whole host, or that reason affects all
    devices.
    """
    nodes = effect.causes & cause.host_wide_names
    is_whole_host = not cause.places or not effect.places
    if is_whole_host or not cause.places.isdisjoint(effect.places):
        nodes |= effect.causes & cause.names
    return nodes


def field_of(cause: str) -> str:
    """Return a cause without its kind of change: "dimm removed" gives "dimm"."""
    return cause.partition(" ")[0]


class CauseGraph:
    """The edges that fields and rules declare. An edge to an unknown node raises LookupError."""

    def __init__(self, rules: Mapping[str, Sequence[str]] | None = None) -> None:
        """Collect which fields and rules can explain which others, and check that all their names exist.

        `rules` maps each audit rule to globs of the fields that its findings explain.
        """
        self._rules = rules or {}
        self.check = cache(self._check)
        self.of_difference = cache(self._of_difference)
        facts = {name: field.fact for name, field in fields.all_fields().items()}

        #: The causes that also explain differences in other devices than their own.
        self.host_wide = {name for name, fact in facts.items() if fact.host_wide}
        for device in DEVICE_SUBJECTS:
            if device.host_wide:
                self.host_wide |= {device.subject, f"{device.subject} added", f"{device.subject} removed"}
        self.sweeping = {name for name, fact in facts.items() if fact.sweeping}
        self.separates = {name: fields.find(fact.separates) for name, fact in facts.items() if fact.separates}

        for name, fact in facts.items():
            counted = [fact.counts] if fact.counts else []
            self.check(name, (*fact.follows, *fact.comes_with, *fact.staged_in, *counted))
        for globs in self._rules.values():
            for glob in globs:
                fields.check_pattern(glob)

    def _check(self, effect: str, causes: tuple[str, ...]) -> frozenset[str]:
        """Return the names of the possible causes of `effect` as a set.

        Raise LookupError if one is not the name of a field, a kind of record or a rule.
        """
        for cause in causes:
            if not self._is_node(cause):
                raise LookupError(f'{effect} has the cause "{cause}", which is no field, subject or rule')
        return frozenset(causes)

    def _is_node(self, name: str) -> bool:
        """Return whether a name can be a cause: a field, a rule, or a name such as "gpu" or "gpu added"."""
        subject, _, kind = name.partition(" ")
        if subject in SUBJECTS_BY_NAME:
            return not kind or kind in KINDS_OF_CHANGE
        return name in self._rules or fields.lookup(name) is not None

    def rules_explaining(self, name: str) -> frozenset[str]:
        """Return the rules whose findings explain a difference in a field."""
        return frozenset(rule for rule, globs in self._rules.items() if fields.matches(name, globs))

    def _of_difference(self, name: str, declared: tuple[str, ...]) -> frozenset[str]:
        """Return the names of all that can explain why a field differs from peers or from an expectation.

        These are other fields, kinds of record and audit rules. `declared` has the causes that depend on the
        record, from `Record.causes`.
        """
        field = fields.lookup(name)
        comes_with = field.fact.comes_with if field else ()
        causes = self.check(name, (*declared, *comes_with)) | self.rules_explaining(name)
        return _without_kinds(causes) - {name}

    def of_upgrade(self, name: str, declared: tuple[str, ...]) -> Symptom:
        """Return a Symptom that lists the upgrades which could have given the field `name` a new value.

        `declared` has the causes that depend on the record. Pass the result to `explains` as the effect.
        """
        causes = {name, *self.of_difference(name, declared)}
        if fields.matches(name, WITH_A_RELEASE):
            causes.add(RELEASE)
        return Symptom(causes=frozenset(causes))

    def of_target(self, name: str) -> Symptom:
        """Return a Symptom for an upgrade of the field `name`, which may explain new values of other fields.

        Pass it to `explains` as the cause.
        """
        fact = fields.find(name).fact
        names = {name, *fact.staged_in}
        if fact.rank is Rank.FIRMWARE:
            names.add(RELEASE)
        return Symptom(frozenset(names))


def _without_kinds(causes: Iterable[str]) -> frozenset[str]:
    """Return the causes without their kinds of change: "dimm removed" becomes "dimm"."""
    return frozenset(map(field_of, causes))


#: The graph without the audit's rules, which is all that drift needs.
FIELD_GRAPH = CauseGraph()
