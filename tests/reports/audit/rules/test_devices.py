"""A device is gone, dead, or in two places."""

import pytest

from collector.schema import ABSENT, Agent, Bmc, Psu
from tests.lab.views import (
    GIB,
    TB,
    adapter,
    address,
    dimms,
    drive,
    drives,
    faults,
    findings,
    gpu,
    gpus,
    nic,
    night,
    view,
)

NIC, DRIVE = address(0x21), address(0x31)


def test_a_rule_cannot_ask_for_records_that_were_not_loaded():
    with pytest.raises(LookupError, match='"agent"'):
        view(night()).all(Agent)


def test_a_lost_device_stands_until_it_is_back():
    whole, short = night(gpus(4)), night(gpus(3))
    assert faults(whole, short, short) == [("missing-device", "gpu", address(4))]
    assert faults(whole, short, whole) == []
    assert faults(short, whole, short) == [("missing-device", "gpu", address(4))]


def test_a_lost_power_supply():
    def supplies(count):
        return night(Bmc(psu_count=count), [Psu(name=f"PSU{number}") for number in range(count)])

    assert faults(supplies(2), supplies(1)) == [("missing-device", "psu", "PSU1")]


@pytest.mark.parametrize(("count", "is_short"), [(4, False), (5, True), (7, True), (8, False)])
def test_modules_on_a_board_for_eight(count, is_short):
    assert bool(faults(night(gpus(count, device_id="2330")))) == is_short
    assert faults(night(gpus(count))) == []


OLD, NEW = {"device_id": "1e04"}, {"device_id": "2231"}
BOOT = drive(0x30, device_id="2263", model="boot", size_bytes=TB // 2)
LARGE = {"device_id": "a826", "model": "PM1743", "size_bytes": 16 * TB}
SMALL = LARGE | {"size_bytes": 2 * TB}
REFITS = {
    "in the same slots": [gpus(4, **OLD), gpus(2, **NEW)],
    "in other slots": [gpus(4, **OLD), [gpu(8, **NEW), gpu(9, **NEW)]],
    "after a night without any": [gpus(4, **OLD), [], gpus(2, **NEW)],
    "after one was lost": [gpus(4, **OLD), gpus(3, **OLD), gpus(2, **NEW)],
    "after one was tried": [gpus(4, **OLD), [gpu(1, **NEW), *gpus(4, **OLD)[1:]], gpus(2, **NEW)],
    "larger drives": [[BOOT, drives(4)], [BOOT, drives(2, **LARGE)]],
    "a card with one port": [[adapter(), adapter(function=1)], adapter(device_id="1023", rate=800)],
    "larger DIMMs": [dimms(8), dimms(4, 64)],
}
LOSSES = {
    "some old ones stay": [gpus(4, **OLD), [gpu(1, **NEW), gpu(2, **OLD)]],
    "none has come yet": [gpus(4, **OLD), []],
    "the same model elsewhere": [gpus(4, **OLD), [gpu(8, **OLD), gpu(9, **OLD)]],
    "a new one goes": [gpus(4, **OLD), gpus(2, **NEW), gpus(1, **NEW)],
    "the drives hold less": [[BOOT, drives(4)], [BOOT, drives(2, **SMALL)]],
    "a slow card comes later": [[adapter(), adapter(0x22)], [], adapter(0x23, device_id="1017", rate=25)],
    "the boot drive goes too": [[BOOT, drives(4)], drives(2, **LARGE)],
    "one card goes and another is swapped": [[nic(), nic(0x22, device_id="1521")], [nic(device_id="1023")]],
}


@pytest.mark.parametrize("parts", REFITS.values(), ids=REFITS)
def test_fewer_devices_of_another_model_are_no_loss(parts):
    assert faults(*map(night, parts)) == []


@pytest.mark.parametrize("parts", LOSSES.values(), ids=LOSSES)
def test_what_only_looks_like_a_refit(parts):
    assert [rule for rule, *_ in faults(*map(night, parts))] == ["missing-device"]


def test_fewer_dimms_that_hold_more_are_an_upgrade():
    mixed = [*dimms(4, 128), *dimms(6)[4:]]
    assert faults(night(dimms(8), memory_bytes=256 * GIB), night(mixed, memory_bytes=576 * GIB)) == []


def test_only_another_machine_starts_afresh():
    whole, short = night(adapter(), cpu_cores=8), night(cpu_cores=8)
    assert faults(whole, short, night(cpu_cores=8, system_product="Dell R640")) == [
        ("missing-device", "nic", NIC)
    ]
    assert faults(whole, short, night(cpu_cores=4, system_product="R340")) == []


def test_a_card_off_the_bus_is_one_finding():
    dead = night(nic(responding=False), adapter(state="down")[1])
    assert faults(night(adapter()), dead) == [("off-bus", "nic.responding", NIC)]


@pytest.mark.parametrize(("card", "subject", "place"), [(nic, "nic", NIC), (drive, "disk", DRIVE)])
def test_a_card_that_loses_its_driver(card, subject, place):
    bound, unbound, lent = night(card()), night(card(driver=ABSENT)), night(card(driver="vfio-pci"))
    assert faults(bound, unbound) == [("no-driver", f"{subject}.driver", place)]
    assert faults(bound, unbound, bound) == []
    assert faults(bound, lent) == []
    assert faults(bound, lent, unbound) == []


@pytest.mark.parametrize(
    ("twins_driver", "is_sick"), [("mlx5_core", True), ("vfio-pci", False), (ABSENT, False)]
)
def test_a_card_that_never_had_a_driver(twins_driver, is_sick):
    assert bool(faults(night(nic(driver=ABSENT), nic(0x22, driver=twins_driver)))) == is_sick


def test_only_integrated_graphics_may_go_without_a_driver():
    assert faults(night(gpu(driver=ABSENT))) == [("no-driver", "gpu.driver", address(1))]
    integrated = gpu(vendor="intel", driver=ABSENT).relocated({address(1): "0000:00:02.0"})
    assert faults(night(integrated)) == []


def test_one_serial_in_two_hosts():
    def details(**more):
        both = night(gpu(1, serial="S1"), gpu(2, serial="S2"))
        return [
            (finding.host, finding.detail) for finding in findings(view(both), view(both, name="n2", **more))
        ]

    assert details() == [("n1", "also in n2"), ("n2", "also in n1")]
    assert details(is_last_known=True) == []  # The part may just have been moved.


@pytest.mark.parametrize(("second_uuid", "is_duplicate"), [("U1", True), ("U2", False)])
def test_the_dies_of_one_board_share_its_serial(second_uuid, is_duplicate):
    dies = gpu(1, serial="S", uuid="U1"), gpu(2, serial="S", uuid=second_uuid)
    assert bool(faults(night(*dies))) == is_duplicate


def test_a_cloud_gives_all_its_disks_one_serial():
    assert findings([view(night(drive(serial="vol")), name=name) for name in "abc"]) == []


def test_an_id_that_many_hosts_have_is_described_once_for_all():
    fleet = [view(night(gpu(serial="S1")), name=f"n{number}") for number in range(1, 7)]
    assert [finding.detail for finding in findings(fleet)] == ["the same id is in n[1-6]"] * 6
