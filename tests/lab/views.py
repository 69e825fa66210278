"""Small records, and views of hosts that are made from them without an archive."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from itertools import chain

from collector.inventory.model import Fleet
from collector.schema import Dimm, Disk, Gpu, Host, Nic, PciDevice, Port, records_of
from db.changes.history import KnownFacts, PastChanges, advance
from db.queries.changes import HostChange
from reports.audit import folding, peers, rules
from reports.audit.host import HostView, counters, past, refits, share_summary
from reports.audit.host.hardware import DEVICE_KINDS
from reports.audit.peers import groups, splits

GIB = 1 << 30
TB = 10**12


def day(number):
    """Return the time of a night, counted from 1."""
    return datetime(2026, 3, 1, 2, tzinfo=UTC) + timedelta(days=number - 1)


def address(number, function=0):
    """Return the PCI address on a bus."""
    return f"0000:{number:02x}:00.{function}"


def gpu(number=1, **values):
    """Return a working PCIe card, unless `values` say otherwise."""
    usual = {"vendor": "nvidia", "device_id": "2331", "driver": "nvidia", "driver_state": "bound"}
    return Gpu(pci_address=address(number), pci_class="030200", **usual | values)


def gpus(count, **values):
    """Return equal GPUs on the buses from 1 on."""
    return [gpu(number, **values) for number in range(1, count + 1)]


def nic(number=0x21, function=0, **values):
    """Return an adapter without its port."""
    place = address(number, function)
    return Nic(component=place, pci_address=place, **{"device_id": "1021", "driver": "mlx5_core"} | values)


def port(number=0x21, function=0, **values):
    """Return an InfiniBand port that is up, unless `values` say otherwise."""
    usual = {"port": 1, "state": "up", "link_layer": "InfiniBand", "rate": 400}
    return Port(component=address(number, function), **usual | values)


def adapter(number=0x21, function=0, device_id="1021", **port_values):
    """Return an adapter and its port."""
    return [nic(number, function, device_id=device_id), port(number, function, **port_values)]


def adapters(count, **values):
    """Return equal adapters with their ports."""
    return [adapter(0x21 + number, **values) for number in range(count)]


def drive(number=0x31, **values):
    """Return an NVMe drive of 4 TB, unless `values` say otherwise."""
    usual = {"type": "nvme", "device_id": "a80a", "model": "PM9A3", "size_bytes": 4 * TB, "driver": "nvme"}
    return Disk(component=address(number), **usual | values)


def drives(count, **values):
    """Return equal drives."""
    return [drive(0x31 + number, **values) for number in range(count)]


def dimms(count, gib=32, **values):
    """Return equal DIMMs in the slots A1, A2 and so on."""
    usual = {"size_bytes": gib * GIB, "part_number": f"M{gib}", "rated_speed": 4800}
    return [Dimm(slot=f"A{number}", **usual | values) for number in range(1, count + 1)]


def _flattened(items):
    """Yield the items of nested lists."""
    for item in items:
        if isinstance(item, list):
            yield from _flattened(item)
        else:
            yield item


def night(*records, **host_values):
    """Return a snapshot of these records, or lists of them. Each kind was read, unless its count is None."""
    facts = {record.ref: record for record in _flattened(records)}
    usual = {
        "probed": True,
        "system_product": "R640",
        "cpu_model": "Xeon",
        "pci_devices": 100,
        "gpu_count": len(records_of(Gpu, facts)),
        "nic_count": len(records_of(Nic, facts)),
        "disk_count": len(records_of(Disk, facts)),
        "dimm_count": len(records_of(Dimm, facts)),
        "ports_up": sum(port.state == "up" for port in records_of(Port, facts)),
    }
    system = Host(**usual | host_values)
    bridge = PciDevice(pci_address=address(0))  # Without any bus, a snapshot counts as that of nvidia-smi.
    return {system.ref: system, bridge.ref: bridge, **facts}


def view(*nights, name="n1", first_day=1, **more):
    """Return the view of a host that gave these snapshots on consecutive days.

    Its changes come from the engine that the archive uses.
    """
    known, changes, history = KnownFacts(), [], []
    for number, snapshot in enumerate(nights, first_day):
        known, dated_changes = advance(known, snapshot, day(number), PastChanges())
        changes += [HostChange(name, change, after, day(number)) for change, after in dated_changes]
        history.append(known)
    changes = [item for item in changes if item.change.field in past.FIELDS]
    host_past = past.Past(day(first_day), changes, _counts(history), _refits(history))
    return HostView(name, known, past=host_past, **more)


def _counts(history):
    """Return each counter's values over the nights, by part and name."""
    counts = defaultdict(lambda: defaultdict(list))
    for known in history:
        for record in known.facts.values():
            for name, value in record.known().items():
                if record.fact_of(name).counter and isinstance(value, int):
                    counts[counters.key_of(record)][name].append(counters.Count(known.seen_at, value))
    return counts


def _refits(history):
    """Return when each kind of device was last refitted."""
    times = {}
    timeline = [(known.seen_at, list(known.facts.values())) for known in history]
    for kind in DEVICE_KINDS:
        if refitted_at := refits.last_refit(kind, timeline):
            times[kind.subject.subject] = refitted_at
    return times


def hosts(prefix, count, *nights, **more):
    """Return the views of equal hosts, called PREFIX1, PREFIX2 and so on."""
    return [view(*nights, name=f"{prefix}{number}", **more) for number in range(1, count + 1)]


def judge(*fleet, inventory=None):
    """Return the findings and the splits of these hosts, or lists of them, with consequences folded."""
    views = list(_flattened(fleet))
    share_summary(views)
    faults = rules.check(views)
    findings, splits_by_group = list(chain(*faults.values())), []
    for group in groups.of_hosts(views, inventory or Fleet()):
        group_findings, group_splits = peers.compare(group, faults, lambda *_: None)
        findings += group_findings
        splits_by_group.append(group_splits)
    reported = [finding for finding in findings if finding.rule is not folding.AHEAD]
    merged = folding.merge(folding.fold(folding.with_missing_places(findings)))
    return [finding for finding, _ in merged], splits.fold(splits_by_group, reported)


def findings(*fleet, inventory=None):
    """Return the findings of `judge`."""
    return judge(*fleet, inventory=inventory)[0]


def faults(*nights, **more):
    """Return the rule, the field and the places of each finding on one host that has no peers."""
    return [
        (finding.rule.name, finding.field, *finding.components) for finding in findings(view(*nights, **more))
    ]


def verdicts(*fleet, inventory=None):
    """Return, by host, the severity, the rule and the field of each finding."""
    by_host = defaultdict(list)
    for finding in findings(*fleet, inventory=inventory):
        by_host[finding.host].append(f"{finding.rule.severity} {finding.rule.name} {finding.field}")
    return dict(by_host)
