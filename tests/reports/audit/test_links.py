"""One bad link is one finding, and a link to a GPU that is away is none."""

import pytest

from tests.lab import machines, parts, pci
from tests.lab.faults import GPU

ROOT, UPSTREAM = "0000:01:01.1", "0000:02:00.0"
#: An MI300X, the two functions of an adapter, and a drive: each with its port on the switch, and its ids.
CARDS = {
    "0000:05:00.0": ("0000:03:00.0", "1002", "74a1", "120000", "vfio-pci"),
    "0000:06:00.0": ("0000:03:01.0", "15b3", "1021", "020700", "mlx5_core"),
    "0000:06:00.1": ("0000:03:01.0", "15b3", "1021", "020700", "mlx5_core"),
    "0000:07:00.0": ("0000:03:02.0", "144d", "a80a", "010802", "nvme"),
}
ACCELERATOR, FIRST, SECOND, DRIVE = CARDS
ALL, ADAPTER = ", ".join(CARDS), f"{FIRST}, {SECOND}"
NARROW, SLOW, NOISY = {"width": 8}, {"speed": 8.0}, {"aer": (500, 0, 0)}


def below_a_switch(faults):
    machine = parts.empty_host()
    for address, (port, *ids) in CARDS.items():
        path = [ROOT, UPSTREAM, port, address]
        for depth, hop in enumerate(path, 1):
            own = ids if hop == address else ("1000", "c030", "060400", "pcieport")
            folder = pci.device(machine.files, path[:depth], *own)
            pci.trained(machine.files, folder, **{"width": 16} | faults.get(hop, {}))
    return machine


def found(site):
    return [(each["rule"], each["components"]) for each in site.json("audit")["findings"]]


@pytest.mark.parametrize(
    ("faults", "expected"),
    [
        ({}, []),
        (dict.fromkeys([ROOT, UPSTREAM], NARROW), [("narrow-link", ALL)]),
        (dict.fromkeys([ROOT, UPSTREAM], SLOW), [("slow-link", ALL)]),
        ({ROOT: NOISY}, [("pcie-errors", ALL)]),
        ({ROOT: NARROW | SLOW, UPSTREAM: NARROW | SLOW | NOISY}, [("narrow-link", ALL)]),
        (
            {FIRST: NARROW | SLOW | NOISY, SECOND: NARROW | SLOW | {"aer": (30, 0, 0)}},
            [("narrow-link", ADAPTER)],
        ),
        ({ACCELERATOR: NARROW, DRIVE: NARROW}, [("narrow-link", DRIVE), ("narrow-link", ACCELERATOR)]),
        ({ROOT: SLOW, DRIVE: NARROW}, [("narrow-link", DRIVE), ("slow-link", ALL)]),
    ],
)
def test_one_finding_for_each_bad_pcie_link(site, faults, expected):
    site.night_of([below_a_switch({})])
    site.night_of([below_a_switch(faults)])
    assert found(site) == expected


def test_a_shared_link_is_named_with_its_cards(site):
    site.night_of([below_a_switch({ROOT: NARROW | SLOW})])
    line = (
        f"gpu.pcie_width 8 lanes, expected 16 lanes ({ALL}; on the shared link below {ROOT}; also slow-link)"
    )
    assert line in " ".join(site.run("audit").out.split())


def test_a_link_that_is_meant_to_be_narrow_still_shows_its_errors(site):
    for faults in (NARROW, NARROW | NOISY):
        site.night_of([below_a_switch({DRIVE: faults})])
    site.inventory(hosts=[{"name": "node", "expect": {"disk.pcie_width": 8}}])
    assert found(site) == [("pcie-errors", DRIVE)]


@pytest.mark.parametrize(("rule", "is_new"), [("missing-device", False), ("off-bus", True)])
def test_a_gpu_that_is_away_takes_one_xgmi_link_from_each_other(site, rule, is_new):
    machine = machines.mi300x("node")
    if is_new:
        site.night_of([machine])
    if rule == "off-bus":
        machine.gpus[7].responding = False
    else:
        machine.gpus.pop()
    for gpu in machine.gpus[:7]:
        gpu.xgmi_links_down = 1
    site.night_of([machine])
    assert [each[0] for each in found(site)] == [rule]
    machine.gpus[2].xgmi_links_down = 2
    site.night_of([machine])
    assert found(site)[1:] == [("missing-link", GPU)]
