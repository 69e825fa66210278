"""Rules for what NVIDIA's driver says of a GPU's health, each with the action that NVIDIA advises."""

from collections import Counter
from collections.abc import Iterator

from collector.schema import Gpu, plain
from reports.audit.faults import Fault
from reports.audit.findings import CRITICAL, WARNING, Need
from reports.audit.host import HostView
from reports.audit.rules.declare import rule
from reports.audit.rules.gpu import NVML

#: NVIDIA takes a GPU back once it has retired this many pages.
MAX_RETIRED_PAGES = 60
#: A healthy NVLink sends a packet again now and then.
LEAST_LINK_ERRORS = 100
#: A finding on one of these fields already asks for a reset, so it hides the driver's request for one.
NEED_A_RESET = (
    "gpu.remap_pending",
    "gpu.remap_failed",
    "gpu.retirement_pending",
    "gpu.ecc_uncorrected",
    "gpu.ecc_uncorrected_since_reset",
    "gpu.sram_threshold_exceeded",
    "gpu.memory_unrepairable",
)
#: These findings explain trouble with the fabric.
BREAK_LINKS = ("gpu", "gpu.nvlinks", "nvswitch", "fabric-manager-mismatch")


def _answers(gpu: Gpu, _: HostView) -> bool:
    """Return whether NVML can use a GPU."""
    return gpu.nvml_state == "ok"


def _first_true(gpu: Gpu, *names: str) -> list[Fault]:
    """Return a fault for the first of these flags that is set on a GPU, or an empty list."""
    return [Fault.on(gpu, name, expected=False) for name in names if getattr(gpu, name) is True][:1]


@rule(
    "gpu-worn-out",
    CRITICAL,
    "Drain the node, run NVIDIA's Field Diagnostic, and have the GPU replaced. A reset does not fix this.",
    needs=[
        NVML,
        Need(
            "gpu.sram_threshold_exceeded",
            "SRAM errors: needs root, or a newer nvidia-smi",
            lambda gpu, host: _answers(gpu, host) and gpu.ecc_mode is True,
        ),
    ],
    sentences={
        "sram_threshold_exceeded": "the GPU has had more SRAM errors than NVIDIA allows",
        "memory_unrepairable": "the GPU has bad memory that cannot be repaired",
    },
)
def gpu_worn_out(host: HostView) -> Iterator[Fault]:
    """A GPU has passed its vendor's limit of SRAM errors or of bad pages, or has memory beyond repair."""
    for gpu in host.all(Gpu):
        counts = (gpu.retired_pages_corrected, gpu.retired_pages_uncorrected)
        pages = sum(count for count in counts if isinstance(count, int))
        if faults := _first_true(gpu, "sram_threshold_exceeded", "memory_unrepairable"):
            yield from faults
        elif pages >= MAX_RETIRED_PAGES:
            are_all_uncorrected = gpu.retired_pages_uncorrected == pages
            name = "retired_pages_uncorrected" if are_all_uncorrected else "retired_pages_corrected"
            yield Fault.on(gpu, name, f"under {MAX_RETIRED_PAGES} in all", f"{pages} pages are retired")


@rule(
    "gpu-needs-reboot",
    CRITICAL,
    "Drain and reboot the node. A reset of the GPU is not enough.",
    needs=[NVML],
    sentences={"recovery_action": "NVIDIA's driver asks for a reboot"},
)
def gpu_needs_reboot(host: HostView) -> Iterator[Fault]:
    """NVIDIA's driver asks for a reboot."""
    for gpu in host.all(Gpu):
        if gpu.recovery_action == "reboot":
            yield Fault.on(gpu, "recovery_action", expected="none")


@rule(
    "gpu-needs-reset",
    CRITICAL,
    "Drain the node, and reset the GPU with `nvidia-smi -r`, or reboot.",
    needs=[NVML],
    sentences={
        "recovery_action": "NVIDIA's driver asks for this action: {value}",
        "repair_pending": "a memory repair is waiting for a reset of the GPU",
    },
)
def gpu_needs_reset(host: HostView) -> Iterator[Fault]:
    """NVIDIA's driver asks for a reset, or has a repair that waits for one."""
    for gpu in host.all(Gpu):
        if gpu.repair_pending is True:
            yield Fault.on(gpu, "repair_pending", expected=False, causes=NEED_A_RESET)
        elif plain(gpu.recovery_action) not in (None, "none", "reboot", "recover IMEX"):
            yield Fault.on(gpu, "recovery_action", expected="none", causes=NEED_A_RESET)


@rule(
    "hardware-slowdown",
    CRITICAL,
    "Drain the node, since the GPU runs at half its speed or less. If the cause is a power brake, check the"
    " power supplies and their feeds, then power-cycle the node. Otherwise check the cooling. If the"
    " slowdown stays, replace the GPU.",
    needs=[NVML],
    sentences={
        "power_brake": "the GPU is slowed down by a power brake",
        "hw_thermal_slowdown": "the GPU is slowed down because it is too hot",
        "hw_slowdown": "the GPU's hardware has cut its clocks",
    },
)
def hardware_slowdown(host: HostView) -> Iterator[Fault]:
    """A GPU's hardware has cut its clocks: for a power brake, for heat, or for a surge of power."""
    for gpu in host.all(Gpu):
        yield from _first_true(gpu, "power_brake", "hw_thermal_slowdown", "hw_slowdown")


@rule(
    "fabric-fault",
    CRITICAL,
    "Drain the node, and look in the log of Fabric Manager or IMEX. Restart that service and reset the GPUs,"
    " or reboot.",
    needs=[NVML],
)
def fabric_fault(host: HostView) -> Iterator[Fault]:
    """A GPU has not joined its NVLink fabric, calls it unhealthy, or is cut off from the other GPUs."""
    gpus = host.all(Gpu)
    cliques = Counter(gpu.fabric_clique for gpu in gpus if _is_in_a_clique(gpu))
    for gpu in gpus:
        if isinstance(gpu.fabric_state, str) and gpu.fabric_state != "completed":
            yield Fault.on(gpu, "fabric_state", "completed", causes=BREAK_LINKS)
        elif isinstance(gpu.fabric_health, str) and gpu.fabric_health != "healthy":
            yield Fault.on(gpu, "fabric_health", "healthy", causes=BREAK_LINKS)
        elif gpu.recovery_action == "recover IMEX":
            yield Fault.on(gpu, "recovery_action", "none", causes=BREAK_LINKS)
        elif len(cliques) > 1 and _is_in_a_clique(gpu):
            ((usual, _),) = cliques.most_common(1)
            if gpu.fabric_clique != usual:
                yield Fault.on(gpu, "fabric_clique", usual, causes=BREAK_LINKS)


def _is_in_a_clique(gpu: Gpu) -> bool:
    return gpu.fabric_state == "completed" and gpu.fabric_clique is not None


@rule(
    "nvlink-errors",
    WARNING,
    "Look in `inv events` for Xid 74 or 144 to 150. Reset the GPU or reboot; if errors go on, have"
    " it reseated or replaced.",
    needs=[NVML],
)
def nvlink_errors(host: HostView) -> Iterator[Fault]:
    """A GPU's NVLinks had to train again, or had a hundred errors, in the last 7 days."""
    causes = (*BREAK_LINKS, "gpu.fabric_state", "gpu.fabric_health")
    for gpu in host.all(Gpu):
        recoveries = host.past.first_rise(gpu, ["nvlink_recoveries"], causes=causes)
        yield from recoveries or host.past.first_rise(gpu, ["nvlink_errors"], LEAST_LINK_ERRORS, causes)


@rule(
    "corrupt-inforom",
    WARNING,
    "The GPU's error history may be lost. Power-cycle the node. If the InfoROM stays corrupt, replace the"
    " GPU.",
    needs=[NVML],
    sentences={"inforom_corrupt": "the GPU's InfoROM is corrupt"},
)
def corrupt_inforom(host: HostView) -> Iterator[Fault]:
    """NVML or nvidia-smi says that a GPU's InfoROM is corrupt."""
    for gpu in host.all(Gpu):
        yield from _first_true(gpu, "inforom_corrupt")
