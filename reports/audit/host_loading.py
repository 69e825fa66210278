"""Read from the archive what the rules need of each host, besides its present records."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from datetime import datetime
from itertools import product

from collector.events.incidents import Incident
from collector.events.meaning import CRITICAL, RESET
from collector.schema import SUBJECTS, Agent, Gpu, Port, Record, Ref
from db.queries import Connection, changes, observations, subjects
from db.queries import events as stored_events
from db.queries.changes import HostChange
from db.queries.subjects import Version
from reports import events
from reports.audit.host import GpuState, counters, past, refits
from reports.audit.host.hardware import ADAPTERS, DEVICE_KINDS, Kind
from reports.audit.host.past import Past
from reports.events import Event

COUNTED_SUBJECTS = [subject for subject in SUBJECTS if subject.counters()]
#: A query names its hosts if there are at most this many. For more hosts, it is quicker to read all.
FEW_HOSTS = 500
MutableCounts = dict[object, dict[str, list[counters.Count]]]


def pasts(
    connection: Connection,
    host_ids: Mapping[str, int],
    until: datetime | None,
    last_seen: Mapping[int, datetime],
) -> dict[str, Past]:
    """Load each host's history for the audit rules: its past changes and its recent error counts.

    `last_seen` has, by host id, the time at which the host was last read.
    """
    changes_by_host = defaultdict(list)
    few_hosts = list(host_ids) if len(host_ids) <= FEW_HOSTS else None
    for host_change in changes.of_fields(connection, past.FIELDS, until, few_hosts):
        if host_change.host in host_ids:
            changes_by_host[host_change.host].append(host_change)
    first_seen = observations.first_capture_times(connection, host_ids.values())
    refit_times = _refit_times(connection, host_ids, changes_by_host, until)
    counts = _counts(connection, last_seen)
    return {
        name: Past(first_seen.get(host_id), changes_by_host[name], counts.get(host_id), refit_times.get(name))
        for name, host_id in host_ids.items()
    }


def _counts(connection: Connection, last_seen: Mapping[int, datetime]) -> dict[int, MutableCounts]:
    """Return, by host id, the values of the counters in the week before the host's last capture.

    A host that is down therefore keeps its findings about rising counters.
    """
    hosts_by_day = defaultdict(list)
    for host_id, at in last_seen.items():
        hosts_by_day[at.date()].append(host_id)
    by_host: dict[int, MutableCounts] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for host_ids, subject in product(hosts_by_day.values(), COUNTED_SUBJECTS):
        since = min(last_seen[host_id] for host_id in host_ids) - counters.RISE_SPAN
        ids = counters.identifying_attributes(subject)
        for host_id, start, end, cells in subjects.counter_values(connection, subject, ids, host_ids, since):
            week_end = last_seen[host_id]
            if start > week_end or (end and end <= week_end - counters.RISE_SPAN):
                continue
            counts_of_part = by_host[host_id][counters.part_key(subject, [cells[name] for name in ids])]
            for name in subject.counters():
                if cells[name] is not None:
                    counts_of_part[name].append(counters.Count(start, cells[name]))
    return dict(by_host)


def _refit_times(
    connection: Connection,
    host_ids: Mapping[str, int],
    changes_by_host: Mapping[str, Sequence[HostChange]],
    until: datetime | None,
) -> dict[str, dict[str, datetime]]:
    """Return, by host and subject, when devices were last replaced by fewer of another model."""
    hosts_with_removals = defaultdict(set)
    for name, host_changes in changes_by_host.items():
        for host_change in host_changes:
            if host_change.change.kind == "removed":
                hosts_with_removals[host_change.change.field].add(host_ids[name])

    times: dict[str, dict[str, datetime]] = defaultdict(dict)
    for kind in DEVICE_KINDS:
        candidates = hosts_with_removals[kind.subject.subject]
        for name, versions in _versions_by_host(connection, kind, candidates).items():
            if refitted_at := refits.last_refit(kind, _timeline(versions, until)):
                times[name][kind.subject.subject] = refitted_at
    return times


def _versions_by_host(connection: Connection, kind: Kind, host_ids: set[int]) -> dict[str, list[Version]]:
    """Return, by host, all past versions of the devices of one kind. Adapters come with their ports."""
    attributes = list(kind.attributes.values())
    versions = list(subjects.versions_on_hosts(connection, kind.subject, host_ids, attributes))
    if kind is ADAPTERS:
        versions += subjects.versions_on_hosts(connection, Port, host_ids, ["state", "rate"])
    by_host = defaultdict(list)
    for version in versions:
        by_host[version.host].append(version)
    return by_host


def _timeline(versions: Iterable[Version], until: datetime | None) -> list[tuple[datetime, list[Record]]]:
    """Return a host's device records at each time when they changed, up to `until`.

    Each of `versions` is one record with the period in which it was valid.
    """
    beginning: dict[datetime, list[Record]] = defaultdict(list)
    ending: dict[datetime, list[Record]] = defaultdict(list)
    for version in versions:
        beginning[version.valid_from].append(version.record)
        if version.valid_to:
            ending[version.valid_to].append(version.record)
    timeline = []
    present: list[Record] = []
    for at in sorted({*beginning, *ending}):
        if until and at > until:
            break
        present += beginning[at]
        for record in ending[at]:
            present.remove(record)
        timeline.append((at, present.copy()))
    return timeline


def critical_events(
    connection: Connection, hosts: Container[str], until: datetime | None
) -> dict[str, list[Event]]:
    """Return the critical incidents of each of these hosts, in order of time."""
    by_host = defaultdict(list)
    incidents = stored_events.incidents(connection, [CRITICAL], until=until)
    of_hosts = [incident for incident in incidents if incident.host in hosts]
    for event in events.of_incidents(connection, of_hosts, until):
        by_host[event.host].append(event)
    return by_host


def resets(connection: Connection, until: datetime | None) -> dict[str, list[Incident]]:
    """Return each host's incidents that show the reset of a device."""
    by_host = defaultdict(list)
    for reset in stored_events.resets(connection, until):
        by_host[reset.host].append(reset.incident)
    return by_host


def gpu_states(
    connection: Connection, host_events: Iterable[Event], until: datetime | None
) -> dict[str, list[GpuState]]:
    """Return, by PCI address, the past records of each GPU that had an error which needs a reset.

    Only errors since the host's last boot count. The records can show whether the GPU has been reset since.
    """
    states: dict[str, list[GpuState]] = {}
    for event in host_events:
        if event.action != RESET or not event.is_of_last_boot or not isinstance(event.device, Gpu):
            continue
        address = event.device.pci_address
        if address in states:
            continue
        states[address] = []
        for version in subjects.versions_of_device(connection, Gpu, event.host, address):
            if isinstance(version.record, Gpu) and (until is None or version.valid_from <= until):
                states[address].append(GpuState(version.valid_from, version.record))
    return states


def agents_not_in_hsa(
    connection: Connection, host_ids: Iterable[int], until: datetime | None
) -> dict[int, list[Ref]]:
    """Return, by host id, the AMD GPUs or partitions that the kernel (KFD) lists but ROCm (HSA) does not."""
    by_host = defaultdict(list)
    for host_id, address, partition in subjects.keys_where(
        connection, Agent, until, host_ids, in_hsa=False, type="gpu"
    ):
        by_host[host_id].append(Ref("agent", address, str(partition)))
    return by_host
