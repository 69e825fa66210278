"""Error counters are stored beside the capture, so that one which ticks costs no new capture."""

import json
from collections import Counter

import pytest

from collector import capture, counters
from collector.probe.nvidia import NVML
from collector.schema import SUBJECTS
from tests.lab import archives, machines, roots
from tests.lab.maintenance import small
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


def test_a_count_that_changes_costs_no_row_and_keeps_its_past(site, ticking):
    # The two more rows are for `pcie_noisiest_link`, which names a link while it has errors.
    assert site.sql("SELECT count(*) FROM gpus") == [(4,)]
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


def test_plain_sql_has_the_count_of_each_night(site, ticking):
    for number, count in enumerate(COUNTS, 1):
        noon = night(number)[:10] + " 12:00"
        rows = site.sql(
            "SELECT value FROM count_history WHERE host = 'node' AND counter = 'ecc_corrected'"
            f" AND valid_from <= '{noon}' AND (valid_to IS NULL OR valid_to > '{noon}')"
        )
        assert rows == ([(count,)] if number > 1 else [])
    assert "ecc_corrected" not in archives.columns(site.db, "gpus")


def test_the_views_have_the_counts_that_the_exports_have(site, ticking):
    ticking.gpus[0].ecc_corrected = 7
    ticking.nics[0].counters, ticking.memory_errors = {"symbol_error": 8}, {"DIMM_A1": (9, 0)}
    site.observe(ticking)
    largest = {}
    for subject in filter(lambda subject: subject.counters(), SUBJECTS):
        names = [*subject.keys, *subject.counters()]
        in_view = site.sql(f"SELECT {', '.join(names)} FROM current_{subject.table}")
        exported = [tuple(row[name] for name in names) for row in site.json("export", subject.table, "--all")]
        assert Counter(in_view) == Counter(exported)
        largest[subject.table] = max((n or 0 for row in in_view for n in row[len(subject.keys) :]), default=0)
    assert (largest["gpus"], largest["ports"], largest["edac"]) == (7, 8, 9)


def test_a_count_does_not_pass_to_the_next_part_in_its_slot(site):
    machine = small("node")
    machine.gpus[1].ecc_corrected = 5
    site.observe(machine)
    spare = machine.gpus.pop()
    site.observe(machine)
    spare.serial, spare.unique_id, spare.ecc_corrected = "692241700000", 77, 0
    machine.gpus.append(spare)
    site.observe(machine)
    assert site.sql("SELECT ecc_corrected FROM current_gpus") == [(0,), (0,)]
    assert site.sql("SELECT value FROM counts ORDER BY valid_from") == [(5,), (None,)]


def test_of_two_counts_of_one_instant_the_later_holds(site):
    machine = machines.cpu_only("node")
    for count in (4, 6):
        machine.memory_errors, site.nights = {"DIMM_A1": (count, 0)}, 0
        site.observe(machine)
    assert site.sql("SELECT max(corrected) FROM current_edac") == [(6,)]
    assert site.run("db", "check").status == 0


@pytest.mark.sqlite_only
@pytest.mark.parametrize(
    ("section", "path"),
    [
        ("net.errors", "/sys/class/net/eth0/carrier_changes"),
        ("net.errors", "/sys/class/net/eth0/carrier_down_count"),
        ("nvme.errors", "NVME_IOCTL_ADMIN_CMD/nvme0/media_errors"),
        ("edac.errors", "/sys/devices/system/edac/mc/mc0/ce_noinfo_count"),
        ("nvml", f"{NVML}/0000:18:00.0/nvmlDeviceGetFieldValues/29"),
    ],
)
def test_the_declarations_say_which_files_are_counters(section, path):
    def with_count(count):
        return {section: capture.Evidence("ok", files={path: f"{count}\n"})}

    stored, counts = counters.split(capture.Capture.of_sections(with_count(41)))
    assert stored.evidence() == with_count(0)
    assert counters.joined(stored.evidence(), counts) == with_count(41)
