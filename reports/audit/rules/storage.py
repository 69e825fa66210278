"""Rules for disks."""

from collections.abc import Iterator

from collector.schema import Disk
from reports.audit.faults import Fault
from reports.audit.findings import CRITICAL, WARNING, Need
from reports.audit.host import HostView
from reports.audit.rules.declare import rule

SMART = Need(
    "disk.smart_warning",
    "NVMe SMART: needs root",
    lambda disk, host: disk.type == "nvme" and disk.driver == "nvme",
)


@rule("disk-failed", CRITICAL, "Check dmesg and the disk's SMART log, and replace the disk.", fatal=5)
def disk_failed(host: HostView) -> Iterator[Fault]:
    """The kernel has marked a disk as failed, and no longer uses it."""
    for disk in host.all(Disk):
        if disk.state == "failed":
            yield Fault.on(disk, "state", expected="ok", detail=disk.describe())


@rule("disk-failing", CRITICAL, "Copy the drive's data elsewhere, and replace the drive.", needs=[SMART])
def disk_failing(host: HostView) -> Iterator[Fault]:
    """An NVMe drive gives a critical warning, other than of its temperature."""
    for disk in host.all(Disk):
        if disk.smart_warning not in (None, "none", "temperature"):
            yield Fault.on(disk, "smart_warning", expected="none", detail=disk.describe())


@rule("disk-errors", WARNING, "Check `nvme smart-log`, and plan to replace the drive.", needs=[SMART])
def disk_errors(host: HostView) -> Iterator[Fault]:
    """An NVMe drive lost data in the last 7 days, or has used up its rated endurance."""
    graver = ("disk.smart_warning",)
    for disk in host.all(Disk):
        if rise := host.past.first_rise(disk, ["media_errors"], causes=graver):
            yield from rise
        elif (disk.life_used or 0) >= 100:
            yield Fault.on(disk, "life_used", expected="under 100", causes=graver)
