"""Devices that a host had and has lost. A loss is a finding, not a rollout, however many hosts have it."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta

from collector.schema import Device, Dimm, Disk, Gpu, Host, Nic
from db.queries import Connection, changes, subjects
from reports.audit import rules
from reports.audit.findings import Finding
from reports.audit.fleet_state import FleetState
from reports.audit.peers import MIN_PEERS
from reports.selection import when

COUNTED: tuple[type[Device], ...] = (Gpu, Nic, Disk, Dimm)

#: How long a loss is reported if there are too few similar hosts to show whether it was intended.
REMEMBERED = timedelta(days=30)


def lost_devices(connection: Connection, state: FleetState) -> Iterator[Finding]:
    """A loss counts as intended once no host with the same system and CPU has the former count."""
    if state.newest is None:
        return
    members = {member.seen.host_id: member for member in state.members}
    alike = defaultdict(list)
    for member in state.members:
        alike[member.host.system_product, member.host.cpu_model].append(member.host)
    counts = subjects.greatest(connection, Host, (subject.total for subject in COUNTED), state.newest)
    for column, subject in enumerate(COUNTED, 1):
        for host_id, had in ((row[0], row[column]) for row in counts):
            has = getattr(members[host_id].host, subject.total) if host_id in members else None
            if has is None or had is None or has >= had:
                continue
            member = members[host_id]
            removed = changes.removals(connection, [host_id], [subject.subject])
            removals = [each for each in removed if each.first_seen <= state.newest][: had - has]
            hosts = alike[member.host.system_product, member.host.cpu_model]
            is_recent = bool(removals) and state.newest - removals[0].first_seen <= REMEMBERED
            if removals and (
                any(getattr(host, subject.total) == had for host in hosts)
                or (is_recent and len(hosts) < MIN_PEERS)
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
