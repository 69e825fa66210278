"""Error counters are stored beside the capture, so that one which ticks costs no new capture."""

import json

import pytest

from collector import capture, counters
from tests.lab import machines, roots
from tests.site import night, nodeset

pytestmark = pytest.mark.both_engines
COUNTS = [0, 3, 3, 3, 10, 0]


@pytest.fixture
def ticking(site):
    machine = machines.mi300x("node")
    del machine.gpus[2:]
    for count in COUNTS:
        machine.gpus[1].ecc_corrected, machine.gpus[1].aer = count, (count, 0, 0)
        machine.nics[0].counters, machine.memory_errors = {"symbol_error": count}, {"DIMM_A1": (count, 0)}
        assert site.observe(machine) == []
    return machine


def history(site, field, *more):
    return [
        (each["old"], each["new"])
        for each in site.json("history", "node", "--field", field, *more)["changes"]
    ]


def test_a_counter_has_history_and_costs_no_capture(site, ticking):
    assert site.sql("SELECT count(*) FROM captures") == [(1,)]
    for field in ("gpu.ecc_corrected", "gpu.pcie_corrected", "port.symbol_errors", "edac.corrected"):
        assert history(site, field) == [(0, 3), (3, 10), (10, 0)]
    assert history(site, "gpu.*") == []
    assert "ce: 10" in site.run("explain", f"node@{night(5)}", "gpu.ecc_corrected").out


def test_a_count_that_rises_further_costs_no_row_and_keeps_its_past(site, ticking):
    assert site.sql("SELECT count(*) FROM gpus") == [
        (4,)
    ]  # At first two, then one for 3 and 10, and one for 0.
    for number, count in enumerate(COUNTS, 1):
        assert site.json("export", "gpus", "--all", "--at", night(number))[1]["ecc_corrected"] == count
        assert bool(nodeset(site, "edac.corrected>5", more=["--at", night(number)]).strip()) == (count > 5)
    (host,) = site.json("hosts", "--where", "gpu.ecc_corrected>5", "--since", night(1))
    assert [(each["from"], each["to"]) for each in host["intervals"]] == [(night(5), night(6))]


def test_an_exported_capture_has_its_counts(site, ticking):
    ticking.gpus[1].ecc_corrected = 10
    site.observe(ticking)
    exported = capture.from_document(json.loads(site.run("export", "capture", "node").out))
    assert exported.digests == capture.from_document(roots.capture(ticking)).digests


def test_maintenance_keeps_the_counts(site, ticking):
    other = site.new_archive("other.db")
    assert site.run("db", "merge", site.db, "--db", other).status == 0
    for command in (["prune", "--before", night(9)], ["upgrade", "--replay"], ["check"]):
        assert site.run("db", *command, "--db", other).status == 0
    assert history(site, "gpu.ecc_corrected", "--db", other) == [(0, 3), (3, 10), (10, 0)]


def test_a_scan_sees_a_count_return_to_what_the_archive_holds(site):
    machine = machines.cpu_only("node")
    for count in (0, 4, 4, 0):
        machine.memory_errors = {"DIMM_A1": (count, 0)}
        assert site.scan(machine) == []
    assert history(site, "edac.corrected") == [(0, 4), (4, 0)]


@pytest.mark.sqlite_only
@pytest.mark.parametrize("build", [machines.mi300x, machines.h100])
def test_every_counter_is_split_off(site, nvml_header, build):
    machine = build("node")
    quiet = capture.from_document(roots.capture(machine, site.folder))
    gpu = machine.gpus[0]
    gpu.ecc_corrected, gpu.ecc_uncorrected, gpu.ecc_deferred, gpu.pcie_replays = 1, 2, 3, 4
    gpu.ras["gfx"], gpu.aer, machine.nics[0].counters = (5, 6), (7, 8, 9), {"link_downed": 10}
    stored, counts = counters.split(capture.from_document(roots.capture(machine, site.folder)))
    assert counts and stored.digests == quiet.digests
