"""One bad link is one finding, and a link to a GPU that is away is none."""

import pytest

from tests.lab import machines, parts, pci
from tests.lab.faults import GPU
from tests.lab.sickness import xgmi_states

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
    line = f"gpu.pcie_width 8 lanes, not 16 lanes ({ALL}; on the shared link below {ROOT}; also slow-link)"
    assert line in " ".join(site.run("audit").out.split())


def test_a_link_that_is_meant_to_be_narrow_still_shows_its_errors(site):
    for faults in (NARROW, NARROW | NOISY):
        site.night_of([below_a_switch({DRIVE: faults})])
    site.inventory(hosts=[{"name": "node", "expect": {"disk.pcie_width": 8}}])
    assert found(site) == [("pcie-errors", DRIVE)]


@pytest.mark.parametrize("is_new", [True, False])
@pytest.mark.parametrize("rule", ["missing-device", "off-bus"])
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


def test_xgmi_links_that_every_gpu_has_disabled_are_a_fault_only_if_they_were_up(site):
    was_up, as_built = machines.mi300x("was-up"), machines.mi300x("as-built")
    site.night_of([was_up])
    for machine in (was_up, as_built):
        states = xgmi_states(0xFFFF, 0xFFFF, *[1] * 6)
        machine.files = {f"*/{gpu.address}/gpu_metrics": states for gpu in machine.gpus}
    site.night_of([was_up, as_built])
    assert [(each["host"], each["field"]) for each in site.json("audit")["findings"]] == [
        ("was-up", "gpu.xgmi_links_up")
    ]


@pytest.mark.parametrize(
    ("rates", "other_model", "rules"),
    [((400, 10), False, ["slow-port"]), ((400, 10), True, []), ((400, 40), False, []), ((10, 10), False, [])],
)
def test_a_port_at_sdr_beside_a_twin(site, rates, other_model, rules):
    machine = machines.cpu_only("node")
    machine.nics[0].rate, machine.nics[1].rate = rates
    machine.nics[1].device_id = "101b" if other_model else "1021"
    site.night_of([machine])
    assert [each[0] for each in found(site)] == rules
