"""One fault is one finding: leave out consequences, and what two rules both say."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache

from collector.schema import fields
from collector.schema.subjects import CARDS, HIVES
from reports.audit import rules
from reports.audit.findings import Finding, Rollout, Severity

#: After one of these, nothing else about that device is worth saying. The first is the likeliest cause.
FATAL = [rules.OFF_BUS, rules.NO_DRIVER, rules.GPU_FAULT, rules.NOT_IN_RUNTIME, rules.DISK_FAILED]

COMPARED = (rules.OUTLIER, rules.PORT_DOWN, rules.MISSING_DEVICE)
EXPECTED = (rules.EXPECTATION, rules.EXPECTED_DEVICE)

#: Drift lists these beside their causes, as changes in their own right. An audit wants only the cause.
ALSO_FOLLOWS = {
    "gpu.firmware.*": ("gpu.vbios",),
    "gpu.compute_units": ("gpu.partitions",),
    "gpu.memory_bytes": ("gpu.partitions",),
    "host.kfd_agents": (rules.NO_DRIVER.name,),
    "gpu.xgmi_links": (HIVES, rules.MISSING_LINK.name),
    "gpu.hive_id": (rules.MISSING_LINK.name,),
    HIVES: (rules.MISSING_LINK.name,),
    "port.rate": ("port.state",),
    "host.cpu_cores": ("host.cpu_threads",),
    "host.pci_devices": (*CARDS, *(f"{card}.device_id" for card in CARDS), "disk.model"),
    "host.*_modules": (rules.NO_DRIVER.name, "gpu"),
    "host.nvml_mismatch": (rules.LIBRARY_MISMATCH.name,),
    "host.nvml_version": (rules.LIBRARY_MISMATCH.name,),
    "package.*nvidia*": (rules.LIBRARY_MISMATCH.name,),
    "package.nvidia-fabric*": (rules.FABRIC_MANAGER.name,),
    "numa.memory_bytes": ("dimm.slot",),
}


@cache
def _causes(field: str, declared: tuple[str, ...]) -> frozenset[str]:
    more = (name for pattern, names in ALSO_FOLLOWS.items() if fnmatchcase(field, pattern) for name in names)
    return frozenset(name.partition(" ")[0] for name in (*declared, *more)) - {field}


def counted(finding: Finding) -> str | None:
    """For `host.gpu_count`, "gpu"."""
    field = fields.lookup(finding.field)
    return field.fact.counts if field and field.name.startswith("host.") else None


def fold(findings: Iterable[Finding]) -> list[Finding]:
    by_host = defaultdict(list)
    for finding in findings:
        by_host[finding.host].append(finding)
    for own in by_host.values():
        # An expectation knows how many there should be, and the peers know which one is missing.
        places = {each.field: each.components for each in own if each.rule is rules.MISSING_DEVICE}
        own[:] = [replace(each, components=places.get(counted(each) or "", each.components)) for each in own]
    return [each for own in by_host.values() for each in _merge(f for f in own if not _is_said(f, own))]


def _is_said(finding: Finding, all_of_host: Sequence[Finding]) -> bool:
    return any(
        _outranks(other, finding) or _explains(other, finding)
        for other in all_of_host
        if other is not finding
    )


def _same_device(a: Finding, b: Finding) -> bool:
    return not set(a.components).isdisjoint(b.components)


def _may_be_same_device(a: Finding, b: Finding) -> bool:
    return _same_device(a, b) or not (a.components and b.components)


def _outranks(other: Finding, finding: Finding) -> bool:
    """Whether it says the same better, or says that the device is dead."""
    if other.rule in FATAL and _same_device(other, finding):
        return _gravity(other) < _gravity(finding)
    is_same = (counted(other) or other.field) == (counted(finding) or finding.field)
    return is_same and _may_be_same_device(other, finding) and _weight(other) > _weight(finding)


def _weight(finding: Finding) -> tuple[bool, bool, bool, bool]:
    """Of two on one value: the graver, then the inventory's, a health rule's, and the one with peers."""
    rule = finding.rule
    return (
        rule.severity is Severity.CRITICAL,
        rule in EXPECTED,
        rule not in COMPARED,
        finding.peers is not None,
    )


def _explains(other: Finding, finding: Finding) -> bool:
    # Being rare excuses no breach of what the inventory expects.
    if finding.rule in EXPECTED and other.rule is rules.OUTLIER:
        return False
    may_follow = finding.rule in (*COMPARED, *EXPECTED, rules.MIXED_FIRMWARE)
    causes = _causes(finding.field, finding.causes) if may_follow else frozenset(finding.causes)
    reaches = _may_be_same_device(other, finding) or other.field.startswith("dimm")
    return not causes.isdisjoint(_as_cause(other, reaches))


def _as_cause(finding: Finding, reaches: bool) -> set[str]:
    """The names under which others may follow it. A dead or missing device bears on the whole host."""
    names, field = {finding.rule.name}, counted(finding) or finding.field
    if finding.rule in FATAL:
        names.add(field.partition(".")[0].replace("agent", "gpu"))
    return names | {field} if reaches or "." not in field else names


def _gravity(finding: Finding) -> int:
    return FATAL.index(finding.rule) if finding.rule in FATAL else len(FATAL)


def _merge(findings: Iterable[Finding]) -> Iterator[Finding]:
    """Eight GPUs with one wrong VBIOS are one finding."""
    alike = defaultdict(list)
    for finding in findings:
        alike[finding.rule.name, finding.field, finding.value, finding.expected, finding.detail].append(
            finding
        )
    for same in alike.values():
        yield replace(
            same[0], components=tuple(sorted({place for each in same for place in each.components}))
        )


def fold_rollouts(rollouts: Iterable[Rollout], findings: Iterable[Finding]) -> list[Rollout]:
    """One for each field, over all devices and groups of peers, and none for what only goes with another."""
    told = defaultdict(set)
    for finding in findings:
        for name in _as_cause(finding, reaches=True):
            told[name].add(finding.host)
    merged: dict[str, Rollout] = {}
    for rollout in rollouts:
        explained = set[str]().union(
            *(told[name] for name in (rollout.field, *_causes(rollout.field, rollout.causes)))
        )
        sides = {value: names - explained for value, names in rollout.hosts.items() if names - explained}
        if len(sides) < 2:
            continue
        hosts = merged.setdefault(rollout.field, replace(rollout, hosts={})).hosts
        for value, names in sides.items():
            hosts.setdefault(value, set()).update(names)
    everyone = {field: set[str]().union(*each.hosts.values()) for field, each in merged.items()}
    return [
        rollout
        for field, rollout in sorted(merged.items())
        if not any(everyone[field] <= everyone.get(cause, set()) for cause in _causes(field, rollout.causes))
    ]
