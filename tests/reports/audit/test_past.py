"""What a host had and has no longer stays a finding, whatever else happens to it."""

import pytest

from tests.lab import machines, parts
from tests.lab.faults import GPU, NIC

DRIVE = "0000:31:00.0"


def after(site, machine):
    site.night_of([machine])
    return [(each["rule"], each["components"]) for each in site.json("audit")["findings"]]


@pytest.fixture
def node(site):
    """A host with one adapter and one NVMe drive, which have no twins, as it was on a healthy night."""
    machine = machines.cpu_only("node")
    machine.nics[:] = [machines.Nic(int(NIC[5:7], 16), 1, machine.nics[1].guid)]
    assert after(site, machine) == []
    return machine


def test_a_copy_that_lacks_one_link_to_a_driver(site):
    machine = parts.empty_host()
    machine.files |= parts.ethernet("0000:20:00.0", "8086:159b", "eth0", "b4:96:91:00:00:01")
    files, folder = parts.function("0000:21:00.0", "8086:159b", "020000", None)
    machine.files |= files | parts.interface(folder, "eth1", "b4:96:91:00:00:02")
    assert after(site, machine) == []


@pytest.mark.parametrize(
    ("kind", "changes", "expected"),
    [
        ("nics", {}, []),
        ("nics", {"up": False}, [("port-down", NIC)]),
        ("nics", {"up": False, "guid": 0xB83FD20300AABB01}, [("port-down", NIC)]),
        ("nics", {"up": False, "guid": 0xB83FD20300AABB01, "device_id": "101b"}, [("port-down", NIC)]),
        ("nics", {"rate": 200, "guid": 0xB83FD20300AABB01, "device_id": "101b"}, []),
        ("disks", {}, []),
        ("disks", {"driver": None}, [("no-driver", DRIVE)]),
    ],
)
def test_a_card_that_comes_back(site, node, kind, changes, expected):
    card = getattr(node, kind).pop(0)
    assert after(site, node) == [("missing-device", card.address)]
    vars(card).update(changes)
    getattr(node, kind).append(card)
    assert after(site, node) == expected


@pytest.mark.parametrize("has_bridges", [True, False], ids=["a whole bus", "a partial copy"])
def test_a_gpu_that_only_its_driver_still_lists(site, has_bridges):
    machine = machines.mi300x("node")
    bridges = ["0000:00:00.0", *(bridge for gpu in machine.gpus for bridge in gpu.bridges)]
    machine.left_out = {f"/sys/bus/pci/devices/{each}" for each in [GPU, *([] if has_bridges else bridges)]}
    assert after(site, machine) == ([("off-bus", GPU)] if has_bridges else [])


@pytest.mark.parametrize(("count", "expected"), [(4, [("uncorrected-errors", GPU)]), (0, [])])
def test_uncorrected_errors_stand_while_they_cannot_be_read(site, count, expected):
    machine = machines.mi300x("node")
    machine.gpus[2].ecc_uncorrected = count
    assert after(site, machine) == expected
    machine.files = {f"*/{GPU}/ras/umc_err_count": "Query currently inaccessible"}
    site.nights += 30
    assert after(site, machine) == expected
    machine.files, machine.gpus[2].ecc_uncorrected = {}, 0
    assert after(site, machine) == []


@pytest.mark.parametrize(
    ("counts", "rules"),
    [([1, 400], ["port-flaps"]), ([5, 4, 3, 2, 5, 4, 3, 2], [])],
    ids=["flaps", "reboots"],
)
def test_an_ethernet_link_that_goes_down(site, counts, rules):
    machine = parts.empty_host()
    files, folder = parts.function(NIC, "8086:159b", "020000", "ice")
    machine.files |= files | parts.interface(folder, "eth0", "b4:96:91:00:00:01")
    for machine.files[f"{folder}/net/eth0/carrier_down_count"] in counts:
        site.night_of([machine])
    assert [each["rule"] for each in site.json("audit")["findings"]] == rules
