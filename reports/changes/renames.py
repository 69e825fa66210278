"""Find the new hosts that are old ones under another name."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

from collector import hostsets
from collector.schema import Device, Host
from db.queries import Connection, observations, subjects
from reports.changes import parts


class Suggestion(NamedTuple):
    old: str
    new: str

    @property
    def command(self) -> str:
        return shlex.join(["hosts", "--rename", self.old, self.new])


def suggest(connection: Connection, new_hosts: Collection[str]) -> list[Suggestion]:
    """Return a suggestion to rename for each new host that is the same machine as an older host.

    It is the same machine if it has the same system serial. If either serial is unknown, it must have most
    of the same parts.
    """
    if not new_hosts:
        return []
    seen = observations.latest(connection, successful=True)
    if seen.keys() <= set(new_hosts):
        return []
    names = {last.host_id: name for name, last in seen.items()}
    serials = _system_serials(connection, names)
    ids_by_host = _part_ids(connection, names)
    for host, serial in serials.items():
        ids_by_host[host].add(serial)
    hosts_by_id = defaultdict(list)
    for host, host_ids in ids_by_host.items():
        for part_id in host_ids:
            hosts_by_id[part_id].append(host)

    suggestions = []
    for new in sorted(seen.keys() & set(new_hosts), key=hostsets.natural_order):
        # Ignore an id that more than two hosts have, such as the serial of a cloud's virtual disk.
        rare_ids = [part_id for part_id in ids_by_host[new] if len(hosts_by_id[part_id]) <= 2]
        shared_counts = Counter(host for part_id in rare_ids for host in hosts_by_id[part_id])
        for old, shared_count in shared_counts.items():
            if old in serials and new in serials:
                is_same_machine = serials[old] == serials[new]
            else:
                is_same_machine = 2 * shared_count > len(rare_ids)
            if is_same_machine and old not in new_hosts and seen[old].at < seen[new].at:
                suggestions.append(Suggestion(old, new))
    return suggestions


def _system_serials(connection: Connection, names: dict[int, str]) -> dict[str, str]:
    """Return the system serial of each of these hosts that has one."""
    serials = {}
    versions = subjects.distinct_versions(connection, Host, ["system_serial"], None, with_past=False)
    for host_id, *_, serial in versions:
        if serial and host_id in names:
            serials[names[host_id]] = serial
    return serials


def _part_ids(connection: Connection, names: dict[int, str]) -> dict[str, set[str]]:
    """Return, for each of these hosts, the most reliable id of each device that it has now."""
    ids_by_host = defaultdict(set)
    for subject in parts.IDS:
        if not issubclass(subject, Device):
            continue
        versions = subjects.distinct_versions(connection, subject, subject.ids, None, with_past=False)
        for host_id, _, _, _, *ids in versions:
            best_id = next(filter(None, ids), None)
            if best_id and host_id in names:
                ids_by_host[names[host_id]].add(best_id)
    return ids_by_host
