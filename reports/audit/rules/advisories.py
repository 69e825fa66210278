"""The rule for known vulnerabilities, and releases that are no longer supported."""

from collections.abc import Iterator

from reports import phrases
from reports.audit.faults import Fault
from reports.audit.findings import WARNING
from reports.audit.host import HostView
from reports.audit.rules.declare import rule


@rule(
    "advisory",
    WARNING,
    "Upgrade to a fixed version, or add a waiver for the CVE. `inv advisories` has the details.",
    tells_only_value=True,
    is_relative=True,
)
def advisory(host: HostView) -> Iterator[Fault]:
    """The host has a version with a known vulnerability, or one that is no longer supported."""
    versions = host.advisories
    if not versions:
        return
    cves, unsupported = [], []
    for version in versions:
        cves += version.cves
        if version.unsupported:
            unsupported.append(f"{version.product} unsupported")
    bulletins = dict.fromkeys(cve.bulletin or cve.cve for cve in cves)
    yield Fault(
        advisory.name,
        phrases.counted(len(cves), "CVE") if cves else "unsupported",
        None,
        detail="; ".join(version.describe() for version in versions),
        aspects=(*bulletins, *unsupported),
    )
