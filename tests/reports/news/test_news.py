"""`scan --quiet` prints only news, and each piece of it once."""

import shlex
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

import migrations
from collector.errors import HostError, Reason
from db.archive import editing, reading
from db.write.writer import ScanWriter
from reports.news import mail
from tests.lab import machines
from tests.lab.nights import Nights
from tests.site import INV, night

pytestmark = pytest.mark.both_engines


@pytest.fixture
def fleet(site):
    pair = machines.mi300x("n1"), machines.cpu_only("n2")
    site.inventory(*pair)
    assert site.run("scan", "--quiet") == (0, "", "")
    return pair


def test_a_quiet_night_prints_nothing(site, fleet):
    fleet[0].reboot()
    site.root(fleet[0])
    assert site.spawn("scan", "--quiet") == (0, "", "")


@pytest.mark.parametrize("scan_by_hand", [False, True])
def test_a_change_is_told_once(site, fleet, scan_by_hand):
    fleet[1].kernel = "6.8.0"
    site.root(fleet[1])
    if scan_by_hand:
        assert "6.8.0" in site.run("scan").out
    line = f"n2: host.kernel 5.15.0-119-generic -> 6.8.0. See `inv drift n2 --since {datetime.now(UTC):%F}`\n"
    assert site.run("scan", "--quiet") == (0, line, "")
    assert site.run("scan", "--quiet") == (0, "", "")


def test_a_host_is_news_when_it_fails_and_when_it_is_back(site, fleet):
    shutil.rmtree(site.folder / "roots/n2")
    site.run("scan")
    result = site.run("scan", "--quiet")
    assert result.status == 3
    assert result.out.startswith("n2: the probe gave no answer")
    assert site.run("scan", "--quiet") == (3, "", "")
    site.root(fleet[1])
    assert site.run("scan", "--quiet") == (0, "n2: back again. See `inv hosts n2`\n", "")
    assert site.run("scan", "--quiet") == (0, "", "")


def test_news_that_could_not_be_printed_is_still_news(site, fleet):
    fleet[1].kernel = "6.8.0"
    site.root(fleet[1])
    with open("/dev/full", "w") as full:
        assert subprocess.run([*INV, "scan", "--quiet"], stdout=full, stderr=subprocess.PIPE).returncode == 2
    assert "6.8.0" in site.run("scan", "--quiet").out


def test_a_late_capture_does_not_repeat_a_change(site, fleet):
    between = datetime.now(UTC).isoformat()
    fleet[1].kernel = "6.8.0"
    root = site.root(fleet[1])
    assert "6.8.0" in site.run("scan", "--quiet").out
    assert site.run("ingest", root, "--at", between).status == 0
    assert site.run("scan", "--quiet") == (0, "", "")


def test_a_waived_field_is_no_news_but_drift_marks_it(site, fleet):
    fleet[0].partition("DPX")
    fleet[0].kernel = "6.8.0"
    waiver = {"hosts": "@amd", "field": "gpu.*_partition", "reason": "the prolog"}
    site.inventory(*fleet, groups={"amd": {"hosts": ["n1"]}}, waive=[waiver])
    assert [change["field"] for change in site.json("scan", "--quiet")["changes"]] == ["host.kernel"]
    (site.folder / "inventory.yaml").unlink()
    assert {(change["field"], change["waived"]) for change in site.json("drift", "@amd")["changes"]} == {
        ("gpu.compute_partition", True),
        ("host.kernel", False),
    }
    assert "waived: the prolog" in site.run("drift").out


def test_a_waived_host_fails_in_silence_until_its_waiver_goes(site, fleet):
    def scan(**waiver):
        site.inventory(*fleet, waive=[{"hosts": "n2", "reason": "repair", **waiver}])
        shutil.rmtree(site.folder / "roots/n2")
        return site.run("scan", "--quiet").out

    assert scan() == ""
    assert scan(until="2999-01-01") == ""
    assert scan(until="2020-01-01").startswith("n2: ")
    assert scan(until="2020-01-01") == ""


def test_a_waiver_that_ends_during_a_scan_of_other_hosts(site, fleet):
    site.inventory(*fleet, waive=[{"hosts": "n2", "reason": "repair"}])
    shutil.rmtree(site.folder / "roots/n2")
    assert site.run("scan", "--quiet").out == ""
    site.inventory(*fleet)
    assert site.run("scan", "--quiet", "n1").out.startswith("n2: ")


def test_a_waiver_for_an_unknown_host_is_pointed_out_but_costs_no_scan(site, fleet):
    site.inventory(*fleet, waive=[{"hosts": "n22", "reason": "repair"}])
    result = site.run("scan")
    assert result.status == 0
    assert 'unknown host "n22" (did you mean "n2"?) in this waiver' in result.err
    assert site.run("scan", "--quiet") == (0, "", "")


def test_a_slower_shard_does_not_make_told_news_new_again(site, fleet):
    with reading(str(site.db)) as connection:
        _, earlier = mail.gather(connection)
    fleet[1].kernel = "6.8.0"
    site.root(fleet[1])
    assert "6.8.0" in site.run("scan", "--quiet").out
    with editing(str(site.db)) as connection:
        mail.remember(connection, earlier)
    assert site.run("scan", "--quiet") == (0, "", "")


@pytest.mark.slow
@pytest.mark.parametrize("command", ["scan --quiet", "audit --new"])
@pytest.mark.parametrize("redirection", [">&-", ">/dev/full 2>&1", ">&- 2>&-"])
def test_news_outlasts_output_that_goes_nowhere(site, command, redirection):
    node = machines.mi300x("node")
    del node.gpus[6:]
    site.inventory(node)
    site.run("scan")
    assert subprocess.run(f"{shlex.join(INV)} {command} {redirection}", shell=True).returncode == 2
    assert "missing-device" in site.run(*command.split()).out


def test_a_node_that_is_busy_with_jobs_is_neither_down_nor_back(site):
    nights = Nights(site, machines.cpu_only("node"))
    nights.mail()
    with migrations.writing(str(site.db)) as archive:
        at = datetime.fromisoformat(night(1)) + timedelta(hours=9)
        ScanWriter(archive, "scan", None, at).store("node", at, HostError(Reason.SLURM_BUSY, "busy"))
    assert (nights.mail(), site.run("status").status) == ("", 0)
    nights.next()
    assert nights.mail() == ""
