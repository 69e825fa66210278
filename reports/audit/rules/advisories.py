"""The rule for known vulnerabilities, and releases that are no longer supported."""

from collections import defaultdict
from collections.abc import Iterator

from collector import advisories as feeds
from reports import advisories, phrases
from reports.advisories import Advisories, Version
from reports.audit.findings import WARNING, Fault
from reports.audit.fleet_state import FleetState, Member
from reports.audit.rules.declare import rule
from reports.selection.timeline import Timeline


def of_fleet(state: FleetState) -> Advisories:
    names = {member.seen.host_id: member.name for member in state.members if member.facts}
    timeline = Timeline(state.connection, state.until, with_past=False)
    return advisories.match(timeline, feeds.read(state.fleet.feeds), names, state.fleet, state.until)


def _by_host(state: FleetState) -> dict[str, list[Version]]:
    found = defaultdict(list)
    for version in advisories.by_version(state.once(of_fleet)):
        for host in version.hosts:
            found[host].append(version)
    return found


@rule(
    "advisory",
    WARNING,
    "Upgrade it, or waive the CVE. `inv advisories` has the details.",
    tells_only_value=True,
)
def advisory(member: Member) -> Iterator[Fault]:
    """The host has a version with a known vulnerability, or one that is no longer supported."""
    if versions := member.state.once(_by_host).get(member.name):
        cves = [each for version in versions for each in version.cves]
        ended = [f"{version.product} unsupported" for version in versions if version.unsupported]
        yield Fault(
            advisory.name,
            phrases.counted(len(cves), "CVE") if cves else "unsupported",
            None,
            detail="; ".join(version.describe() for version in versions),
            aspects=(*dict.fromkeys(each.bulletin or each.cve for each in cves), *ended),
        )
