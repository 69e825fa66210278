"""Line up a snapshot that lacks the PCI bus, as a support bundle does, with what the bus once showed."""

from dataclasses import replace

from collector.schema import HOST, Gpu, Host, Nic, Port, Snapshot, host_of, records_of


def aligned(known: Snapshot, snapshot: Snapshot) -> Snapshot:
    if host_of(known).pci_devices is None or any(ref.subject == "pci" for ref in snapshot):
        return snapshot
    return _with_known_nics(known, snapshot) | {HOST: _host(known, snapshot)}


def _host(known: Snapshot, snapshot: Snapshot) -> Host:
    """A driver's folder lists only that driver's GPUs, and so cannot count a host's others."""
    vendors = {gpu.vendor for gpu in records_of(Gpu, snapshot)}
    unlisted = any(
        gpu.vendor not in vendors or gpu.driver not in ("amdgpu", "nvidia") or gpu.driver_state != "bound"
        for gpu in records_of(Gpu, known)
        if gpu.ref not in snapshot
    )
    return replace(host_of(snapshot), gpu_count=None) if unlisted else host_of(snapshot)


def _with_known_nics(known: Snapshot, snapshot: Snapshot) -> Snapshot:
    """Only the bus tells a new adapter from a virtual function, or gives the address of a copied folder."""
    by_guid = {nic.guid: nic.component for nic in records_of(Nic, known) if nic.guid}
    places = {
        nic.component: nic.component if nic.ref in known else by_guid.get(nic.guid or "")
        for nic in records_of(Nic, snapshot)
    }
    kept: Snapshot = {}
    for record in snapshot.values():
        if not isinstance(record, Nic | Port):
            kept[record.ref] = record
        elif place := places.get(record.component):
            moved = record.relocated({record.component: place})
            kept[moved.ref] = moved
    return kept
