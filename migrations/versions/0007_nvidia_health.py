"""What NVML says of a GPU's health, and of its place in a fabric."""

from migrations.steps import add_columns

revision = "0007"
down_revision = "0006"

TEXTS = ["recovery_action", "fabric_state", "fabric_health", "fabric_cluster", "chassis_serial"]
NUMBERS = [
    *("nvlink_recoveries", "nvlink_errors", "fabric_clique", "module_id", "tray", "minor_number"),
    *("retired_pages_corrected", "retired_pages_uncorrected", "pcie_own_width"),
]
FLAGS = [
    *("hw_slowdown", "hw_thermal_slowdown", "power_brake", "retirement_pending", "repair_pending"),
    *("memory_unrepairable", "sram_threshold_exceeded", "inforom_corrupt"),
]


def upgrade() -> None:
    add_columns(
        "gpus", **dict.fromkeys(TEXTS, str), **dict.fromkeys(NUMBERS, int), **dict.fromkeys(FLAGS, bool)
    )
