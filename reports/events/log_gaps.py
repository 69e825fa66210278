"""Where the kernel's log was not read whole, so that having no incident proves nothing."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from collector.probe import kernel_log
from collector.schema import Host
from db.queries import Connection, observations, subjects
from reports.selection import state

#: By the value of host.kernel_log.
REASONS = {
    None: "the kernel's log: not read",
    kernel_log.UNREADABLE: "the kernel's log: needs root, or the group systemd-journal",
    kernel_log.RECORDS_LOST: "part of the kernel's log: records were lost before they were read",
    kernel_log.BOOT_MISSED: "the kernel's log before a reboot: needs a persistent journal",
}


def during(
    connection: Connection, hosts: Sequence[str] | None, span: tuple[datetime | None, datetime | None]
) -> dict[str, set[str]]:
    """The hosts, by reason. The time before inv first tried a host's log is no gap."""
    since, until = span
    seen = observations.latest(connection, successful=True)
    host_ids = [seen[name].host_id for name in state.select_hosts(connection, hosts, until) if name in seen]
    found = defaultdict(set)
    for host, record, start, end in subjects.versions_on_hosts(connection, Host, host_ids, ["kernel_log"]):
        is_within = (not until or start <= until) and (not since or not end or end > since)
        if (
            isinstance(record, Host)
            and record.kernel_log in REASONS
            and is_within
            and (record.kernel_log or not end)
        ):
            found[REASONS[record.kernel_log]].add(host)
    return found
