"""Rules for a GPU's state, driver, partitions and firmware."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import product

from collector.schema import Firmware, Gpu, NvSwitch, Record
from reports.audit.faults import Fault
from reports.audit.findings import CRITICAL, WARNING, Need
from reports.audit.host import HostView
from reports.audit.host.records import MAX_AGE
from reports.audit.rules.declare import rule

#: OAM and SXM modules that are sold only on boards of eight, by name or by device id. The V100 is left out,
#: since it also came on boards of six.
EIGHT_WAY_NAMES = re.compile(
    r"MI3\d\dX|MI250X?\b|\b[AH][128]00.*(SXM|HBM3)|^NVIDIA (H20|H200|B200|B300 SXM.*)$"
)
EIGHT_WAY_IDS = {"20b0", "20b2", "20bd", "20f3", "2324", "2329", "2330", "2335", "2901", "3182"}


#: A GPU may have this share of the memory or compute units of its twin, and still count as equal to it. A
#: driver reserves a little more memory on some GPUs than on others.
LEAST_EQUAL_SHARE = 0.98


def is_working(gpu: Gpu, _: HostView | None = None) -> bool:
    """Return whether a GPU answers, and is bound to the host's own driver.

    The unused second parameter lets this function, and the next two, serve as `Need.applies`.
    """
    return gpu.has_driver() and gpu.responding is not False and gpu.driver_state in (None, "bound")


def is_nvidia(gpu: Gpu, _: HostView | None = None) -> bool:
    return gpu.driver == "nvidia" and is_working(gpu)


def is_instinct(gpu: Gpu, _: HostView | None = None) -> bool:
    return (gpu.model or "").startswith("AMD Instinct") and is_working(gpu)


def is_on_board_of_eight(gpu: Gpu, host: HostView) -> bool:
    """Return whether a GPU is a module of a kind that is sold only on boards of eight."""
    if gpu.vendor == "nvidia" and (gpu.device_id in EIGHT_WAY_IDS or host.all(NvSwitch)):
        return True
    return bool(EIGHT_WAY_NAMES.search(gpu.model or "")) and "GH200" not in (gpu.model or "")


def equal_gpus(host: HostView) -> list[list[Gpu]]:
    """Return a host's working GPUs, grouped by model."""
    models = defaultdict(list)
    for gpu in filter(is_working, host.all(Gpu)):
        models[gpu.device_id].append(gpu)
    return list(models.values())


NVML = Need(
    "gpu.nvml_state", "NVIDIA's GPUs: needs NVIDIA's library NVML; see the field host.nvml_status", is_nvidia
)


@rule(
    "gpu-fault",
    CRITICAL,
    "Drain the node, look for Xid errors in `inv events`, and reset the GPU or reboot.",
    needs=[NVML],
    fatal=3,
    sentences={"nvml_state": "NVML cannot use the GPU: {value}"},
)
def gpu_fault(host: HostView) -> Iterator[Fault]:
    """NVML says that a GPU is lost, needs a reset, lacks power or interrupts, or cannot be opened."""
    for gpu in host.all(Gpu):
        if gpu.nvml_state not in (None, "ok"):
            yield Fault.on(gpu, "nvml_state", expected="ok")


@rule(
    "not-in-runtime",
    CRITICAL,
    "Look in dmesg for amdgpu and kfd errors, and check the permissions of /dev/kfd and /dev/dri.",
    fatal=4,
    sentences={
        "driver_state": "ROCm cannot use the GPU: KFD does not list it",
        "in_hsa": "ROCm cannot use the GPU: HSA does not list it",
    },
)
def not_in_runtime(host: HostView) -> Iterator[Fault]:
    """An AMD GPU has its driver, but ROCm cannot use it, because KFD or HSA does not list it."""
    for gpu in host.all(Gpu):
        if gpu.driver_state == "missing from KFD":
            yield Fault.on(gpu, "driver_state", expected="bound")
    for agent in host.agents_not_in_hsa:
        if host.known.age((agent, "in_hsa")) <= MAX_AGE:
            yield Fault("agent.in_hsa", value=False, expected=True, components=(agent.component,))


@rule(
    "unequal-partitions",
    WARNING,
    "Set the same partition mode on all GPUs. If only the last of 64 partitions is missing, the BMC's"
    " graphics driver, ast, has taken its place in /dev/dri: blacklist ast, or use a newer kernel.",
    is_relative=True,
    may_be_intended=True,
)
def unequal_partitions(host: HostView) -> Iterator[Fault]:
    """GPUs of the same model in one host have different numbers of partitions."""
    if len({(gpu.compute_partition, gpu.partitions) for gpu in host.all(Gpu)}) < 2:
        return
    for gpus in equal_gpus(host):
        usual = _likeliest(host, "gpu.compute_partition", [gpu.compute_partition for gpu in gpus])
        for gpu in gpus:
            most = max(
                other.partitions or 0 for other in gpus if other.compute_partition == gpu.compute_partition
            )
            if gpu.compute_partition and gpu.compute_partition != usual:
                yield Fault.on(gpu, "compute_partition", expected=usual)
            elif gpu.partitions and gpu.partitions < most:
                yield Fault.on(gpu, "partitions", expected=most)


@rule(
    "unequal-gpus",
    WARNING,
    "Power-cycle the node. If the GPU still has less memory or fewer compute units, run the vendor's"
    " diagnostic and replace the GPU.",
    finds_differences=True,
)
def unequal_gpus(host: HostView) -> Iterator[Fault]:
    """A GPU has less memory or fewer compute units than another with the same board, VBIOS and modes."""
    twins = defaultdict(list)
    for gpu in filter(is_working, host.all(Gpu)):
        modes = gpu.partitions, gpu.compute_partition, gpu.memory_partition, gpu.ecc_mode, gpu.mig_mode
        twins[gpu.board(), gpu.revision, gpu.vbios, modes].append(gpu)
    for gpus, name in product(twins.values(), ("memory_bytes", "compute_units")):
        most = max(getattr(gpu, name) or 0 for gpu in gpus)
        for gpu in gpus:
            if 0 < (getattr(gpu, name) or 0) < LEAST_EQUAL_SHARE * most:
                yield Fault.on(gpu, name, most)


@rule(
    "mixed-firmware",
    WARNING,
    "Flash all the GPUs to one version. A replacement GPU often arrives with a different version.",
    is_relative=True,
    may_be_intended=True,
)
def mixed_firmware(host: HostView) -> Iterator[Fault]:
    """GPUs of the same model in one host differ in VBIOS or firmware."""
    if _has_one_version_of_everything(host):
        return  # For most hosts, this quick test is enough.
    boards = {gpu.pci_address: gpu.board() for gpus in equal_gpus(host) for gpu in gpus}
    versions = defaultdict(list)
    for record, name in _firmware(host):
        if record.ref.component in boards:
            versions[boards[record.ref.component], record.field_name(name), name].append(record)
    for (_, field, name), records in versions.items():
        usual = _likeliest(host, field, [getattr(record, name) for record in records])
        for record in records:
            if getattr(record, name) != usual:
                yield Fault.on(record, name, expected=usual, causes=record.fact_of(name).comes_with)


def _has_one_version_of_everything(host: HostView) -> bool:
    """Return whether all of a host's GPUs have the same VBIOS and the same firmware versions."""
    block_versions = {(block.name, block.version) for block in host.all(Firmware)}
    block_names = {name for name, _ in block_versions}
    vbios_versions = {gpu.vbios for gpu in host.all(Gpu)}
    return len(block_versions) == len(block_names) and len(vbios_versions) < 2


def _likeliest(host: HostView, field: str, values: list[str | None]) -> str | None:
    """Return which of a host's values is probably the right one: the one that is commonest in the fleet."""
    known = sorted(set(filter(None, values)))
    if len(known) < 2:
        return next(iter(known), None)
    return max(known, key=lambda value: (host.fleet.gpu_values[field, value], values.count(value)))


def _firmware(host: HostView) -> Iterator[tuple[Record, str]]:
    """Yield each record of a host that has a GPU's VBIOS or firmware version, with that attribute's name."""
    yield from ((gpu, "vbios") for gpu in host.all(Gpu) if gpu.vbios)
    for block in host.all(Firmware):
        # A block that only the first die of a package runs has version 0 on the other.
        if isinstance(block.version, str) and block.version != "0x00000000":
            yield block, "version"


@rule(
    "mode-pending",
    WARNING,
    "If the change is wanted, reset the GPU or reboot. If not, set the mode back.",
    needs=[NVML],
    sentences={
        "ecc_mode_pending": "the ECC mode will change at the next reset",
        "mig_mode_pending": "the MIG mode will change at the next reset",
    },
)
def mode_pending(host: HostView) -> Iterator[Fault]:
    """A GPU's ECC or MIG mode will change at its next reset."""
    for gpu in host.all(Gpu):
        for name, now in (("ecc_mode_pending", gpu.ecc_mode), ("mig_mode_pending", gpu.mig_mode)):
            if isinstance(now, bool) and getattr(gpu, name) is (not now):
                yield Fault.on(gpu, name, expected=now)
