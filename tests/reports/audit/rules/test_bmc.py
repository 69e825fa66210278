"""What a BMC says, and where it and its host disagree."""

import pytest

from collector.schema import ABSENT, BiosSetting, Bmc, Board, PlatformFirmware, Psu
from tests.lab.views import faults, findings, gpu, gpus, night, view


@pytest.mark.parametrize(
    ("state", "rule"),
    [("failed", "psu-failed"), ("absent", "psu-failed"), ("warning", "psu-warning"), ("ok", None)],
)
def test_a_power_supplys_state(state, rule):
    assert faults(night(Psu(name="PSU1", state=state))) == ([(rule, "psu.state", "PSU1")] if rule else [])


@pytest.mark.parametrize(("part_number", "is_mixed"), [("PWS-3K", True), ("PWS-3K-B", False)])
def test_mixed_firmware_counts_only_among_supplies_of_one_model(part_number, is_mixed):
    supplies = [Psu(name=f"PSU{number}", part_number="PWS-3K", firmware="2.1") for number in (0, 1)]
    spare = Psu(name="PSU2", part_number=part_number, firmware="1.9")
    expected = [("mixed-platform-firmware", "psu.firmware", "PSU2")] if is_mixed else []
    assert faults(night(supplies, spare)) == expected


@pytest.mark.parametrize(("name", "are_twins"), [("HGX_FW_PCIeRetimer", True), ("PCIeSwitch", False)])
def test_one_image_that_missed_its_flash(name, are_twins):
    images = [
        PlatformFirmware(name=f"{name}_{number}", version=version) for number, version in enumerate("221")
    ]
    expected = [("mixed-platform-firmware", f"platform_firmware.{name}_2")] if are_twins else []
    assert faults(night(images)) == expected


def test_a_part_that_the_bmc_calls_critical():
    assert faults(night(Bmc(critical_parts="CPU0"))) == [("critical-part", "bmc.critical_parts")]
    assert faults(night(Bmc(critical_parts=ABSENT))) == []


def test_a_pending_setting():
    assert faults(night(BiosSetting(name="ProcSMT", value="On", pending="Off"))) == [
        ("bios-pending", "bios.ProcSMT")
    ]
    assert faults(night(BiosSetting(name="ProcSMT", value="On", pending=ABSENT))) == []


def test_a_gpu_that_only_the_bmc_sees():
    boards = [Board(name=f"GPU{number}", type="GPU", serial=f"S{number}") for number in (1, 2)]
    records = Bmc(gpu_count=2), boards, gpu(serial="S1")
    (finding,) = findings(view(night(*records)))
    assert (finding.rule.name, finding.detail) == ("gpu-only-in-bmc", "the BMC also sees GPU2 S2")
    assert faults(night(*records, virtual=True)) == []


def test_a_gpu_that_falls_off_the_bus_is_one_finding():
    nights = night(Bmc(gpu_count=2), gpus(2)), night(Bmc(gpu_count=2), gpus(1))
    assert [rule for rule, *_ in faults(*nights)] == ["missing-device"]


def test_swapped_cables_and_a_serial_that_is_only_spelt_otherwise():
    serials = {"n1": ("S1", "s2"), "n2": ("S2", "S1"), "n3": ("S3", "CN-S3")}
    fleet = [
        view(night(Bmc(system_serial=in_bmc), system_serial=serial), name=name)
        for name, (serial, in_bmc) in serials.items()
    ]
    assert [(finding.host, finding.rule.name, finding.detail) for finding in findings(fleet)] == [
        ("n1", "wrong-bmc", "that serial belongs to n2"),
        ("n2", "wrong-bmc", "that serial belongs to n1"),
    ]
