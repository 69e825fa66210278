"""A disk is one row, on however many paths the host reaches it."""

import pytest

from collector.schema import Disk
from tests.lab.parts import empty_host, found, nvme, scsi
from tests.site import brief

WWID, OTHER_WWID = "naa.5000c500d1e2f3a4", "naa.5000c500d1e2f3b8"
SDA, SDB = scsi("sda", "ZR51"), scsi("sdb", "ZR51", adapter=2)
PORTS = [nvme(f"0000:2{n}:00.0", "144d:a824", f"nvme{n}", "PM1733", "S4YN01") for n in (0, 1)]

# Each: the files, and the paths of each disk.
CASES = {
    "two adapters": (SDA | SDB, [2]),
    "two ports of one adapter": (SDA | scsi("sdb", "ZR51"), [2]),
    "one wwid, and no serial": (scsi("sda", "", wwid=WWID) | scsi("sdb", "", 2, wwid=WWID), [2]),
    "a dual-ported NVMe drive": (PORTS[0] | PORTS[1], [2]),
    "a path that is offline": (scsi("sda", "ZR51", state="offline") | SDB, [1]),
    "two disks of one model": (SDA | scsi("sdb", "ZR52", 2), [1, 1]),
    "two actuators": (SDA | scsi("sdb", "ZR51", lun=1), [1, 1]),
    "one serial, two wwids": (scsi("sda", "R1", wwid=WWID) | scsi("sdb", "R1", 2, wwid=OTHER_WWID), [1, 1]),
    "a RAID controller's volumes": (scsi("sda", "R1", sas=False) | scsi("sdb", "R1", sas=False), [1, 1]),
    "two placeholders": (scsi("sda", "00000000") | scsi("sdb", "00000000", 2), [None, None]),
}


def host_with(files):
    machine = empty_host()
    machine.files |= files
    return machine


@pytest.mark.parametrize(("files", "paths"), CASES.values(), ids=CASES)
def test_paths(files, paths):
    disks = found(host_with(files), Disk)
    assert [(disk.paths, disk.state, disk.size_bytes) for disk in disks] == [
        (n, "ok", 1 << 39) for n in paths
    ]


@pytest.mark.parametrize(("first", "second"), [(SDA, scsi("sdb", "ZR51")), PORTS], ids=["sas", "nvme"])
def test_a_lost_path_is_no_lost_disk(site, first, second):
    site.observe(host_with(first | second))
    for files, old, new in (second, 2, 1), (first | second, 1, 2), (first, 2, 1):
        changes = site.observe(host_with(files))
        assert [(each["field"], each["old"], each["new"]) for each in changes] == [("disk.paths", old, new)]
    adapter = {path: text for path, text in first.items() if "sda" not in path and first is SDA}
    assert [change[:2] for change in brief(site.observe(host_with(adapter)))] == [("disk", "removed")]


@pytest.mark.parametrize(
    ("files", "paths"),
    [
        (SDA | SDB, ["/sys/block/sda/device/vpd_pg80", "/sys/block/sdb/device/vpd_pg80"]),
        (SDA | SDB, ["/sys/block/sda/device/model", "/sys/block/sdb/device/state"]),
        (PORTS[0] | PORTS[1], ["/sys/class/nvme/nvme0/serial", "/sys/class/nvme/nvme1/serial"]),
    ],
)
def test_a_failed_read_splits_no_disk(site, files, paths):
    machine = host_with(files)
    site.observe(machine)
    for machine.unreadable in ({paths[0]}, set(), {paths[1]}, set(paths), set()):
        assert site.observe(machine) == []
        assert [disk["paths"] for disk in site.json("export", "disks")] == [2]


@pytest.mark.parametrize("sas", [True, False])
def test_a_wwid_that_is_read_for_the_first_time_removes_no_disk(site, sas):
    def disk(names, wwid):
        return scsi(names[0], "", wwid=wwid, sas=sas) | scsi(names[1], "", 2, wwid=wwid, sas=sas)

    first, second = ("sda", "sdc"), ("sdb", "sdd")
    site.observe(host_with(disk(first, None) | disk(second, None)))
    assert site.observe(host_with(disk(first, WWID) | disk(second, OTHER_WWID))) == []
    assert [change[:3] for change in brief(site.observe(host_with(disk(first, WWID))))] == [
        ("disk", "removed", "sdb")
    ]
