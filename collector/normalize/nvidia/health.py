"""Parse NVML's results on a GPU's health, and on its place in an NVLink fabric."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from collector.normalize.error_counts import Count, total
from collector.normalize.nvidia.results import DeviceResults
from collector.normalize.values import identifier, integer, search
from collector.probe.nvidia import HW_POWER_BRAKE, HW_SLOWDOWN, HW_THERMAL, NOT_IN_RELEASE, NOT_SUPPORTED
from collector.schema import ABSENT, Absent, Gpu

Flag = bool | Absent | None

RECOVERY_ACTIONS = dict(
    enumerate(
        ["none", "reset", "reboot", "drain P2P", "drain and reset", "recover IMEX", "bus reset", "reboot"]
    )
)
FABRIC_STATES: dict[int, str | Absent] = {0: ABSENT, 1: "not started", 2: "in progress", 3: "completed"}
FABRIC_SUMMARIES = {1: "healthy", 2: "unhealthy", 3: "limited capacity"}
#: In the order of NVML's health mask.
FABRIC_PROBLEMS = (
    "degraded bandwidth",
    "route recovery",
    "route unhealthy",
    "timeout recovery",
    "misconfigured",
)
CORRUPT_INFOROM = "14"
#: With MIG on, NVML calls these unsupported although the GPU has them.
HIDDEN_BY_MIG = (
    "ecc_uncorrected_since_reset",
    "remapped_rows_correctable",
    "remapped_rows_uncorrectable",
    "remap_pending",
    "remap_failed",
)


def gpu(results: DeviceResults, address: str) -> Gpu:
    """Return a GPU's health fields. The numbers after "FieldValues/" are the NVML_FI_* ids of nvml.h."""
    reasons = results.number("CurrentClocksEventReasons")

    def is_slowed_by(bit: int) -> Flag:
        return bool(reasons & bit) if isinstance(reasons, int) else reasons

    chassis = identifier(search(r"^\d+ \d+ (.+)", results.text("PlatformInfo")))
    return replace(
        _fabric(results, address),
        recovery_action=_recovery_action(results),
        hw_slowdown=is_slowed_by(HW_SLOWDOWN),
        hw_thermal_slowdown=is_slowed_by(HW_THERMAL),
        power_brake=is_slowed_by(HW_POWER_BRAKE),
        retired_pages_corrected=results.number("FieldValues/29"),
        retired_pages_uncorrected=results.number("FieldValues/30"),
        retirement_pending=results.switch("FieldValues/31"),
        repair_pending=either(results.switch("RepairStatus"), results.switch("RepairStatus", 1)),
        memory_unrepairable=results.switch("UnrepairableMemoryFlag_v1"),
        sram_threshold_exceeded=_sram_threshold(results),
        inforom_corrupt=_is_inforom_corrupt(results),
        pcie_replays=results.number("PcieReplayCounter"),
        nvlink_errors=_sum_over_links(results, 161, 163, 221),
        nvlink_recoveries=_nvlink_recoveries(results),
        module_id=integer(results.text("ModuleId")),
        chassis_serial=chassis,
        # Without a chassis, NVML gives tray 0.
        tray=integer(search(r"^\d+ (\d+)", results.text("PlatformInfo"))) if chassis else None,
    )


def _recovery_action(results: DeviceResults) -> str | Absent | None:
    """Return the action that the driver asks for to recover the GPU, such as "reset" or "none"."""
    action = results.number("FieldValues/230")
    if isinstance(action, int):
        return RECOVERY_ACTIONS.get(action, f"action {action}")
    return action_by_flags(results.switch("FieldValues/226"), results.switch("FieldValues/227")) or action


def _nvlink_recoveries(results: DeviceResults) -> Count:
    """Return how often the GPU's NVLinks have needed a recovery."""
    # Field 215 counts all recovery events. Without it, add the successful and the failed ones.
    if _sum_over_links(results, 215) is ABSENT:
        return _sum_over_links(results, 162, 213, 214)
    return _sum_over_links(results, 162, 215)


def as_mig_allows(gpu: Gpu) -> Gpu:
    """For a GPU in MIG mode, mark the fields that NVML then does not report as unknown, not as absent."""
    if gpu.mig_mode is not True:
        return gpu
    hidden: dict[str, Any] = {name: None for name in HIDDEN_BY_MIG if getattr(gpu, name) is ABSENT}
    return replace(gpu, **hidden)


def either(first: Flag, second: Flag) -> Flag:
    """Return True if either flag is true, and otherwise the first flag."""
    return True if second is True else first


def action_by_flags(reset: Flag, drain: Flag) -> str | None:
    """Return what a GPU needs in order to recover, from the flags "reset" and "drain" of older drivers."""
    if drain is True:
        return "drain and reset"
    if reset is True:
        return "reset"
    return "none" if reset is False else None


def fabric_health(summary: str | None, problems: Sequence[Flag]) -> str | Absent:
    """Describe a GPU's health in its NVLink fabric: the names of its problems, or else NVML's summary.

    `problems` has one flag for each name in `FABRIC_PROBLEMS`.
    """
    named = ", ".join(name for name, flag in zip(FABRIC_PROBLEMS, problems, strict=True) if flag is True)
    return named or summary or ("healthy" if False in problems else ABSENT)


def _fabric(results: DeviceResults, address: str) -> Gpu:
    """Return a GPU's state in the NVLink fabric, and the cluster and clique that it has joined."""
    numbers = [results.number("GpuFabricInfo", position) for position in range(5)]
    state, status, clique, mask, summary = (number if isinstance(number, int) else 0 for number in numbers)
    if not state:
        no_value = None if None in numbers else ABSENT
        return Gpu(pci_address=address, fabric_state=no_value, fabric_health=no_value)
    state_name = FABRIC_STATES.get(state)
    if state_name == "completed" and status:
        state_name = "failed"
    health = fabric_health(FABRIC_SUMMARIES.get(summary), _fabric_problems(mask))
    fabric = Gpu(pci_address=address, fabric_state=state_name, fabric_health=health)
    if state_name != "completed":
        return fabric
    cluster = search(r" ([0-9a-f]{32})$", results.text("GpuFabricInfo"))
    return replace(
        fabric, fabric_cluster=cluster and identifier(str(uuid.UUID(cluster))), fabric_clique=clique
    )


def _fabric_problems(mask: int) -> list[Flag]:
    """Decode NVML's health mask into one flag for each name in `FABRIC_PROBLEMS`."""
    # The first four problems have two bits each, where 1 is true and 2 is false.
    problems: list[Flag] = [{1: True, 2: False}.get(mask >> shift & 3) for shift in (0, 2, 4, 6)]
    # In the next four bits, 0 is unknown, 1 is a correct configuration, and higher values are wrong ones.
    configuration = mask >> 8 & 15
    problems.append(configuration > 1 if configuration else None)
    return problems


def _sram_threshold(results: DeviceResults) -> Flag:
    """Return whether SRAM errors have passed NVIDIA's threshold, or ABSENT if the driver is too old."""
    why = results.evidence.unread.get(f"{results.folder}/nvmlDeviceGetSramEccErrorStatus")
    return ABSENT if why == NOT_IN_RELEASE else results.switch("SramEccErrorStatus")


def _is_inforom_corrupt(results: DeviceResults) -> bool | None:
    """Return whether NVML reported a corrupt InfoROM, or None if it was not read at all."""
    if CORRUPT_INFOROM in results.error_codes():
        return True
    is_valid = results.evidence.files.get(f"{results.folder}/nvmlDeviceValidateInforom") == "ok"
    return False if is_valid or results.text("InforomImageVersion") else None


def _sum_over_links(results: DeviceResults, *fields: int) -> Count:
    """Return the sum of these NVML fields over all of a GPU's NVLinks."""
    texts = (results.raw(f"FieldValues/links/{field}") for field in fields)
    return total(
        ABSENT if word == NOT_SUPPORTED else integer(word) for text in texts for word in (text or "?").split()
    )
