"""One fault is one finding: leave out consequences, and what two rules both say."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache

from collector import fields
from collector.records.traits import CARDS, HIVES
from reports.audit import rules
from reports.audit.findings import Finding, Rollout

#: After one of these, nothing else about that device is worth saying. The first is the likeliest cause.
FATAL = [rules.OFF_BUS, rules.NO_DRIVER, rules.GPU_FAULT, rules.NOT_IN_RUNTIME, rules.DISK_FAILED]

#: Drift lists these beside their causes, as changes in their own right. An audit wants only the cause.
ALSO_FOLLOWS = {
    "gpu.firmware.*": ("gpu.vbios",),
    "gpu.compute_units": ("gpu.partitions",),
    "gpu.memory_bytes": ("gpu.partitions",),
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
    return [each for own in by_host.values() for each in _merge(f for f in own if not _is_said(f, own))]


def _is_said(finding: Finding, all_of_host: Sequence[Finding]) -> bool:
    is_compared = finding.rule in (rules.OUTLIER, rules.PORT_DOWN, rules.MISSING_DEVICE)
    may_follow = is_compared or finding.rule is rules.MIXED_FIRMWARE
    causes = _causes(finding.field, finding.causes) if may_follow else frozenset(finding.causes)
    for other in (other for other in all_of_host if other is not finding):
        shared = not set(finding.components).isdisjoint(other.components)
        near = shared or not (finding.components and other.components)
        names = {other.rule.name}
        # What the inventory expects is always told, and in place of a bare comparison with peers.
        if finding.rule is not rules.EXPECTATION:
            if other.rule in FATAL and shared and _gravity(other) < _gravity(finding):
                return True
            if (
                is_compared
                and other.rule is not finding.rule
                and near
                and finding.field in (other.field, counted(other))
            ):
                return True
            subject = other.field.partition(".")[0].replace("agent", "gpu")
            names |= {subject} if other.rule in FATAL else set()
            names |= (
                {counted(other) or other.field}
                if near or "." not in other.field or "dimm" in subject
                else set()
            )
        if not causes.isdisjoint(names):
            return True
    return False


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


def fold_rollouts(rollouts: Iterable[Rollout]) -> list[Rollout]:
    """One for each field, over all devices and groups of peers, and none for what only goes with another."""
    merged: dict[str, Rollout] = {}
    for rollout in rollouts:
        hosts = merged.setdefault(rollout.field, replace(rollout, hosts={})).hosts
        for value, names in rollout.hosts.items():
            hosts.setdefault(value, set()).update(names)
    everyone = {field: set[str]().union(*each.hosts.values()) for field, each in merged.items()}
    return [
        rollout
        for field, rollout in sorted(merged.items())
        if not any(everyone[field] <= everyone.get(cause, set()) for cause in _causes(field, rollout.causes))
    ]
