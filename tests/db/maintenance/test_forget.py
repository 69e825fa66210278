import gzip
import io
from itertools import permutations

import pytest

from db.maintenance import log_handover
from tests import PROJECT
from tests.lab import bmc, machines
from tests.lab.archives import contents
from tests.lab.maintenance import WHOLE
from tests.lab.nights import DAY, Nights, events, xid
from tests.site import night

HUNG = "nvme nvme0: controller is down; will reset: CSTS=0xffffffff, PCI_STATUS=0xffff"


@pytest.mark.both_engines
def test_a_run_goes_with_its_changes_incidents_boots_and_hosts(site):
    node = machines.h100("node")
    del node.gpus[2:]
    nights = Nights(site, node)
    before = contents(site.db)["node"]
    nights.log(node, xid(node.gpus[0], 79))
    node.bios = "9.9"
    nights.fleet.append(machines.cpu_only("stranger"))
    nights.next()
    nights.mail()
    assert site.run("db", "forget", "scan:2", "--yes").out.endswith("with 2 observations\n")
    del before.history["readings"]
    assert (contents(site.db), events(site), site.run("db", "check").status) == ({"node": before}, [], 0)
    nights.next()
    assert ("Xid 79" in (mail := nights.mail()), "9.9" in mail) == (True, True)
    assert [each["scan"] for each in site.json("scans")] == [1, 3]


def test_it_asks_first(site, four_nights, monkeypatch):
    for answer, runs in (("", 4), ("n\n", 4), ("Y\n", 3)):
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        result = site.run("db", "forget", "scan:2")
        assert ("with 3 observations, permanently?" in result.err, len(site.json("scans"))) == (True, runs)
        assert result.status == (2 if runs == 4 else 0)
    site.run("db", "forget", "scan:2", "--yes").assert_refused("there is no scan:2")
    site.run("db", "forget", "yesterday").assert_refused("as scan:12")


@pytest.mark.slow
def test_in_an_archive_of_the_first_release(site):
    site.db.write_bytes(
        gzip.decompress((PROJECT / "tests/fixtures/releases/0.1.0/inventory.db.gz").read_bytes())
    )
    assert site.run("db", "forget", "scan:2", "--yes").status == site.run("db", "upgrade").status == 0
    assert (
        site.sql("SELECT count(*) FROM observations WHERE scan_id = 2"),
        site.run("db", "check").status,
    ) == ([(0,)], 0)


@pytest.mark.both_engines
def test_what_a_kept_run_also_saw_stays_and_is_dated_by_that_run(site):
    node = machines.cpu_only("node")
    node.uptime, node.kmsg = 2 * DAY, [(DAY, HUNG)]
    root = site.root(node)
    site.run("ingest", root, "--at", night(20))  # The date is mistyped.
    site.run("ingest", root, "--at", night(2))
    assert events(site, "--since", "2025-01-01", keys=["at"]) == [(night(19),)]
    site.run("db", "forget", "scan:1", "--yes")
    assert events(site, "--since", "2025-01-01", keys=["at", "count"]) == [(night(1), 1)]
    assert site.sql("SELECT substr(CAST(probed_at AS TEXT), 1, 10) FROM boots") == [(night(2)[:10],)]
    assert site.json("db", "check") == WHOLE


def test_an_incident_that_stays_is_not_mailed_again(site):
    node = machines.cpu_only("node")
    nights = Nights(site, node)
    nights.mail()
    nights.log(node, HUNG)
    nights.next()
    nights.next()
    assert "the drive hung" in nights.mail()
    site.run("db", "forget", "scan:2", "--yes")
    assert (len(events(site)), nights.mail()) == (1, "")


@pytest.mark.both_engines
def test_a_bmcs_entries_do_not_depend_on_the_order_or_on_a_forgotten_run(site):
    tree = bmc.server_tree("S1")
    empty = tree.write(site.folder / "empty")
    tree.log(night(1).replace("T02", "T12"), "Power supply 2 failed")
    failed = tree.write(site.folder / "failed")
    for number, mockup in [(2, failed), (3, failed), (1, empty)]:
        site.run("ingest", mockup, "--host", "node", "--at", night(number))
    assert events(site, keys=["severity"]) == [("critical",)]
    site.run("db", "forget", "scan:1", "--yes")
    assert events(site, keys=["severity"]) == [("critical",)]
    site.run("db", "forget", "scan:3", "--yes")  # The entry is now from before the log was first read.
    assert events(site, keys=["severity"]) == [("info",)]


@pytest.mark.both_engines
def test_a_host_that_the_run_brought_back_is_retired_again(site):
    root = site.root(machines.cpu_only("node"))
    site.ingest(root)
    site.run("hosts", "--retire", "node")
    retired = site.sql("SELECT retired_at FROM host_names")
    for _ in range(2):
        site.run("ingest", root)
    site.run("db", "forget", "scan:2", "--yes")
    assert [row["host"] for row in site.json("hosts")] == ["node"]
    site.run("db", "forget", "scan:3", "--yes")
    assert (site.json("hosts"), site.sql("SELECT retired_at FROM host_names")) == ([], retired)


@pytest.mark.parametrize("order", [("inventory.db", "before.db"), ("before.db", "inventory.db")])
def test_a_run_stays_forgotten_in_a_merge(site, order):
    node = machines.cpu_only("node")
    site.night_of([node])
    node.bios = "9.9"
    site.night_of([node, machines.cpu_only("stranger")])
    site.run("db", "backup", "before.db")
    site.run("db", "forget", "scan:2", "--yes")
    expected = contents(site.db)["node"].record
    into, other = order
    said = site.run("db", "merge", other, "--db", into).err
    assert ("scan:2 was removed from that archive" in said) == (into == "before.db")
    assert {name: held.record for name, held in contents(site.folder / into).items()} == {"node": expected}
    assert [run["scan"] for run in site.json("scans", "--db", into)] == [1]


def test_a_file_that_a_kept_run_brought_again_stays(site):
    root = site.root(machines.cpu_only("node"))
    for _ in range(2):
        site.run("ingest", root, "--at", night(1))
    assert "same files were also ingested by scan:2" in site.run("db", "forget", "scan:1", "--yes").err
    assert [(run["scan"], run["stored"]) for run in site.json("scans")] == [(2, 1)]
    site.run("db", "forget", "scan:2", "--yes")
    assert contents(site.db) == {}


@pytest.mark.slow
@pytest.mark.both_engines
@pytest.mark.parametrize("order", list(permutations([1, 2, 3])))
def test_a_file_stays_until_each_run_that_brought_it_is_forgotten(site, order):
    node = machines.cpu_only("node")
    node.uptime, node.kmsg = 2 * DAY, [(DAY, HUNG)]
    root = site.root(node)
    for _ in order:
        site.run("ingest", root, "--at", night(1))
    for number in order[:2]:
        site.run("db", "forget", number, "--yes")
    assert [(run["scan"], run["stored"]) for run in site.json("scans")] == [(order[2], 1)]
    assert events(site, "--since", "2024-01-01", keys=["count"]) == [(1,)]
    site.run("db", "forget", order[2], "--yes")
    assert (contents(site.db), site.sql("SELECT * FROM repeats")) == ({}, [])


@pytest.mark.slow
@pytest.mark.both_engines
@pytest.mark.parametrize("kept", [1, 2, 3, 4])
@pytest.mark.parametrize("is_saved_log", [False, True])
def test_a_merge_keeps_each_run_that_brought_a_file(site, kept, is_saved_log):
    file = site.root(machines.cpu_only("node"))
    if is_saved_log:
        file = site.folder / "kern.log"
        file.write_text(f"{night(1)} node kernel: {HUNG}\n")
    for archive in (site.db, "other.db", "other.db", "other.db"):
        site.run("ingest", file, "--host", "node", "--at", night(2), "--db", archive)
    for _ in range(2):
        site.run("db", "merge", "other.db")
    site.run("db", "forget", *{1, 2, 3, 4} - {kept}, "--yes")
    site.run("db", "merge", "other.db")
    assert site.sql("SELECT scan_id FROM observations") == [(kept,)]


def test_a_spool_that_is_read_every_night_costs_one_row(site):
    spool = [site.root(machines.cpu_only(name)) for name in ("a", "b")]
    other_root = site.root(machines.cpu_only("c"))
    for _ in range(5):
        site.run("ingest", *spool, "--at", night(1))
        site.ingest(other_root)
    assert site.sql("SELECT runs FROM repeats") == [("3-9/2",)]


def test_a_missing_log_is_found_and_stops_a_forget_that_needs_it(site):
    node = machines.cpu_only("node")
    Nights(site, node).next()
    site.sql("UPDATE observations SET log_id = 999 WHERE scan_id = 2")
    assert site.json("db", "check")["problems"] == [
        "node: some of its captures or observations cannot be read"
    ]
    site.run("db", "forget", "scan:1", "--yes").assert_refused("damaged", "`inv db check`")
    assert len(site.json("scans")) == 2


@pytest.mark.both_engines
@pytest.mark.parametrize(("reboots", "counts"), [(False, [1, 1]), (True, [1])])
def test_lines_that_the_next_scan_skipped_pass_to_it_within_a_boot(site, reboots, counts):
    node = machines.cpu_only("node")
    node.uptime = 3 * DAY
    site.scan(node)
    node.kmsg.append((DAY, HUNG))
    site.scan(node)
    if reboots:
        node.reboot()
    node.kmsg.append((2 * DAY, HUNG))
    site.scan(node)
    site.run("db", "forget", "scan:2", "--yes")
    assert [event["count"] for event in site.json("events", "--all")["events"]] == counts
    site.scan(node)
    assert [event["count"] for event in site.json("events", "--all")["events"]] == counts
    assert site.json("db", "check") == WHOLE


def test_a_line_that_both_logs_have_is_joined_once():
    first, second, third = "- 100 0 1 first", "- 200 5 2 second", "- 300 0 1 third"
    earlier = {"kmsg/b": f"{first}\n{second}", "journal/a": first, "boot/a": "7"}
    later = {"kmsg/b": f"{second}\n{third}", "boot/a": "8"}
    joined = log_handover.joined_files(earlier, later)
    assert joined == {"kmsg/b": f"{first}\n{second}\n{third}", "journal/a": first, "boot/a": "8"}
