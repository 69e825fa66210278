"""Events that overlap, or that take several nights."""

import pytest

from tests.lab import amd, machines
from tests.site import brief, night

GPU = "0000:47:00.0"


def kinds(changes):
    return [(change["field"], change["kind"]) for change in changes]


@pytest.mark.parametrize("build", [machines.mi300x, machines.h100])
def test_a_gpu_that_does_not_come_back_with_its_driver(site, build):
    machine = build("node")
    site.observe(machine)
    machine.driver_loaded = False
    site.observe(machine)
    machine.driver_loaded, machine.gpus[2].bound = True, False
    lost, loaded = brief(site.observe(machine))
    assert lost == ("gpu.driver_state", "changed", GPU, "bound", "unbound")
    assert loaded[0] == "host.gpu_modules"


def test_a_new_partition_mode_hides_no_loss(site):
    machine = machines.mi300x("node")
    site.observe(machine)
    machine.partition("QPX")
    machine.gpus[2].missing_partitions, machine.gpus[3].missing_partitions = 4, 1
    assert [change for change in brief(site.observe(machine)) if change[0] != "gpu.compute_partition"] == [
        ("gpu.driver_state", "changed", GPU, "bound", "missing from KFD"),
        ("gpu.compute_units", "changed", "0000:65:00.0", 304, 228),
        ("gpu.partitions", "changed", "0000:65:00.0", 1, 3),
    ]


class TestAGpuThatComesBack:
    @pytest.fixture
    def repair(self, site):
        machine = machines.mi300x("node")
        site.observe(machine)
        gpu = machine.gpus.pop(2)
        site.observe(machine)
        machine.gpus.append(gpu)
        gpu.vbios = "113-M3000100-103"
        return machine, gpu

    def test_is_compared_with_what_left(self, site, repair):
        machine, gpu = repair
        gpu.slot_width = 4
        gpu.firmware["smc"] += 1
        found = site.observe(machine)
        assert [change["field"] for change in found] == [
            "gpu",
            "gpu.pcie_width",
            "gpu.firmware.smc",
            "gpu.vbios",
        ]
        assert found[-1]["last_seen_old"] == night(1)

    def test_in_another_slot(self, site, repair):
        machine, gpu = repair
        gpu.bus = 0x57
        assert kinds(site.observe(machine)) == [("gpu", "added"), ("gpu.vbios", "changed")]

    def test_as_another_board(self, site, repair):
        machine, gpu = repair
        machine.replace_gpu(-1)
        added, vbios = site.observe(machine)
        assert gpu.serial in added["new"]
        assert vbios["field"] == "gpu.vbios"

    def test_without_its_driver_at_first(self, site, repair):
        machine, gpu = repair
        gpu.bound = False
        assert kinds(site.observe(machine)) == [("gpu", "added"), ("gpu.driver_state", "changed")]
        gpu.bound = True
        assert kinds(site.observe(machine)) == [("gpu.driver_state", "changed"), ("gpu.vbios", "changed")]


def test_buses_renumbered_while_the_driver_is_away(site):
    machine = machines.mi300x("node")
    site.observe(machine)
    machine.driver_loaded = False
    machine.renumber_buses(1)
    assert kinds(site.observe(machine)) == [("gpu", "moved")] * 8 + [("host.gpu_modules", "changed")]
    machine.driver_loaded = True
    machine.gpus[0].vbios = "113-M3000100-103"
    assert [change["field"] for change in site.observe(machine)] == ["gpu.vbios", "host.gpu_modules"]


@pytest.mark.parametrize(
    "happen",
    [
        lambda machine: machine.gpus.sort(key=lambda gpu: gpu.unique_id) or machine.gpus.pop(),
        lambda machine: machine.partition("DPX"),
    ],
    ids=["the GPU that names the hive goes", "new partitions"],
)
def test_a_consequence_that_is_read_a_night_late_is_still_one(site, happen):
    machine = machines.mi300x("node")
    site.observe(machine)
    happen(machine)
    machine.unreadable.add(amd.NODES)
    assert len({change["field"] for change in site.observe(machine)}) == 1
    machine.unreadable.clear()
    assert site.observe(machine) == []


def test_twins_that_are_unreadable_in_turn_have_not_moved(site):
    machine = machines.cpu_only("node")
    for nic in machine.nics:
        machine.unreadable = {f"/sys/bus/pci/devices/{nic.address}"}
        assert site.observe(machine) == []


def test_half_a_uuid_is_not_another_gpu(site):
    machine = machines.h100("node")
    site.observe(machine)
    root = site.root(machine)
    information = root / f"proc/driver/nvidia/gpus/{GPU}/information"
    information.write_text(information.read_text()[:70])
    assert site.ingest(root) == []
