"""An archive that release 0.2.0 wrote, with counts that it overwrote and runs that it set aside.

The hosts `amd` and `nvidia` have eight nights, on which the counters of one GPU, one port and one DIMM are
multiples of `COUNTS`. The host `cpu` and its BMC were read on March 9, June 1 and June 2. On June 2 it had a
new BIOS, a drive that hung and a failed power supply. The backup is from then. The clock then fell back to
March 10, and that run, scan:12, set the two runs of June aside.
"""

import gzip

import pytest

import migrations
from tests import PROJECT
from tests.lab import machines
from tests.lab.maintenance import WHOLE
from tests.lab.nights import DAY, events
from tests.site import night

COUNTS = [0, 3, 7, 7, 12, 0, 2, 5]
#: By table and counter, the multiple of `COUNTS` that the host `amd` has.
FACTORS = {
    "gpus": {"ecc_corrected": 1, "ecc_uncorrected": 2, "pcie_replays": 4, "pcie_corrected": 7},
    "ports": {"symbol_errors": 9, "link_downed": 1},
    "edac": {"corrected": 10, "uncorrected": 1},
}


def unpack(name, path):
    path.write_bytes(gzip.decompress((PROJECT / "tests/fixtures" / name).read_bytes()))
    return path


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def use_archive(request, site, monkeypatch):
    """A function that makes a fixture the site's archive, on either engine."""

    def use(name):
        unpack(name, site.db)
        if request.param == "postgresql":
            site.db = request.getfixturevalue("postgres").copy_of(site.db)
            monkeypatch.setenv("INV_DB", site.db)
        return site

    return use


@pytest.fixture
def old_site(use_archive):
    return use_archive("0013.db.gz")


def test_the_first_release_had_each_count_in_a_row_of_its_own(use_archive):
    site = use_archive("releases/0.1.0/inventory.db.gz")
    site.sql("UPDATE gpus SET ecc_corrected = id")
    before = site.sql(
        "SELECT name, pci_address, ecc_corrected, valid_from, valid_to FROM gpus"
        " JOIN host_names n ON n.id = host_id"
    )
    assert any(valid_to for *_, valid_to in before)
    with migrations.writing(str(site.db)):
        pass
    after = site.sql("SELECT host, component, value, valid_from, valid_to FROM count_history WHERE value > 0")
    assert set(after) == set(before)


def test_every_past_count_is_there_before_and_after_the_replay(old_site):
    def stored_counts():
        return sorted(old_site.sql("SELECT * FROM count_history"), key=repr)

    view_before = old_site.sql("SELECT * FROM current_gpus ORDER BY 1, 2")
    with migrations.writing(str(old_site.db)):  # A scan migrates, and replays only the hosts that it reads.
        pass
    view_after = old_site.sql("SELECT * FROM current_gpus ORDER BY 1, 2")
    # Later fields come after the old ones, and before `valid_from`.
    width = len(view_before[0]) - 1
    assert [(*row[:width], row[-1]) for row in view_after] == view_before
    for table, factors in FACTORS.items():
        for number, count in enumerate(COUNTS, 1):
            rows = old_site.json("export", table, "amd", "--all", "--at", night(number))
            largest = {name: max(row[name] or 0 for row in rows) for name in factors}
            assert largest == {name: factor * count for name, factor in factors.items()}
    migrated = stored_counts()
    assert "history of 3 hosts" in old_site.run("db", "upgrade").err
    assert stored_counts() == migrated


@pytest.mark.slow
def test_runs_that_were_set_aside_are_told_and_brought_back(old_site):
    def incidents():
        return sorted(events(old_site, "cpu", "--since", "2025-01-01", keys=["kind", "at"]))

    old_site.run("db", "upgrade")
    status = old_site.run("status", "cpu")
    assert (status.status, "`inv db bring-back scan:11`" in status.out) == (1, True)
    assert len(old_site.json("db", "check")["problems"]) == 2
    old_site.run("db", "bring-back", "scan:10", "scan:9").assert_refused("scan:9 is not set aside")

    old_site.run("db", "forget", "scan:12", "--yes")
    assert old_site.run("db", "bring-back", "scan:10", "scan:11").status == 0
    assert (old_site.json("status")["doubtful_runs"], old_site.json("db", "check")) == ([], WHOLE)
    (change,) = old_site.json("drift", "cpu", "--since", "2025-01-01")["changes"]
    assert (change["new"], change["first_seen"]) == ("9.9", "2025-06-02T02:00:00Z")
    assert incidents() == [("bmc", "2025-06-01T12:00:00Z")]

    old_site.run("db", "merge", unpack("0013-backup.db.gz", old_site.folder / "backup.db"))
    assert [kind for kind, _ in incidents()] == ["bmc", "disk"]


def test_an_older_line_stays_if_its_boot_was_probed_after_it(use_archive):
    site = use_archive("0013-backup.db.gz")
    site.run("db", "upgrade")
    before = events(site, "cpu", "--since", "2025-01-01", keys=["kind", "at", "count"])
    machine = machines.cpu_only("cpu")
    machine.uptime = 88 * DAY
    site.run("ingest", site.root(machine), "--at", "2025-06-03T02:00:00Z")
    site.run("db", "forget", "scan:11", "--yes")
    after = events(site, "cpu", "--since", "2025-01-01", keys=["kind", "at", "count"])
    assert after == [event for event in before if event[0] == "disk"] != []
    assert site.json("db", "check") == WHOLE


def test_a_run_that_is_still_in_the_future_is_not_brought_back(site, program):
    unpack("0013.db.gz", site.db)
    in_march = [program("faketime"), "-f", "@2025-03-11 02:00:00"]
    site.spawn("db", "bring-back", "scan:10", prefix=in_march).assert_refused("nothing was brought back")
    assert len(site.json("status")["doubtful_runs"]) == 2


def test_an_older_boot_is_as_it_was_once_a_misdated_capture_of_it_is_forgotten(old_site):
    def boots():
        return sorted(old_site.sql("SELECT host_id, boot_id, started_at, probed_at FROM boots"))

    old_site.run("db", "upgrade")
    before, machine = boots(), machines.cpu_only("cpu")
    machine.uptime = DAY
    old_site.run("ingest", old_site.root(machine), "--at", "2025-02-01")
    assert len(boots()) == len(before) and boots() != before
    old_site.run("db", "forget", "scan:13", "--yes")
    assert boots() == before
