"""What NVML says of a GPU's health, and of its place in a fabric."""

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
    *("ecc_uncorrected_since_reset", "remapped_rows_correctable", "remapped_rows_uncorrectable"),
    *("remap_pending", "remap_failed"),
)


def gpu(results: DeviceResults, address: str) -> Gpu:
    reasons = results.number("CurrentClocksEventReasons")

    def is_slowed_by(bit: int) -> Flag:
        return bool(reasons & bit) if isinstance(reasons, int) else reasons

    chassis = identifier(search(r"^\d+ \d+ (.+)", results.text("PlatformInfo")))
    action = results.number("FieldValues/230")
    return replace(
        _fabric(results, address),
        recovery_action=RECOVERY_ACTIONS.get(action, f"action {action}")
        if isinstance(action, int)
        else action_by_flags(results.switch("FieldValues/226"), results.switch("FieldValues/227")) or action,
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
        nvlink_errors=_over_links(results, 161, 163, 221),
        nvlink_recoveries=_over_links(
            results, 162, *((213, 214) if _over_links(results, 215) is ABSENT else (215,))
        ),
        module_id=integer(results.text("ModuleId")),
        chassis_serial=chassis,
        # Without a chassis, NVML gives tray 0.
        tray=integer(search(r"^\d+ (\d+)", results.text("PlatformInfo"))) if chassis else None,
    )


def as_mig_allows(gpu: Gpu) -> Gpu:
    if gpu.mig_mode is not True:
        return gpu
    hidden: dict[str, Any] = {name: None for name in HIDDEN_BY_MIG if getattr(gpu, name) is ABSENT}
    return replace(gpu, **hidden)


def either(first: Flag, second: Flag) -> Flag:
    return True if second is True else first


def action_by_flags(reset: Flag, drain: Flag) -> str | None:
    """The recovery action, from the two flags that older drivers have instead."""
    return (
        "drain and reset"
        if drain is True
        else "reset"
        if reset is True
        else "none"
        if reset is False
        else None
    )


def fabric_health(summary: str | None, problems: Sequence[Flag]) -> str | Absent:
    """`problems` has a flag for each of FABRIC_PROBLEMS."""
    named = ", ".join(name for name, flag in zip(FABRIC_PROBLEMS, problems, strict=True) if flag is True)
    return named or summary or ("healthy" if False in problems else ABSENT)


def _fabric(results: DeviceResults, address: str) -> Gpu:
    numbers = [results.number("GpuFabricInfo", position) for position in range(5)]
    state, status, clique, mask, summary = (each if isinstance(each, int) else 0 for each in numbers)
    if not state:
        none = None if None in numbers else ABSENT
        return Gpu(pci_address=address, fabric_state=none, fabric_health=none)
    # Four problems have two bits each, where 1 is true and 2 false. Any configuration above 1 is a wrong one.
    problems: list[Flag] = [{1: True, 2: False}.get(mask >> shift & 3) for shift in (0, 2, 4, 6)]
    problems.append(mask >> 8 & 15 > 1 if mask >> 8 & 15 else None)
    name = "failed" if status and FABRIC_STATES.get(state) == "completed" else FABRIC_STATES.get(state)
    cluster = search(r" ([0-9a-f]{32})$", results.text("GpuFabricInfo")) if name == "completed" else None
    return Gpu(
        pci_address=address,
        fabric_state=name,
        fabric_health=fabric_health(FABRIC_SUMMARIES.get(summary), problems),
        fabric_cluster=cluster and identifier(str(uuid.UUID(cluster))),
        fabric_clique=clique if name == "completed" else None,
    )


def _sram_threshold(results: DeviceResults) -> Flag:
    """A driver that is too old to have the threshold has nothing to check."""
    why = results.evidence.unread.get(f"{results.folder}/nvmlDeviceGetSramEccErrorStatus")
    return ABSENT if why == NOT_IN_RELEASE else results.switch("SramEccErrorStatus")


def _is_inforom_corrupt(results: DeviceResults) -> bool | None:
    if CORRUPT_INFOROM in results.error_codes():
        return True
    is_valid = results.evidence.files.get(f"{results.folder}/nvmlDeviceValidateInforom") == "ok"
    return False if is_valid or results.text("InforomImageVersion") else None


def _over_links(results: DeviceResults, *fields: int) -> Count:
    texts = (results.raw(f"FieldValues/links/{field}") for field in fields)
    return total(
        ABSENT if word == NOT_SUPPORTED else integer(word) for text in texts for word in (text or "?").split()
    )
