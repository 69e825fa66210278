"""Check hosts against the inventory's `expect:`, and write such a block from a known-good host."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

import yaml

from collector.schema import (
    ABSENT,
    HOST,
    HOST_SUBJECTS,
    SUBJECTS_BY_NAME,
    ComputeSpecs,
    Fact,
    KernelArgument,
    Kind,
    Package,
    Record,
    Ref,
    Value,
    conditions,
    fields,
)
from collector.schema.fields import Field
from db.changes.history import KnownFacts
from db.queries import Connection, subjects
from reports.audit import folding, rules
from reports.audit.findings import Finding
from reports.audit.fleet_state import FleetState
from reports.audit.host import HostView

CARDS_AND_DIMMS = ("gpu", "nic", "disk", "dimm", "psu")

#: No host is expected to have this many more parts of one kind than it has.
MAX_MISSING_PARTS = 256
#: A line width so large that YAML never wraps a line.
_NO_WRAP = 1 << 20
#: What `audit --pin` prints on a terminal: the counts, models and versions. It must fit a screen.
MAIN_FIELDS = (
    "host.kernel",
    "host.cpu_model",
    "host.cpu_threads",
    "host.memory_bytes",
    "host.bios_version",
    "host.bmc_firmware",
    "host.gpu_count",
    "host.nic_count",
    "host.ports_up",
    "host.disk_count",
    "host.dimm_count",
    "gpu.device_id",
    "gpu.driver_version",
    "gpu.vbios",
    "gpu.pcie_width",
    "nic.device_id",
    "nic.driver",
    "nic.firmware",
    "port.rate",
    "disk.model",
    "dimm.speed",
)


def check(state: FleetState) -> Iterator[Finding]:
    """Yield a finding wherever a host does not have, or is not known to have, what `expect:` asks for."""
    for expectation in state.fleet.expectations:
        field = fields.find(expectation.field)
        is_met = cache(partial(_is_met, expectation.allowed, field.fact))
        expected = " or ".join(expectation.allowed)
        for host in expectation.hosts:
            template = Finding(field.name, None, expected, host=host, rule=rules.EXPECTATION)
            view = state.hosts.get(host)
            if view and view.facts:
                yield from _check_host(view, field, is_met, template)
            elif not (view and view.silence) and host not in state.retired:
                yield replace(template, detail="the host has never been read", causes=(rules.NOT_SEEN.name,))


def _is_met(allowed: Sequence[str], fact: Fact, value: Value) -> bool:
    """Return whether a value meets one of the conditions. Conditions for another GPU vendor do not apply."""
    if all(conditions.is_for_another_vendor(condition, value, fact) for condition in allowed):
        return True
    return conditions.any_holds(allowed, value, fact)


def _check_host(
    host: HostView, field: Field, is_met: Callable[[Value], bool], template: Finding
) -> Iterator[Finding]:
    """Yield a copy of `template` for each record of a host that breaks one expectation."""
    records = host.all(field.holder)
    if not records and not is_met(ABSENT):
        noun = field.holder.noun or field.holder.subject
        yield replace(template, detail=f"no {noun} is known", causes=(field.holder.subject,))
    for record in records:
        value = field.value(host.facts, record)
        if is_met(value):
            continue
        record_with_value: Record | None = record
        if field.subject.open_prefix:
            record_with_value = host.facts.get(Ref(field.subject.subject, record.ref.component, field.part))
        yield replace(
            template,
            rule=rules.EXPECTED_DEVICE if _has_too_few_parts(field, value, is_met) else rules.EXPECTATION,
            value=value,
            components=record.ref.components,
            causes=record_with_value.causes(field.fact) if record_with_value else field.fact.follows,
        )


def _has_too_few_parts(field: Field, value: Value, is_met: Callable[[Value], bool]) -> bool:
    """Return whether a count, such as host.gpu_count, fails its expectation by being too low."""
    if field.fact.counts not in CARDS_AND_DIMMS or not isinstance(value, int):
        return False
    return any(map(is_met, range(value, value + MAX_MISSING_PARTS)))


class Allowances:
    """Decides which findings are allowed, because the inventory expects just that state."""

    def __init__(self, state: FleetState, faults: Mapping[str, Sequence[Finding]]) -> None:
        """Index the inventory's expectations. `faults` has what each host's own checks found."""
        self._state, self._faults = state, faults
        self._declared = {
            (host, expectation.field): expectation.allowed
            for expectation in state.fleet.expectations
            for host in expectation.hosts
        }

    def allow(self, finding: Finding) -> bool:
        """Return whether the inventory's `expect:` asks for the very state that a finding complains of.

        For example, `host.gpu_count: 7` allows the finding that a host has only seven GPUs.
        """
        host, count_field = finding.host, finding.rule.allowed_by
        if count_field and len(self._declared.get((host, count_field), ())) == 1:
            attribute = fields.find(count_field).fact.attribute
            is_current = (HOST, attribute) not in self._state.known[host].stale
            value = getattr(self._state.hosts[host].system, attribute)
            return is_current and self._is_expected(host, count_field, value)
        name = finding.field if "." in finding.field else _count_of(finding.field)
        is_from_inventory = finding.rule in (*folding.EXPECTED, *rules.rollouts.OFF_PLAN)
        if is_from_inventory or (host, name) not in self._declared:
            return False
        if finding.rule is rules.OUTLIER:
            return True
        return self._is_expected(host, name, finding.value) and not self._allows_former_value(finding, name)

    def _is_expected(self, host: str, name: str, value: Value) -> bool:
        """Return whether the inventory expects exactly this value of a field on a host."""
        # Only an exact value excuses a fault: ">=1" does not say that 7 GPUs of 8 will do.
        exact = [text for text in self._declared.get((host, name), ()) if not re.search(r"[<>!*?]", text)]
        return conditions.any_holds(exact, value, fields.find(name).fact)

    def _allows_former_value(self, finding: Finding, name: str) -> bool:
        """Return whether `expect:` also accepts the value that the host had before it lost something.

        A list such as [7, 8] permits both builds. It does not say that the loss of a GPU is intended.
        """
        for fault in self._faults.get(finding.host, ()):
            is_same_loss = fault.was and folding.is_about_same(fault, finding)
            if is_same_loss and self._is_expected(finding.host, name, fault.expected):
                return True
        return False


def _count_of(name: str) -> str:
    """Return the field that counts a subject, such as host.gpu_count for `gpu`."""
    subject = SUBJECTS_BY_NAME.get(name)
    return f"{subject.total_of if subject else 'host'}.{name}_count"


def per_host_arguments(connection: Connection) -> set[str]:
    """Return the kernel parameters whose value differs on every host, such as a node's number."""
    names = subjects.names_without_agreement(connection, KernelArgument)
    return {f"{KernelArgument.open_prefix}.{name}" for name in names}


def pin(known: KnownFacts, left_out: Container[str]) -> dict[str, list[str]]:
    """Return the expectations that describe a host: for each field, the values that the host has.

    A field is included only if its value is known on all the host's devices of that kind. `left_out` has the
    names of fields to skip.
    """
    pinned = {}
    for subject in HOST_SUBJECTS:
        if subject.detail and subject not in (KernelArgument, Package):
            continue
        for name, values in _values_to_pin(known, subject).items():
            # A host may report any name or value, and `expect:` cannot express them all.
            field = fields.lookup(name) if "*" not in name and name == name.strip() else None
            if field is None or name in left_out:
                continue
            texts = [text for text in map(_as_condition, values) if text]
            if len(texts) == len(values) == len(known.records(field.holder)):
                pinned[name] = sorted(set(texts))
    return pinned


def _values_to_pin(known: KnownFacts, subject: type[Record]) -> dict[str, list[Value]]:
    """Return, by field, the values to write into an `expect:` block for one kind of record, such as GPUs.

    Only specifications and counts are included. Minor details, and fields that follow from other fields, are
    left out.
    """
    values = defaultdict(list)
    for record in known.records(subject):
        if subject is Package and record.explained_by():
            continue
        for name in subject.stored():
            fact = record.fact_of(name)
            is_implied = fact.detail or fact.name_for or name in ComputeSpecs.declared()
            if (fact.kind is Kind.SPEC or fact.better) and not is_implied:
                values[record.field_name(name)].append(getattr(record, name))
    return values


def _as_condition(value: Value) -> str | None:
    """Return the text for `expect:` that matches exactly this value, or None if there is no such text."""
    if value is None:
        return None
    if value is ABSENT:
        return conditions.NONE
    if isinstance(value, bool):
        return "yes" if value else "no"
    return conditions.literal(str(value))


def as_yaml(pinned: dict[str, list[str]]) -> str:
    """Return an `expect:` block for the inventory, with one line for each field."""
    lines = []
    for name, values in pinned.items():
        if len(values) > 1:
            lines.append(yaml.safe_dump({name: values}, default_flow_style=None, width=_NO_WRAP))
        else:
            lines.append(yaml.safe_dump({name: values[0]}, default_flow_style=False, width=_NO_WRAP))
    return "expect:\n" + textwrap.indent("".join(lines), "  ")
