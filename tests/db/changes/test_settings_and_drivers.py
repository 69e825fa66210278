"""Limits that follow the memory, and cards that are lent to a guest."""

import pytest

from tests.lab import machines, pci


@pytest.mark.parametrize("module", ["ttm", "amdttm"])
def test_ttms_default_limit_moves_with_the_memory(site, module):
    machine = machines.mi300x("node")

    def changed(**parameters):
        machine.modules[module] = parameters
        return [change["field"] for change in site.observe(machine)]

    changed(pages_limit=264_241_152, other=264_241_152)
    assert changed(pages_limit=264_241_089, other=264_241_089) == [f"parameter.{module}.other"]
    assert changed(pages_limit=396_361_728) == [f"parameter.{module}.pages_limit"]
    machine.lose_dimm("DIMM_C1")
    assert changed(pages_limit=198_180_864) == ["dimm"]


@pytest.mark.parametrize("driver", ["vfio-pci", "nvgrace_gpu_vfio_pci", "pci-stub"])
@pytest.mark.parametrize("build", [machines.mi300x, machines.h100])
def test_a_gpu_that_is_lent_is_one_change_each_way(site, build, driver):
    machine = build("node")
    gpu = machine.gpus[2]
    site.observe(machine)
    folder = pci.device({}, [*gpu.bridges, gpu.address], "", "", "0", None)
    lent = {f"/sys/module/{driver.replace('-', '_')}/initstate": "live"}
    pci.link(lent, f"{folder}/driver", f"/sys/bus/pci/drivers/{driver}")
    for gpu.bound, machine.files in (False, lent), (True, {}):
        changes = site.observe(machine)
        assert [(change["field"], change["component"]) for change in changes] == [("gpu.driver", gpu.address)]


@pytest.mark.parametrize("subject", ["nic", "disk"])
def test_so_is_an_adapter_or_a_drive(site, subject):
    machine = machines.cpu_only("node")
    machine.modules["vfio_pci"] = {}
    card = getattr(machine, f"{subject}s")[0]
    site.observe(machine)
    for driver in "vfio-pci", card.driver:
        card.driver = driver
        assert [change["field"] for change in site.observe(machine)] == [f"{subject}.driver"]
