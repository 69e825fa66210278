"""Every rule of the audit, in a module for each kind of hardware. `declare.rule` makes one."""

from collections import defaultdict
from collections.abc import Iterable

from collector.schema.causes import CauseGraph
from reports.audit.findings import Finding, Rule, Severity
from reports.audit.host import HostView
from reports.audit.rules import (
    advisories,
    bmc,
    devices,
    fabric,
    gpu,
    gpu_links,
    gpu_software,
    hosts,
    incidents,
    memory,
    network,
    nvidia,
    pcie,
    rollouts,
    scheduler,
    storage,
)

_MODULES = (
    devices,
    gpu,
    nvidia,
    incidents,
    gpu_links,
    memory,
    network,
    fabric,
    pcie,
    storage,
    bmc,
    scheduler,
    gpu_software,
    rollouts,
    hosts,
    advisories,
)
_DECLARED = (value for module in _MODULES for value in vars(module).values() if isinstance(value, Rule))
#: In the order of a report.
ALL = sorted(dict.fromkeys(_DECLARED), key=lambda rule: list(Severity).index(rule.severity))

# The audit's engine makes findings of these rules itself.
MISSING_DEVICE, EXPECTED_DEVICE = devices.missing_device, devices.EXPECTED_DEVICE
PORT_DOWN = network.port_down
FEWER_DEVICES, FEWER_PORTS = devices.FEWER_DEVICES, network.FEWER_PORTS
#: The warnings that stand in for a critical rule of the same name where peers cannot prove a loss.
UNPROVEN = FEWER_DEVICES, FEWER_PORTS
NOT_SEEN, EXPECTATION, OUTLIER = hosts.not_seen, hosts.EXPECTATION, hosts.OUTLIER
ADVISORY = advisories.advisory
#: The name of the rules for incidents, and the field of their findings.
INCIDENT = incidents.NAME
#: The ledger knows a rule by its name, its severity and its variant.
BY_IDENTITY = {(rule.name, rule.severity, rule.variant): rule for rule in ALL}
assert len(BY_IDENTITY) == len(ALL), "rules of one name and severity need different variants"


def _explained_fields() -> dict[str, list[str]]:
    """Return, for each rule's name, glob patterns of the fields that can differ as a result of its fault."""
    globs: dict[str, list[str]] = defaultdict(list)
    for rule in ALL:
        globs[rule.name] += rule.explains
    return globs


#: What explains what, among fields and rules.
GRAPH = CauseGraph(_explained_fields())


def check(hosts: Iterable[HostView]) -> dict[str, list[Finding]]:
    """Run every rule on each host. Return the findings by host, for the hosts that have any."""
    findings: dict[str, list[Finding]] = {}
    for host in hosts:
        for rule in ALL:
            for fault in rule.check(host):
                findings.setdefault(host.name, []).append(Finding(**vars(fault), host=host.name, rule=rule))
    return findings


def rule_for(field: str) -> Rule:
    """Return the rule that a host breaks if it differs from its peers in a field or a subject."""
    return next((rule for rule in ALL if field in rule.among_peers), OUTLIER)
