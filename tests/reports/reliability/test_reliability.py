"""`inv reliability`: what counts as a failure, for how long parts were watched, and who is called worse."""

import pytest

from tests.lab import machines
from tests.lab.nights import xid
from tests.lab.ward import Ward
from tests.site import night


@pytest.fixture
def ward(site):
    return Ward(site, 3)


def report(site, *arguments):
    return site.json("reliability", "--since", "2025-01-01", *arguments)


def rows(site, part_type, *arguments, keys=("part_days", "failures", "replaced", "median_repair_days")):
    parts = report(site, *arguments)["parts"]
    return {row["group"]: tuple(row[key] for key in keys) for row in parts if row["type"] == part_type}


def pass_nights(ward, count, **options):
    for _ in range(count):
        ward.next(**options)


@pytest.mark.both_engines
def test_a_gpu_that_is_lost_and_later_replaced(site, ward):
    pass_nights(ward, 2)
    gpu = ward["n1"].gpus.pop()
    pass_nights(ward, 3)
    ward["n1"].gpus.append(gpu)
    ward["n1"].replace_gpu(1)
    pass_nights(ward, 4)
    # Five GPUs were there on all ten nights. The lost one was seen for two days, and its successor for three.
    assert rows(site, "gpu") == {None: (5 * 9 + 2 + 3, 1, 1, 3)}
    assert rows(site, "gpu", keys=["annual_rate", "low", "high"])[None] == pytest.approx(
        [limit * 365.25 / 50 for limit in (1, 0.0253, 5.572)], rel=1e-3
    )
    assert rows(site, "gpu", "--until", night(5)) == {None: (5 * 4 + 2, 1, 0, None)}
    assert rows(site, "gpu", "--since", night(5)) == {None: (5 * 5 + 3, 0, 1, None)}
    assert rows(site, "gpu", "n2") == {None: (2 * 9, 0, 0, None)}


def test_a_part_that_comes_back_was_not_replaced_and_fails_again(site, ward):
    for _ in range(2):
        gpu = ward["n1"].gpus.pop()
        ward.next()
        ward["n1"].gpus.append(gpu)
        ward.next()
    assert rows(site, "gpu") == {None: (6 * 4, 2, 0, 1)}
    (part,) = report(site)["repeat_parts"]
    assert (part["serial"], part["failures"]) == (gpu.serial, 2)
    assert [(row["host"], row["failures"]) for row in report(site)["repeat_hosts"]] == [("n1", 2)]


def test_an_xid_and_the_finding_that_follows_are_one_failure(site):
    ward = Ward(site, 1, machines.h100)
    ward.log(node := ward["n1"], xid(node.gpus[0], 48), xid(node.gpus[0], 79))
    del node.gpus[0]
    pass_nights(ward, 2)
    assert rows(site, "gpu", keys=["failures"]) == {None: (1,)}


def test_an_incident_that_a_reboot_ended_before_any_scan_is_a_failure_without_a_repair_time(site):
    ward = Ward(site, 1, machines.h100)
    ward.reboot(node := ward["n1"])
    ward.next()
    lines = [f"2025-03-01T12:00:00Z n1 kernel: {xid(node.gpus[0], code)}\n" for code in (13, 79)]
    (site.folder / "syslog").write_text("".join(lines))
    assert site.run("ingest", "syslog", "--at", night(2)).status == 0
    assert rows(site, "gpu", keys=["failures", "median_repair_days"]) == {None: (1, None)}


def test_a_warning_and_an_intended_removal_are_no_failures_and_a_wrong_library_is_the_hosts(
    site, nvml_header
):
    ward = Ward(site, 3, machines.h100, with_nvml=True)
    ward["n1"].gpus[0].slot_width = 8
    ward["n2"].gpus.pop()
    ward["n3"].driver_on_disk = "570.86.15"
    ward.next()
    ward.ack("n2", "--intended")
    assert {row["type"]: row["failures"] for row in report(site)["parts"] if row["failures"]} == {"host": 1}


@pytest.mark.both_engines
def test_by_a_parts_own_field_splits_its_time_at_the_change(site, ward):
    pass_nights(ward, 2)
    gpu = ward["n1"].gpus[0]
    old, gpu.vbios = gpu.vbios, "113-M3000100-103"
    pass_nights(ward, 2)
    gpu.ecc_uncorrected = 2
    ward.next()
    assert rows(site, "gpu", "--by", "gpu.vbios") == {
        old: (5 * 5 + 3, 0, 0, None),
        gpu.vbios: (2, 1, 0, None),
    }
    assert rows(site, "nic", "--by", "gpu.vbios") == {}


@pytest.mark.parametrize(("failures", "is_worse"), [(2, False), (8, True)])
def test_a_group_is_worse_only_if_the_intervals_are_apart(site, ward, failures, is_worse):
    racks = {"a": ["n1"], "b": ["n2", "n3"]}
    ward.declare(groups={rack: {"hosts": hosts, "labels": {"rack": rack}} for rack, hosts in racks.items()})
    for ward["n1"].gpus[0].ecc_uncorrected in [2, 0] * failures:
        ward.next()
    assert rows(site, "gpu", "--by", "rack", keys=["failures", "worse"]) == {
        "a": (failures, is_worse),
        "b": (0, False),
    }
    assert ("worse" in site.run("reliability", "--by", "rack").out) == is_worse


@pytest.mark.both_engines
def test_availability_and_a_prune_that_changes_no_figure(site, ward):
    pass_nights(ward, 4)
    pass_nights(ward, 2, down=["n1"])
    pass_nights(ward, 3)
    before = report(site, "--since", night(3))
    (row,) = before["availability"]
    assert (row["nights"], row["answered"], row["outages"], row["median_outage_days"]) == (24, 22, 1, 2)
    assert site.run("db", "prune", "--before", "now").out.startswith("pruned 2")
    assert report(site, "--since", night(3)) == before


def test_a_night_on_which_a_second_try_worked_counts_as_answered(site, ward):
    ward.next(down=["n1"])
    site.nights -= 1
    ward.next()
    assert [(row["nights"], row["answered"]) for row in report(site)["availability"]] == [(6, 6)]


def test_it_says_from_when_there_is_data_and_what_it_misses(site, ward):
    ward.next()
    result = site.run("reliability", "--since", "2020-01-01")
    assert result.status == 0
    assert all(words in result.err for words in ("from 2025-03-01", "misses"))
    assert "no host was read" in site.run("reliability", "--since", "2026-01-01").err


def test_it_says_that_an_upgraded_archive_has_no_older_findings(site, ward):
    ward.next()
    for table in ("judgements", "bookmarks"):
        site.sql(f"DELETE FROM {table}")
    site.run("db", "upgrade")
    assert "recorded only since 2025-03-02" in site.run("reliability").err


@pytest.mark.parametrize(
    ("field", "words"), [("gpu.vbois", "gpu.vbios"), ("gpu.*", "one field"), ("port.rate", "several")]
)
def test_a_field_that_makes_no_groups_is_refused(site, ward, field, words):
    site.run("reliability", "--by", field).assert_refused(words)
