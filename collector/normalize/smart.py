"""Parse an NVMe drive's SMART log."""

from dataclasses import replace

from collector.capture import Evidence
from collector.normalize.values import integer, text
from collector.probe.smart import SMART
from collector.schema import Disk

#: The bits of the critical warning, the lowest first.
WARNINGS = (
    "spare low",
    "temperature",
    "reliability degraded",
    "read-only",
    "memory backup failed",
    "persistent memory read-only",
    "bit 6",
    "bit 7",
)


def add_to(disk: Disk, evidence: Evidence) -> Disk:
    """Return the disk with its SMART warning, media errors and wear, if its log was read."""

    def number(name: str) -> int | None:
        return integer(text(evidence, f"{SMART}/{disk.name}/{name}"))

    bits = number("critical_warning")
    if bits is None:
        return disk
    return replace(
        disk,
        smart_warning=", ".join(name for bit, name in enumerate(WARNINGS) if bits >> bit & 1) or "none",
        media_errors=number("media_errors"),
        life_used=number("percentage_used"),
    )
