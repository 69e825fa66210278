"""Rules that need more of the archive than one host's present facts."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from collector import hostsets
from collector.schema import Agent, Device, Disk, Gpu, Nic, Ref
from db.queries import Connection, observations, subjects
from reports.audit import rules
from reports.audit.findings import Finding
from reports.audit.fleet_state import MAX_AGE, MAX_SILENCE, FleetState, Member
from reports.audit.rules.health import about
from reports.selection import when

COUNTERS = {
    "ecc_uncorrected": rules.UNCORRECTED_ERRORS,
    "remapped_rows_uncorrectable": rules.UNCORRECTED_ERRORS,
    "ecc_corrected": rules.CORRECTED_ERRORS,
    "remapped_rows_correctable": rules.CORRECTED_ERRORS,
}


def errors_rose(connection: Connection, state: FleetState) -> Iterator[Finding]:
    """Report each GPU's most serious counter that rose. AMD's counters reset at boot, so rises are summed."""
    if state.newest is None:
        return
    ids, span = ("pci_address", "uuid", "serial"), (state.newest - MAX_AGE, state.newest)
    series = defaultdict(list)
    for host_id, address, uuid, serial, *counts in subjects.counter_values(
        connection, Gpu, ids, list(COUNTERS), span
    ):
        series[host_id, uuid or serial or address].append(counts)
    for member in state.members:
        for gpu in member.all(Gpu):
            rows = series.get((member.seen.host_id, gpu.uuid or gpu.serial or gpu.pci_address), [])
            for index, (name, rule) in enumerate(COUNTERS.items() if len(rows) > 1 else ()):
                known = [row[index] for row in rows if row[index] is not None]
                # After a reset, the counter's whole value is new.
                if rise := sum(
                    after - before if after >= before else after for before, after in pairwise(known)
                ):
                    detail = f"{rise} more in {MAX_AGE.days} days" + ("" if known[-1] else "; cleared since")
                    yield about(member, rule, gpu, name, known[0], detail)
                    break


def not_in_hsa(connection: Connection, state: FleetState) -> Iterator[Finding]:
    members = {member.seen.host_id: member for member in state.members}
    for host_id, address, partition in subjects.keys_where(
        connection, Agent, state.until, in_hsa=False, type="gpu"
    ):
        if member := members.get(host_id):
            last_read = state.known[member.name].last_read((Ref("agent", address, str(partition)), "in_hsa"))
            if member.seen.at - last_read <= MAX_AGE:
                yield Finding(member.name, rules.NOT_IN_RUNTIME, "agent.in_hsa", False, True, (address,))


def duplicate_serials(state: FleetState) -> Iterator[Finding]:
    """Skip DIMMs, whose 32-bit serials collide by chance in a large fleet, and disks that hosts may share."""
    places: dict[tuple[str, str], list[tuple[Member, Device]]] = defaultdict(list)
    # A host that is down is skipped, because its devices may have been moved to another.
    for member in (member for member in state.members if not state.tried[member.name].failure):
        devices: list[Device] = [*member.all(Gpu), *member.all(Nic), *member.all(Disk)]
        for device in (device for device in devices if device.is_placed()):
            name = next((name for name in device.ids if name != "mac" and getattr(device, name)), None)
            if name and (device.ref, name) not in state.known[member.name].stale:
                places[device.field_name(name), getattr(device, name)].append((member, device))
    reported = set()
    for (field, serial), found in places.items():
        if len(found) == 1:
            continue
        hosts = {member.name for member, _ in found}
        # The dies of one board share its serial, and a cloud gives all its disks one.
        uuids = [device.uuid for _, device in found if isinstance(device, Gpu) and device.uuid]
        is_twice = (
            len(hosts) == 2 if field == "disk.serial" else len(hosts) > 1 or len(set(uuids)) < len(uuids)
        )
        for member, device in found if is_twice else ():
            # If two names lead to one machine, each gets one finding, and not one for each device.
            if (member.name, others := hostsets.fold(hosts - {member.name})) not in reported:
                reported.add((member.name, others))
                where = f"also in {others}" if others else "twice in this host"
                yield Finding(
                    member.name,
                    rules.DUPLICATE_SERIAL,
                    field,
                    serial,
                    "one place",
                    (device.ref.component,),
                    where,
                )


def not_seen(connection: Connection, state: FleetState) -> Iterator[Finding]:
    for host, last in state.tried.items():
        if host in state.silent:
            yield Finding(
                host,
                rules.NOT_SEEN,
                "host",
                f"last seen {when.iso(state.silent[host].at)[:10]}",
                "seen",
                detail=last.detail,
            )
        elif host not in state.known and state.newest:
            first = observations.of_host(connection, last.host_id)[0].at
            if state.newest - first >= MAX_SILENCE:
                yield Finding(host, rules.NOT_SEEN, "host", "never seen", "seen", detail=last.detail)
