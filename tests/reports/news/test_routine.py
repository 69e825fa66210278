"""Routine changes make no mail. What users run inv for always does."""

import pytest

from tests.lab.ward import Ward

OLD_KERNEL, PATCHED = "5.15.0-119-generic", "5.15.0-122-generic"


@pytest.fixture
def ward(site):
    return Ward(site, 8)


def patch(*fleet, kernel=PATCHED):
    for machine in fleet:
        machine.kernel = kernel
        machine.reboot()


def outliers(ward):
    return [row["host"] for row in ward.audit()["findings"] if row["rule"] == "outlier"]


@pytest.mark.slow
def test_an_ordinary_week_sends_two_mails(ward):
    modes = iter(["DPX", "SPX"] * 6)

    def run_jobs():
        mode = next(modes)
        for machine in ward.fleet[:2]:
            machine.partition(mode)

    for _ in range(3):
        run_jobs()
        last_mail = ward.next_mail()
    assert ["no longer mailed" in line for line in last_mail] == [True, False]

    mails = []
    for day, rebooted in enumerate([[0], [1, 2], [], [3, 4], [5, 6], [7], []]):
        run_jobs()
        patch(*(ward.fleet[number] for number in rebooted))
        ward.fleet[day].gpus[0].ecc_corrected += 3
        ward["n8"].memory_errors = {"DIMM_A1": (2 * day, 0)}
        mails.append(ward.next_mail())
        assert ward.audit()["findings"] == []
    begun = "a wave of upgrades has begun, and has not yet reached 7 peers"
    switched = "and 2 routine changes on 2 hosts (gpu.compute_partition)"
    assert list(filter(None, mails)) == [
        [f"n1: host.kernel {OLD_KERNEL} -> {PATCHED}; {begun}", switched],
        [
            f"n[1-8]: the wave of upgrades to host.kernel {PATCHED} has ended",
            "and 3 routine changes on 3 hosts (host.kernel, gpu.compute_partition)",
        ],
    ]


def test_a_new_vbios_is_mailed_for_each_host(ward):
    for machine in ward.fleet[:2]:
        for gpu in machine.gpus:
            gpu.vbios = "113-M3000100-103"
        (line,) = ward.next_mail()
        assert line.startswith(f"{machine.name}: gpu.vbios")


def test_a_new_driver_is_mailed_for_each_host(ward):
    for machine in ward.fleet[:2]:
        machine.upgrade_driver("6.12.12")
        (line,) = ward.next_mail()
        assert line.startswith(f"{machine.name}: gpu.driver_version")


def test_a_downgrade_during_a_wave_is_no_routine(ward):
    patch(*ward.fleet[:7])
    ward.next_mail()
    patch(ward["n1"], kernel=OLD_KERNEL)
    assert ward.next_mail() == [f"n1: host.kernel {PATCHED} -> {OLD_KERNEL}; now an outlier in host.kernel"]
    assert outliers(ward) == ["n1"]


def test_a_wave_excuses_no_third_value_and_no_broken_expectation(ward):
    patch(ward["n8"], kernel="5.4.0-1-generic")
    ward.declare(groups={"fixed": {"hosts": ["n1"], "expect": {"host.kernel": OLD_KERNEL}}})
    ward.next_mail()
    patch(ward["n1"])
    ward.next()
    assert [(row["host"], row["rule"]) for row in ward.audit()["findings"]] == [
        ("n1", "expectation"),
        ("n8", "outlier"),
    ]


def test_a_wave_that_stands_still_for_two_weeks_leaves_outliers(site, ward):
    patch(*ward.fleet[:7])
    ward.next_mail()
    assert [rollout["ends_on"] for rollout in site.json("rollout")["rollouts"]] == [None]
    site.nights += 12
    assert (ward.next_mail(), outliers(ward)) == ([], [])
    outlier, ending = ward.next_mail()
    assert (outlier[:20], ending[:30]) == ("n8: warning: outlier", "n8: left behind by the wave of")


def test_drift_shows_routine_changes(site, ward):
    patch(ward["n1"])
    ward.next_mail()
    patch(ward["n2"])
    assert ward.next_mail() == []
    assert [change["host"] for change in site.json("drift")["changes"]] == ["n2"]


def test_a_setting_is_routine_only_on_the_host_that_switches_it_and_while_it_does(site, ward):
    for mode in ("DPX", "SPX", "DPX"):
        ward["n1"].partition(mode)
        ward.next_mail()
    ward["n2"].partition("DPX")
    assert ["n2: gpu.compute_partition" in line for line in ward.next_mail()] == [True]
    assert outliers(ward) == ["n2"]
    site.nights += 30
    ward.next()
    assert outliers(ward) == ["n1", "n2"]


def test_a_setting_that_jobs_do_not_switch_is_mailed_however_often_it_changes(ward):
    for number in range(4):
        ward["n1"].cmdline += f" option{number}"
        ward["n2"].bios = f"3.{number}"
        assert len(ward.next_mail()) == 2
