"""Rules for the memory of hosts and of GPUs."""

from collections.abc import Iterator
from dataclasses import replace

from collector.schema import Gpu, MemoryErrors, NumaNode, plain
from reports.audit.faults import Fault
from reports.audit.findings import ACK_INTENDED, CRITICAL, WARNING, Need
from reports.audit.host import HostView, counters
from reports.audit.rules.declare import rule
from reports.audit.rules.gpu import NVML, is_instinct

#: A GPU has uncorrected errors while any of these is not 0. The first is the gravest.
GPU_ERRORS = (
    "remap_failed",
    "bad_pages_failed",
    "ecc_uncorrected_since_reset",
    "ras_uncorrected",
    "ecc_deferred",
    "remap_pending",
    "retirement_pending",
    "bad_pages_pending",
)
BEYOND_REPAIR = ("gpu.sram_threshold_exceeded", "gpu.memory_unrepairable")
#: A finding on one of these fields hides a finding on corrected errors.
GRAVER = (
    *BEYOND_REPAIR,
    "edac.uncorrected",
    *(f"gpu.{name}" for name in ("ecc_uncorrected", "remapped_rows_uncorrectable", *GPU_ERRORS)),
)
#: Memory is missing if it is short by at least this share and this many bytes. That is more than a kernel
#: reserves, and less than one DIMM.
LEAST_SHARE, LEAST_BYTES = 0.015, 6 << 30
#: Fewer corrected errors than this in a day are routine. It is the default `ce-error-threshold` for a DIMM in
#: mcelog.conf. NVIDIA's guide to memory errors sets no limit for corrected ones, so GPUs get the same.
LEAST_CORRECTED = 10
GPU_CORRECTED = ("ecc_corrected", "ras_corrected", "remapped_rows_correctable", "retired_pages_corrected")
GPU_COUNTERS = [
    NVML,
    Need("gpu.ecc_uncorrected", "GPU memory errors: amdgpu's counts were not read", is_instinct),
    Need("gpu.remap_failed", "GPU memory: needs root, or MIG off", lambda gpu, _: gpu.mig_mode is True),
]


@rule(
    "missing-memory",
    CRITICAL,
    "Drain the node, and look in the BMC's log for a DIMM that the BIOS has disabled. If the host has less"
    f" memory on purpose, {ACK_INTENDED}.",
    may_be_intended=True,
    needs=[Need("host.memory_bytes", "memory: /proc/meminfo was not read")],
    explains=["dimm.size_bytes", "dimm.slot", "dimm.part_number", "dimm.ranks"],
)
def missing_memory(host: HostView) -> Iterator[Fault]:
    """The host has less memory than it had, or its sockets have unequal memory or numbers of DIMMs."""
    system, causes = host.system, ("dimm",)
    if system.memory_bytes is None:
        return
    loss = host.past.loss(system, "memory_bytes")
    sizes = [] if system.virtual else _memory_by_socket(host)
    if loss and isinstance(loss.expected, int) and _is_short(system.memory_bytes, loss.expected):
        yield replace(loss, causes=causes)
    elif sizes and _is_short(min(sizes), max(sizes), share=2 * LEAST_SHARE):
        detail = "sockets have " + " and ".join(f"{size / 2**30:.0f}" for size in sizes) + " GiB"
        yield Fault.on(system, "memory_bytes", max(sizes) * len(sizes), detail, causes=causes)
    elif not system.virtual and (count := system.dimm_count) and _is_unbalanced(count, system.cpu_sockets):
        with_one_more_dimm = system.memory_bytes // count * (count + 1)
        yield Fault.on(
            system,
            "memory_bytes",
            with_one_more_dimm,
            f"{count} DIMMs cannot be spread evenly, so one may be missing",
            causes=causes,
        )


def _is_short(size: int, full_size: int, share: float = LEAST_SHARE) -> bool:
    """Return whether a size in bytes is below another by more than a kernel could have reserved."""
    return full_size - size >= max(LEAST_BYTES, share * full_size)


def _is_unbalanced(dimms: int, sockets: int | None) -> bool:
    """Return whether this many DIMMs cannot be spread evenly over the sockets and their channels."""
    if sockets == 1:
        # One or three DIMMs are a real configuration, but no CPU has five, seven or eleven channels.
        return dimms % 2 == 1 and dimms > 4
    return bool(sockets and dimms % sockets)


def _memory_by_socket(host: HostView) -> list[int]:
    """Return each socket's memory in bytes, or an empty list if that is not known.

    The NUMA nodes of one socket have consecutive numbers.
    """
    sizes = [node.memory_bytes for node in host.all(NumaNode) if isinstance(node.cpus, str)]
    sockets = host.system.cpu_sockets
    if not sockets or not sizes or None in sizes or len(sizes) % sockets:
        return []
    nodes_per_socket = len(sizes) // sockets
    return [
        sum(filter(None, sizes[start : start + nodes_per_socket]))
        for start in range(0, len(sizes), nodes_per_socket)
    ]


@rule(
    "uncorrected-errors",
    CRITICAL,
    "Drain the node, and reset the GPU or reboot. If a row or page could not be retired, or errors go"
    " on, have the GPU or DIMM replaced.",
    needs=GPU_COUNTERS,
    sentences={
        "remap_failed": "a bad row of memory could not be remapped",
        "remap_pending": "a bad row of memory is waiting to be remapped",
        "retirement_pending": "a bad page of memory is waiting to be retired",
    },
)
def uncorrected_errors(host: HostView) -> Iterator[Fault]:
    """A GPU or DIMM has had uncorrected errors since its last reset, or a GPU has bad memory that is not yet
    retired.

    A count that can no longer be read stands, since only a reset or a new part ends such errors.
    """
    for gpu in map(host.however_old, host.all(Gpu)):
        name = next((name for name in GPU_ERRORS if plain(getattr(gpu, name))), None)
        if name == "ecc_uncorrected_since_reset" and gpu.ecc_uncorrected == gpu.ecc_uncorrected_since_reset:
            name = "ecc_uncorrected"
        if name:
            expected = False if getattr(gpu, name) is True else 0
            yield Fault.on(gpu, name, expected, causes=BEYOND_REPAIR)
        elif gpu.ecc_uncorrected_since_reset is None:  # An older probe read only the lifetime counts.
            yield from host.past.first_rise(gpu, ["ecc_uncorrected", "remapped_rows_uncorrectable"])
    dimms = host.all(MemoryErrors)
    # Another EDAC driver numbers the DIMMs differently. So use old counts only if no count is recent.
    if all(dimm.uncorrected is None for dimm in dimms):
        dimms = list(map(host.however_old, dimms))
    yield from (Fault.on(dimm, "uncorrected", expected=0) for dimm in dimms if dimm.uncorrected)


@rule(
    "corrected-errors",
    WARNING,
    "If the count keeps rising, run the vendor's memory diagnostic.",
    needs=GPU_COUNTERS,
)
def corrected_errors(host: HostView) -> Iterator[Fault]:
    """A GPU or DIMM had 10 or more corrected errors on one of the last 7 days. That is the threshold that
    mcelog applies to a DIMM by default.
    """
    for gpu in host.all(Gpu):
        yield from host.past.first_rise(gpu, GPU_CORRECTED, LEAST_CORRECTED, GRAVER, counters.ONE_DAY)
    for dimm in host.all(MemoryErrors):
        yield from host.past.first_rise(dimm, ["corrected"], LEAST_CORRECTED, GRAVER, counters.ONE_DAY)
