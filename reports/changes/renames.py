"""New hosts that are old ones under another name."""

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
    """A new host is an old one if it has its system serial or, where either is unknown, most of its parts."""
    seen = observations.latest(connection, successful=True) if new_hosts else {}
    if seen.keys() <= set(new_hosts):
        return []
    names = {last.host_id: name for name, last in seen.items()}
    serials: dict[str, str] = {}
    ids: dict[str, set[str]] = defaultdict(set)
    for host_id, *_, serial in subjects.distinct_versions(connection, Host, ["system_serial"], None, False):
        if serial and host_id in names:
            serials[names[host_id]] = serial
            ids[names[host_id]].add(serial)
    for subject in (subject for subject in parts.IDS if issubclass(subject, Device)):
        for row in subjects.distinct_versions(connection, subject, subject.ids, None, False):
            if row[0] in names and (best := next(filter(None, row[4:]), None)):
                ids[names[row[0]]].add(best)
    holders = defaultdict(list)
    for host, own in ids.items():
        for each in own:
            holders[each].append(host)

    found = []
    for new in sorted(seen.keys() & set(new_hosts), key=hostsets.natural_order):
        # An id that more than two hosts have, as a cloud's disks do, tells nothing.
        telling = [holders[each] for each in ids[new] if len(holders[each]) <= 2]
        for old, shared in Counter(host for hosts in telling for host in hosts).items():
            has_serials = old in serials and new in serials
            is_same = serials[old] == serials[new] if has_serials else 2 * shared > len(telling)
            if is_same and old not in new_hosts and seen[old].at < seen[new].at:
                found.append(Suggestion(old, new))
    return found
