"""A support bundle says nothing of what it lacks."""

import shutil

import pytest

from tests.lab import machines, parts
from tests.site import brief

# Each: what the copy lacks, as patterns.
COPIES = {
    "sos": ["opt", "usr/bin", "var", "lib", "sys/bus", "sys/class/kfd", "sys/class/nvme", "sys/module/mlx5*"],
    "no /sys": ["sys/b*", "sys/class/[!d]*", "sys/devices/[ps]*", "sys/[fkm]*"],
    "the bus's links alone": ["opt", "sys/devices/pci*"],
    "an empty bus": ["opt", "sys/bus/pci/devices/*"],
    "some of each class": ["sys/bus", "sys/class/net/ib0", "sys/class/infiniband/mlx5_0", "sys/block/sd*"],
    "modules without files": ["sys/bus", "sys/module/*/*", "proc/driver", "sys/class/iommu/*", "sys/kernel"],
    "a whole bus, and no software": ["opt", "usr/bin", "var", "lib", "sys/module"],
}


def bundle(site, machine, lacks):
    root = site.root(machine)
    (root / "sos_commands").mkdir()
    for path in [path for pattern in lacks for path in root.glob(pattern)]:
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    return root


@pytest.mark.slow
@pytest.mark.parametrize("build", [machines.mi300x, machines.h100])
@pytest.mark.parametrize("lacks", COPIES.values(), ids=COPIES)
def test_only_what_a_bundle_shows_is_a_change(site, build, lacks):
    machine = build("node")
    del machine.gpus[2:]
    machine.virtual_functions = 2
    assert site.ingest(bundle(site, machine, lacks)) == []
    assert site.observe(machine) == []
    machine.bios = "2.5.1"
    assert brief(site.ingest(bundle(site, machine, lacks))) == [
        ("host.bios_version", "changed", None, "2.4.1", "2.5.1")
    ]
    assert site.observe(machine) == []


def test_a_bundle_shows_an_adapters_new_firmware(site):
    machine = machines.cpu_only("node")
    site.observe(machine)
    machine.nics[0].firmware = "28.41.1000"
    (change,) = site.ingest(bundle(site, machine, COPIES["sos"]))
    assert (change["field"], change["component"]) == ("nic.firmware", machine.nics[0].address)


def test_a_bundle_that_cannot_tell_paths_apart_adds_no_disk(site):
    machine = parts.empty_host()
    machine.files |= parts.scsi("sda", "ZR51") | parts.scsi("sdb", "ZR51", adapter=2)
    for _ in range(2):
        assert site.ingest(bundle(site, machine, ["sys/bus", "sys/devices/**/vpd_pg80"])) == []
        assert site.observe(machine) == []


def test_a_whole_root_shows_what_was_removed(site):
    machine = machines.mi300x("node")
    site.observe(machine)
    machine.rocm = None
    assert [change["field"] for change in site.ingest(site.root(machine))] == ["host.rocm_version"]
