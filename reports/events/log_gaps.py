"""Find the hosts whose kernel log was not read completely. For them, having no incident proves nothing."""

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
    kernel_log.RECORDS_LOST: "part of the kernel's log: lines were lost before inv could read them",
    kernel_log.BOOT_MISSED: "the kernel's log before a reboot: needs a persistent systemd journal",
}


def during(
    connection: Connection, hosts: Sequence[str] | None, span: tuple[datetime | None, datetime | None]
) -> dict[str, set[str]]:
    """Return the hosts whose kernel log has a gap in a span of time, grouped by the reason."""
    since, until = span
    seen = observations.latest(connection, successful=True)
    host_ids = [seen[name].host_id for name in state.select_hosts(connection, hosts, until) if name in seen]
    hosts_by_reason = defaultdict(set)
    for host, record, start, end in subjects.versions_on_hosts(connection, Host, host_ids, ["kernel_log"]):
        assert isinstance(record, Host)
        if (until and start > until) or (since and end and end <= since):
            continue
        if record.kernel_log is None and end:
            continue  # The time before inv first tried to read a host's log is not a gap.
        if record.kernel_log in REASONS:
            hosts_by_reason[REASONS[record.kernel_log]].add(host)
    return hosts_by_reason
