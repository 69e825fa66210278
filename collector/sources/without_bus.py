"""Make a snapshot that lacks the PCI bus, such as one from nvidia-smi, comparable with one that has it."""

from dataclasses import replace

from collector.normalize.drivers import IN_KERNEL, KERNEL_RELEASE
from collector.schema import HOST, Gpu, Host, Nic, Port, Snapshot, host_of, records_of


def aligned(known: Snapshot, snapshot: Snapshot) -> tuple[Snapshot, Snapshot]:
    """Return both snapshots, adjusted so that a missing PCI bus on either side shows as no change."""
    return _adjusted(known, snapshot), _adjusted(snapshot, known)


def _adjusted(snapshot: Snapshot, other: Snapshot) -> Snapshot:
    """Adjust a snapshot that lacks the PCI bus, so that comparing it with `other` shows no false changes.

    This corrects its driver versions, its count of GPUs and its NICs. A snapshot with the bus is returned
    unchanged.
    """
    if _has_bus(snapshot):
        return snapshot
    snapshot = snapshot | _gpus_with_in_kernel_driver(snapshot, other)
    host = _host(other, snapshot)
    if _has_bus(other):
        snapshot = _with_nics_of(other, snapshot)
    return snapshot | {HOST: host}


def _has_bus(facts: Snapshot) -> bool:
    return any(ref.subject == "pci" for ref in facts)


def _host(known: Snapshot, snapshot: Snapshot) -> Host:
    """Return the Host of a snapshot that lacks the PCI bus, without its GPU count if that may be too low.

    A tool such as nvidia-smi lists only its own driver's GPUs. `known` is another snapshot of the host, which
    shows whether there are more.
    """
    # The sysfs folder or the tool of a driver lists only the GPUs of that driver.
    vendors = {gpu.vendor for gpu in records_of(Gpu, snapshot)}
    unlisted = any(
        gpu.vendor not in vendors or gpu.driver not in ("amdgpu", "nvidia") or gpu.driver_state != "bound"
        for gpu in records_of(Gpu, known)
        if gpu.ref not in snapshot
    )
    if unlisted or _looks_like_subset(known, snapshot):
        return replace(host_of(snapshot), gpu_count=None)
    return host_of(snapshot)


def _looks_like_subset(known: Snapshot, snapshot: Snapshot) -> bool:
    """Return whether a snapshot looks like the output of `amd-smi static --gpu 0 1`, which has no total.

    Such a snapshot has the first few of the known GPUs, and at most half of them. It is rare that a fault
    removes exactly the other GPUs.
    """
    gpus = list(records_of(Gpu, snapshot))
    is_counted_by_kernel = host_of(snapshot).kfd_agents is not None
    if is_counted_by_kernel or {gpu.vendor for gpu in gpus} != {"amd"}:
        return False
    listed = sorted(gpu.ref for gpu in gpus)
    all_known = sorted(gpu.ref for gpu in records_of(Gpu, known) if gpu.vendor == "amd")
    return listed == all_known[: len(listed)] and 2 * len(listed) <= len(all_known)


def _gpus_with_in_kernel_driver(partial: Snapshot, other: Snapshot) -> Snapshot:
    """Return the GPUs of `partial` that have the kernel's own driver, with "in-kernel" as its version.

    For a driver that is part of the kernel, amd-smi gives the kernel's release as the version. The snapshot
    `other` shows which GPUs have such a driver.
    """
    in_kernel = {gpu.ref for gpu in records_of(Gpu, other) if gpu.driver_version == IN_KERNEL}
    return {
        gpu.ref: replace(gpu, driver_version=IN_KERNEL)
        for gpu in records_of(Gpu, partial)
        if gpu.ref in in_kernel and KERNEL_RELEASE.match(gpu.driver_version or "")
    }


def _with_nics_of(with_bus: Snapshot, partial: Snapshot) -> Snapshot:
    """Return `partial` with only the NICs that `with_bus` has too, at the addresses that they have there.

    Only the bus distinguishes an adapter from a virtual function, or gives the address of a copied folder.
    """
    by_guid = {nic.guid: nic.component for nic in records_of(Nic, with_bus) if nic.guid}
    addresses = {
        nic.component: nic.component if nic.ref in with_bus else by_guid.get(nic.guid or "")
        for nic in records_of(Nic, partial)
    }
    kept: Snapshot = {}
    for record in partial.values():
        if not isinstance(record, Nic | Port):
            kept[record.ref] = record
        elif address := addresses.get(record.component):
            moved = record.relocated({record.component: address})
            kept[moved.ref] = moved
    return kept
