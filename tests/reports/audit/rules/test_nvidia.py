"""What NVIDIA's driver says of a GPU's health."""

import pytest

from tests.lab.views import address, faults, gpu, gpus, night

JOINED = {"fabric_state": "completed", "fabric_health": "healthy", "fabric_clique": 0}


def with_gpu(**values):
    return night(gpus(3, **JOINED), gpu(2, **JOINED | values))


@pytest.mark.parametrize(
    ("values", "rule", "field"),
    [
        ({"recovery_action": "reset"}, "gpu-needs-reset", "recovery_action"),
        ({"recovery_action": "action 99"}, "gpu-needs-reset", "recovery_action"),
        ({"recovery_action": "reboot"}, "gpu-needs-reboot", "recovery_action"),
        ({"recovery_action": "recover IMEX"}, "fabric-fault", "recovery_action"),
        ({"recovery_action": "reset", "repair_pending": True}, "gpu-needs-reset", "repair_pending"),
        ({"recovery_action": "reset", "remap_pending": True}, "uncorrected-errors", "remap_pending"),
        ({"retirement_pending": True}, "uncorrected-errors", "retirement_pending"),
        (
            {"sram_threshold_exceeded": True, "ecc_uncorrected_since_reset": 3, "recovery_action": "reset"},
            "gpu-worn-out",
            "sram_threshold_exceeded",
        ),
        ({"memory_unrepairable": True}, "gpu-worn-out", "memory_unrepairable"),
        (
            {"retired_pages_corrected": 55, "retired_pages_uncorrected": 5},
            "gpu-worn-out",
            "retired_pages_corrected",
        ),
        ({"hw_slowdown": True, "power_brake": True}, "hardware-slowdown", "power_brake"),
        ({"hw_slowdown": True, "hw_thermal_slowdown": True}, "hardware-slowdown", "hw_thermal_slowdown"),
        ({"hw_slowdown": True}, "hardware-slowdown", "hw_slowdown"),
        ({"fabric_state": "in progress"}, "fabric-fault", "fabric_state"),
        ({"fabric_health": "degraded bandwidth"}, "fabric-fault", "fabric_health"),
        ({"fabric_clique": 7}, "fabric-fault", "fabric_clique"),
        ({"inforom_corrupt": True}, "corrupt-inforom", "inforom_corrupt"),
    ],
    ids=str,
)
def test_a_fault_is_one_finding(values, rule, field):
    assert faults(with_gpu(**values)) == [(rule, f"gpu.{field}", address(2))]


@pytest.mark.parametrize(
    "values",
    [
        {"recovery_action": "none", "hw_slowdown": False, "inforom_corrupt": False},
        {"retired_pages_corrected": 58, "retired_pages_uncorrected": 1, "retirement_pending": False},
        {"pcie_replays": 174, "nvlink_errors": 9000, "nvlink_recoveries": 4},
    ],
    ids=str,
)
def test_what_only_looks_like_a_fault(values):
    assert faults(with_gpu(**values), with_gpu(**values)) == []


@pytest.mark.parametrize(
    ("counter", "count", "is_sick"),
    [("nvlink_errors", 99, False), ("nvlink_errors", 100, True), ("nvlink_recoveries", 1, True)],
)
def test_link_errors_are_judged_by_their_rise(counter, count, is_sick):
    found = faults(with_gpu(**{counter: 50}), with_gpu(**{counter: 50 + count}))
    assert found == ([("nvlink-errors", f"gpu.{counter}", address(2))] if is_sick else [])
