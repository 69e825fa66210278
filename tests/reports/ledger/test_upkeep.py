"""The ledger through upkeep, and when its stored answer is used."""

import pytest

from reports.ledger import updating
from tests.lab.ward import Ward

pytestmark = pytest.mark.both_engines


@pytest.fixture
def ward(site):
    """n1's port has been down since the second of three nights, and that is acknowledged."""
    ward = Ward(site)
    ward["n1"].nics[1].up = False
    ward.next_mail()
    ward.ack("n1")
    ward.next_mail()
    return ward


@pytest.fixture
def full_audits(monkeypatch):
    """A list that gains an item each time that the whole fleet is judged."""
    calls, audit = [], updating.audit
    monkeypatch.setattr(updating, "audit", lambda state: calls.append(state) or audit(state))
    return calls


@pytest.mark.parametrize("command", ["db upgrade --replay", "db prune --before now"])
def test_upkeep_that_changes_no_fact_changes_no_finding(site, ward, command):
    before = ward.audit()
    assert site.run(*command.split()).status == 0
    assert (ward.audit(), ward.mail()) == (before, "")


def test_a_renamed_host_keeps_its_findings(site, ward):
    (before,) = ward.audit()["acknowledged"]
    site.run("hosts", "--rename", "n1", "x1")
    (after,) = ward.audit()["acknowledged"]
    assert (after["host"], after["id"], ward.mail()) == ("x1", before["id"], "")


def test_retiring_closes_a_hosts_findings_and_pruning_it_drops_them(site, ward):
    site.run("hosts", "--retire", "n1")
    assert (ward.lifetimes(), ward.mail()) == ([("port-down", 2, 3, "retirement")], "")
    site.run("db", "prune", "--retired", "--before", "now")
    assert (ward.lifetimes(), site.sql("SELECT * FROM acknowledgements")) == ([], [])


def test_a_forgotten_run_has_opened_and_cleared_nothing(site, ward):
    before = ward.audit()
    ward["n1"].nics[1].up, ward["n2"].nics[1].up = True, False
    ward.next()
    site.run("db", "forget", "scan:4", "--yes")
    assert (ward.audit(), ward.lifetimes(), ward.mail()) == (before, [("port-down", 2, None, None)], "")


def test_a_fault_that_only_a_forgotten_run_showed_gone_is_one_finding(site, ward):
    before = ward.audit()["acknowledged"]
    for ward["n1"].nics[1].up in (True, False):
        ward.next()
    site.run("db", "forget", "scan:4", "--yes")
    assert [row["id"] for row in ward.audit()["acknowledged"]] == [row["id"] for row in before]
    assert ward.lifetimes() == [("port-down", 2, None, None)]


def test_a_move_to_another_archive_takes_the_ledger_and_the_mail_along(site, ward):
    ward["n2"].gpus[0].slot_width = 8
    ward.next_mail()
    before, old = ward.audit(), site.db
    site.db = site.folder / "moved.db"
    assert site.run("db", "merge", old, "--db", site.db).status == 0
    assert (ward.audit("--db", site.db), ward.mail()) == (before, "")


def test_merging_a_backup_brings_back_no_acknowledgement_and_no_finding(site, ward):
    assert site.run("db", "merge", site.db, "--db", "backup.db").status == 0
    site.run("ack", "--remove", site.json("ack")[0]["id"])
    site.run("db", "merge", "backup.db")
    assert (site.json("ack"), len(ward.audit()["findings"])) == ([], 1)
    ward["n1"].nics[1].up = True
    ward.next()
    site.run("db", "merge", "backup.db")
    assert ward.lifetimes() == [("port-down", 2, 4, "repair")]


def test_the_days_commands_judge_nothing(site, ward, full_audits):
    for command in ("audit", "audit n1", "audit --new", "status", "export findings", "rollout"):
        assert site.run(*command.split()).status == 0
    assert full_audits == []


def test_an_edit_of_the_inventory_counts_at_once(ward):
    ward.declare(groups={"all": {"hosts": ["n2"], "expect": {"host.bios_version": "9.9"}}})
    (before,) = ward.audit("-i", "inventory.yaml")["findings"]
    assert (before["rule"], before["id"] is None) == ("expectation", False)


def test_a_new_feed_counts_at_once(site, ward):
    feed = site.folder / "own.yaml"
    feed.write_text("advisories: [{id: SITE-1, when: {host.bios_version: '0.1'}}]")
    ward.declare(advisories=["own.yaml"])
    ward.next()
    feed.write_text("advisories: [{id: SITE-1, when: {host.bios_version: '>0.1'}}]")
    assert [row["rule"] for row in ward.audit("n2")["findings"]] == ["advisory"]


def test_a_date_that_passes_counts_at_once(site, ward, run_shifted):
    plan = {"name": "new", "set": {"host.bios_version": "9.9"}, "due": "2090-01-01"}
    ward.declare(rollouts=[plan])
    ward.next()
    assert site.run("audit", "n2").status == 0
    assert "overdue" in run_shifted("@2090-01-03 00:00:00", "audit", "n2").out


def test_a_run_with_only_new_errors_judges_only_its_host(site, ward, full_audits):
    site.nights -= 1  # No day passes, as for an ingest by day.
    ward["n2"].gpus[0].ecc_uncorrected = 2
    site.observe(ward["n2"])
    assert ([row["rule"] for row in ward.audit()["findings"]], full_audits) == (["uncorrected-errors"], [])


def test_a_large_fleet_is_judged_after_a_small_run_only_by_those_who_ask(
    site, ward, full_audits, monkeypatch
):
    monkeypatch.setattr(updating, "LARGE_FLEET", 3)
    ward["n2"].bios = "9.9"
    site.observe(ward["n2"])
    assert full_audits == []
    (outlier,) = ward.audit()["findings"]
    assert ward.next_news()["findings"] == [outlier]
