"""Every rule of the audit, in a module for each kind of hardware. `declare.rule` makes one."""

from reports.audit.findings import Rule, Severity
from reports.audit.rules import (
    advisories,
    bmc,
    devices,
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
    pcie,
    storage,
    bmc,
    scheduler,
    gpu_software,
    rollouts,
    hosts,
    advisories,
)
_DECLARED = (each for module in _MODULES for each in vars(module).values() if isinstance(each, Rule))
#: In the order of a report.
ALL = sorted(dict.fromkeys(_DECLARED), key=lambda rule: list(Severity).index(rule.severity))

# The engine gives findings of these too.
MISSING_DEVICE, EXPECTED_DEVICE = devices.missing_device, devices.EXPECTED_DEVICE
NOT_SEEN, EXPECTATION, OUTLIER = hosts.not_seen, hosts.EXPECTATION, hosts.OUTLIER
ADVISORY = advisories.advisory
#: The name of the rules for incidents, and the field of their findings.
INCIDENT = incidents.NAME


def rule_for(field: str) -> Rule:
    """The rule that a host breaks by differing from its peers in a field or a subject."""
    return next((rule for rule in ALL if field in rule.among_peers), OUTLIER)
