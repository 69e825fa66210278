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


def errors_rose(connection: Connection, survey: FleetState) -> Iterator[Finding]:
    """One finding for a GPU, of its gravest counter. AMD's restart at each boot, so rises are added up."""
    if survey.newest is None:
        return
    ids, span = ("pci_address", "uuid", "serial"), (survey.newest - MAX_AGE, survey.newest)
    series = defaultdict(list)
    for host_id, address, uuid, serial, *counts in subjects.counter_values(
        connection, Gpu, ids, list(COUNTERS), span
    ):
        series[host_id, uuid or serial or address].append(counts)
    for member in survey.members:
        for gpu in member.all(Gpu):
            rows = series.get((member.seen.host_id, gpu.uuid or gpu.serial or gpu.pci_address), [])
            for index, (name, rule) in enumerate(COUNTERS.items() if len(rows) > 1 else ()):
                known = [row[index] for row in rows if row[index] is not None]
                # After a drop, all that the counter has was counted since.
                if rise := sum(
                    after - before if after >= before else after for before, after in pairwise(known)
                ):
                    detail = f"{rise} more in {MAX_AGE.days} days" + ("" if known[-1] else "; cleared since")
                    yield about(member, rule, gpu, name, known[0], detail)
                    break


def not_in_hsa(connection: Connection, survey: FleetState) -> Iterator[Finding]:
    members = {member.seen.host_id: member for member in survey.members}
    for host_id, address, partition in subjects.keys_where(
        connection, Agent, survey.until, in_hsa=False, type="gpu"
    ):
        if member := members.get(host_id):
            last_read = survey.known[member.name].last_read((Ref("agent", address, str(partition)), "in_hsa"))
            if member.seen.at - last_read <= MAX_AGE:
                yield Finding(member.name, rules.NOT_IN_RUNTIME, "agent.in_hsa", False, True, (address,))


def duplicate_serials(survey: FleetState) -> Iterator[Finding]:
    """Not DIMMs, whose 32-bit serials collide by chance in a large fleet, nor disks that hosts may share."""
    places: dict[tuple[str, str], list[tuple[Member, Device]]] = defaultdict(list)
    # A host that is down may have given its parts to another.
    for member in (member for member in survey.members if not survey.tried[member.name].failure):
        devices: list[Device] = [*member.all(Gpu), *member.all(Nic), *member.all(Disk)]
        for device in (device for device in devices if device.is_placed()):
            name = next((name for name in device.ids if name != "mac" and getattr(device, name)), None)
            if name and (device.ref, name) not in survey.known[member.name].stale:
                places[device.field_name(name), getattr(device, name)].append((member, device))
    told = set()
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
            # Two names for one machine are one finding each, not one for each part.
            if (member.name, others := hostsets.fold(hosts - {member.name})) not in told:
                told.add((member.name, others))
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


def not_seen(connection: Connection, survey: FleetState) -> Iterator[Finding]:
    for host, last in survey.tried.items():
        if host in survey.silent:
            yield Finding(
                host,
                rules.NOT_SEEN,
                "host",
                f"last seen {when.iso(survey.silent[host].at)[:10]}",
                "seen",
                detail=last.detail,
            )
        elif host not in survey.known and survey.newest:
            first = observations.of_host(connection, last.host_id)[0].at
            if survey.newest - first >= MAX_SILENCE:
                yield Finding(host, rules.NOT_SEEN, "host", "never seen", "seen", detail=last.detail)
