"""Hardware that a host once had. However many hosts lose a GPU, that is no rollout."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta

from collector.schema import Device, Dimm, Disk, Gpu, Host, Nic
from db.queries import Connection, changes, subjects
from reports.audit import rules
from reports.audit.findings import Finding
from reports.audit.fleet_state import FleetState
from reports.audit.peers import LEAST_PEERS
from reports.selection import when

COUNTED: tuple[type[Device], ...] = (Gpu, Nic, Disk, Dimm)

#: How long a loss is reported where too few like hosts can show whether it was meant.
REMEMBERED = timedelta(days=30)


def lost_devices(connection: Connection, survey: FleetState) -> Iterator[Finding]:
    """It was meant, and is no finding, once no host of that system and CPU has the former number."""
    if survey.newest is None:
        return
    members = {member.seen.host_id: member for member in survey.members}
    alike = defaultdict(list)
    for member in survey.members:
        alike[member.host.system_product, member.host.cpu_model].append(member.host)
    counts = subjects.greatest(connection, Host, (subject.total for subject in COUNTED), survey.newest)
    for column, subject in enumerate(COUNTED, 1):
        for host_id, had in ((row[0], row[column]) for row in counts):
            has = getattr(members[host_id].host, subject.total) if host_id in members else None
            if has is None or had is None or has >= had:
                continue
            member = members[host_id]
            removed = changes.removals(connection, [host_id], [subject.subject])
            removals = [each for each in removed if each.first_seen <= survey.newest][: had - has]
            hosts = alike[member.host.system_product, member.host.cpu_model]
            is_recent = bool(removals) and survey.newest - removals[0].first_seen <= REMEMBERED
            if removals and (
                any(getattr(host, subject.total) == had for host in hosts)
                or (is_recent and len(hosts) < LEAST_PEERS)
            ):
                yield Finding(
                    member.name,
                    rules.MISSING_DEVICE,
                    subject.subject,
                    value=has,
                    expected=had,
                    components=tuple(sorted(str(each.component) for each in removals)),
                    detail=f"since {when.local(removals[0].first_seen)[:10]}",
                )
