"""Forget runs in an archive that has lines and boots as release 0.2.0 stored them: once, and with no logs."""

import pytest

from db.maintenance.machine_marks import MachineMarks
from tests.lab import machines
from tests.lab.maintenance import WHOLE
from tests.lab.nights import DAY, HOUR, events
from tests.site import night

HUNG = "nvme nvme0: controller is down; will reset: CSTS=0xffffffff, PCI_STATUS=0xffff"


def machine(name="node", is_sick=True):
    node = machines.cpu_only(name)
    node.kmsg = [(HOUR, HUNG)] if is_sick else []
    return node


def store(site, node, number, dated=None):
    """Store a machine as the host `node` on a night. It was booted on night 0."""
    node.uptime = number * DAY
    site.run("ingest", site.root(node), "--host", "node", "--at", night(dated or number))


def drop_logs(site):
    site.sql("UPDATE observations SET log_id = NULL, uptime_ms = NULL")
    columns = "host_id, started_at, boot_id, probed_at, observation_id"
    site.sql(f"INSERT INTO older_boots ({columns}) SELECT {columns} FROM boots")


def forget(site, *numbers):
    assert site.run("db", "forget", *numbers, "--yes").status == 0
    assert site.json("db", "check") == WHOLE


def incident_times(site):
    return [at for (at,) in events(site, "--since", "2024-01-01", keys=["at"])]


def first_probes(site):
    return [f"{at}"[:10] for (at,) in site.sql("SELECT probed_at FROM boots ORDER BY 1")]


LOGGED_AT = night(0).replace("T02", "T03")


@pytest.mark.both_engines
@pytest.mark.parametrize("is_sick", [True, False])
def test_a_boot_and_its_lines_stay_until_its_last_probe_is_forgotten(site, is_sick):
    node = machine(is_sick=is_sick)
    for number in (1, 2, 3):
        node.bios = f"2.{number}"
        store(site, node, number)
    node.reboot()
    node.uptime = HOUR
    site.run("ingest", site.root(node), "--at", night(4))
    drop_logs(site)
    for number in (1, 2):
        forget(site, number)
        assert incident_times(site) == ([LOGGED_AT] if is_sick else [])
        assert first_probes(site) == [night(number + 1)[:10], night(4)[:10]]
    forget(site, 3)
    assert (incident_times(site), first_probes(site)) == ([], [night(4)[:10]])


@pytest.mark.slow
@pytest.mark.both_engines
@pytest.mark.parametrize("wrong_night", [1, 2])
@pytest.mark.parametrize("as_root", [True, False])
def test_another_machines_lines_go_with_its_capture(site, wrong_night, as_root):
    node, stranger = machine(is_sick=False), machine("stranger")
    node.as_root = stranger.as_root = as_root
    for number in (1, 2, 3, 4):
        store(site, stranger if number == wrong_night else node, number)
    drop_logs(site)
    forget(site, wrong_night)
    assert (incident_times(site), len(first_probes(site))) == ([], 1)


def test_lines_pass_over_another_machines_capture(site):
    for number, node in enumerate([machine(), machine("stranger", is_sick=False), machine(), machine()], 1):
        store(site, node, number)
    drop_logs(site)
    site.sql("DELETE FROM readings")
    forget(site, 1, 2)
    assert (incident_times(site), first_probes(site)) == ([LOGGED_AT], [night(3)[:10]])


@pytest.mark.parametrize("dated", [-20, 20])
def test_lines_of_a_misdated_run_are_dated_by_a_kept_one(site, dated):
    store(site, machine(), 1, dated)
    store(site, machine(), 2)
    drop_logs(site)
    forget(site, 1)
    assert incident_times(site) == [LOGGED_AT]


def test_a_line_that_no_kept_probe_can_have_seen_goes(site):
    store(site, machine(is_sick=False), 1)
    store(site, machine(is_sick=False), 3)
    store(site, machine(), 2)
    drop_logs(site)
    forget(site, 3)
    assert (incident_times(site), len(first_probes(site))) == ([], 1)


def test_lines_pass_among_pruned_nights_and_survive_a_merge(site):
    for number in range(1, 7):
        store(site, machine(), number)
    drop_logs(site)
    site.run("db", "backup", "before.db")
    site.run("db", "prune", "--before", "now")
    forget(site, 1, 6, 5, 2, 4)
    site.run("db", "merge", "before.db")
    assert (incident_times(site), first_probes(site)) == ([LOGGED_AT], [night(3)[:10]])


@pytest.mark.both_engines
def test_lines_pass_to_scans_since_the_upgrade_which_skipped_them(site):
    node = machine()
    node.uptime = DAY
    site.scan(node)
    drop_logs(site)
    before = events(site, keys=["at", "count", "severity"])
    for _ in range(2):
        site.scan(node)
    for number in (1, 2):
        forget(site, number)
        assert events(site, keys=["at", "count", "severity"]) == before != []
    site.scan(node)
    assert events(site, keys=["at", "count", "severity"]) == before


def test_a_line_that_a_newer_log_has_too_counts_once(site):
    store(site, machine(), 1)
    drop_logs(site)
    store(site, machine(), 2)
    forget(site, 1)
    assert events(site, "--since", "2024-01-01", keys=["at", "count"]) == [(LOGGED_AT, 1)]


def test_lines_stay_whose_boot_the_older_release_had_dropped(site):
    for number in (1, 2, 3):
        store(site, machine(), number)
    site.sql("DELETE FROM boots")
    drop_logs(site)
    forget(site, 1)
    assert incident_times(site) == [LOGGED_AT]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"hostname": "renamed"}, True),
        ({"hostname": None, "kernel": None, "system_serial": None, "ids": frozenset()}, True),
        ({"ids": frozenset("axy")}, True),
        ({"kernel": "6.8"}, False),
        ({"system_serial": "S2"}, False),
        ({"system_serial": None, "ids": frozenset("xyz")}, False),
        ({"hostname": "other", "ids": frozenset("axy")}, False),
    ],
)
def test_only_a_difference_that_shows_rules_out_a_boot(changes, expected):
    marks = MachineMarks("node", "5.15", "S1", frozenset("abc"))
    other = marks._replace(**changes)
    assert marks.may_share_boot(other) == other.may_share_boot(marks) == expected
