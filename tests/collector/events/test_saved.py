"""A saved log adds to what the probe saw, and never overrules it."""

import os
import random
from datetime import UTC, datetime, timedelta
from itertools import permutations

import pytest

from collector.events import incidents
from collector.events.boots import Boots
from collector.events.lines import Line
from tests import contract
from tests.lab import machines
from tests.lab.nights import DAY, HOUR, events, xid

START = datetime(2025, 3, 1, tzinfo=UTC)
BANNER = "Linux version 6.8.0"
GPU = machines.h100("node").gpus[2]
FAULT = xid(GPU, 79)
CORRECTED = "EDAC MC0: 1 CE memory read error on DIMM_A1 (channel:1 slot:0 page:0x1)"
#: How each program stamps a line, from its time of day and its uptime.
FORMS = {
    "dmesg": "[{1:.6f}]",
    "dmesg -T": "[{0:%a %b %d %H:%M:%S %Y}]",
    "journal": "{0:%Y-%m-%dT%H:%M:%S%z} node kernel:",
    "syslog": "{0:%Y-%m-%dT%H:%M:%S%z} node kernel: [{1:.6f}]",
}


def time(seconds):
    return START + timedelta(seconds=seconds)


def iso(seconds):
    return time(seconds).isoformat().replace("+00:00", "Z")


def log(form, lines, booted=0):
    """`lines` has uptimes and texts. All times here are in seconds from START."""
    return "".join(f"{FORMS[form].format(time(booted + uptime), uptime)} {text}\n" for uptime, text in lines)


class Node:
    def __init__(self, site):
        self.site, self.machine, self.booted = site, machines.h100("node"), 0

    def reboot(self, at):
        self.machine.reboot()
        self.booted = at

    def probe(self, at, lines=()):
        self.machine.uptime, self.machine.kmsg = at - self.booted, list(lines)
        command = ["ingest", self.site.source(self.machine), "--at", iso(at)]
        assert self.site.reuse_step(("probe", at, self.machine), lambda: self.site.run(*command)).status == 0

    def probe_ring(self, at, records):
        """Probe a ring that has only some records, each with its number and uptime, and no fault."""
        self.machine.uptime = at - self.booted
        root = self.site.root(self.machine)
        ring = "".join(f"6,{number},{uptime * 10**6},-;eth0: up\n" for number, uptime in records)
        (root / "dev/kmsg").write_text(ring)
        assert self.site.run("ingest", root, "--at", iso(at)).status == 0

    def save(self, at, text):
        (self.site.folder / "node.log").write_text(text)
        assert self.site.run("ingest", "node.log", "--at", iso(at)).status == 0

    def outcome(self):
        """Each incident's time and count, and the findings."""
        assert self.site.run("db", "check").status == 0
        findings = [finding["value"] for finding in self.site.json("audit")["findings"]]
        return events(self.site, keys=["at", "count"]), findings


@pytest.fixture
def node(site):
    with contract.in_utc():
        yield Node(site)


@pytest.mark.both_engines
@pytest.mark.parametrize("delay", [180, 8 * HOUR, 30 * HOUR])
def test_a_boot_that_the_probe_saw_running_has_not_ended(node, delay):
    node.probe(HOUR, [(100, FAULT)])
    node.probe(2 * DAY, [(100, FAULT)])
    node.save(3 * DAY, log("journal", [(0, BANNER)], booted=delay))
    assert node.outcome() == ([(iso(100), 1)], ["Xid 79"])


def test_a_reboot_since_the_last_probe_counts_until_the_next_refutes_it(node):
    node.probe(HOUR, [(100, FAULT)])
    node.save(2 * DAY, log("journal", [(0, BANNER)], booted=30 * HOUR))
    assert node.outcome()[1] == []
    node.probe(3 * DAY)
    assert node.outcome()[1] == ["Xid 79"]


def test_a_prune_keeps_the_probe_that_refutes_a_reboot(site, node):
    for day in (1, 2, 3, 4):
        node.probe(day * DAY, [(100, FAULT)])
    node.save(4 * DAY, log("journal", [(0, BANNER)], booted=2 * DAY + HOUR))
    node.reboot(4 * DAY + HOUR)
    node.probe(5 * DAY)
    assert site.run("db", "prune", "--before", iso(6 * DAY)).status == 0
    assert len(site.json("audit", "--at", iso(3 * DAY))["findings"]) == 1


def test_a_log_in_another_zone_is_known_by_a_line_that_the_probe_read(node):
    lines = [(0, BANNER), (10 * HOUR, FAULT)]
    node.probe(10 * HOUR + 60, lines)
    node.save(DAY, log("syslog", [*lines, (12 * HOUR, xid(GPU, 92))], booted=8 * HOUR))
    assert node.outcome() == ([(iso(10 * HOUR), 1), (iso(12 * HOUR), 1)], ["Xid 79"])


def test_a_logger_that_is_restarted_writes_the_ring_again(node):
    ring = [(0, BANNER), (HOUR, FAULT)]
    again = "".join(log("syslog", [line], booted=3 * DAY - line[0]) for line in ring)
    node.save(5 * DAY, log("syslog", ring) + again + log("syslog", [(4 * DAY, "eth0: up")]))
    assert node.outcome() == ([(iso(HOUR), 1)], ["Xid 79"])


def test_one_reboot_that_two_sources_date_differently_condemns_no_part(site, node):
    node.probe(DAY, [(HOUR, FAULT)])
    node.reboot(2 * DAY)
    node.probe(3 * DAY, [(HOUR, FAULT)])
    node.save(3 * DAY, log("dmesg -T", [(0, BANNER), (HOUR, FAULT)], booted=2 * DAY - 240))
    assert events(site, keys=["count", "action"]) == [(1, "reboot"), (1, "reboot")]


@pytest.mark.parametrize("is_probed_first", [True, False])
def test_a_dmesg_that_is_longer_than_the_boot_is_from_an_earlier_one(node, is_probed_first):
    node.probe(HOUR)
    node.reboot(DAY)
    if is_probed_first:
        node.probe(DAY + HOUR)
    node.save(DAY + 2 * HOUR, log("dmesg", [(14 * HOUR, FAULT)]))
    node.probe(DAY + 3 * HOUR)
    assert node.outcome() == ([(iso(14 * HOUR), 1)], [])


def test_such_a_dmesg_is_history_if_no_earlier_boot_is_known(node):
    node.probe(HOUR)
    node.save(2 * HOUR, log("dmesg", [(14 * HOUR, FAULT)]))
    assert node.outcome() == ([(iso(-10), 1)], [])


@pytest.mark.parametrize(
    ("unreadable", "uptime", "findings"),
    [(set(), 14 * HOUR, []), ({"/dev/kmsg"}, 14 * HOUR, ["Xid 79"]), (set(), 22 * HOUR, ["Xid 79"])],
    ids=["read", "not read", "after the probe"],
)
def test_a_dmesg_that_fits_two_boots_goes_by_what_the_probe_read(node, unreadable, uptime, findings):
    node.probe(HOUR)
    node.reboot(DAY)
    node.machine.unreadable = unreadable
    node.probe(DAY + 20 * HOUR)
    node.save(2 * DAY, log("dmesg", [(uptime, FAULT)]))
    assert node.outcome()[1] == findings


@pytest.mark.parametrize(
    ("records", "findings"),
    [
        ([(900, 19 * HOUR)], ["Xid 79"]),
        ([(0, 0), (900, 19 * HOUR)], ["Xid 79"]),
        ([], ["Xid 79"]),
        ([(900, 10 * HOUR)], []),
    ],
    ids=["wrapped", "gap", "empty", "wrapped before the fault"],
)
def test_only_the_uptimes_that_the_ring_had_rule_a_boot_out(node, records, findings):
    node.probe(HOUR)
    node.reboot(DAY)
    node.probe(DAY + 2 * HOUR)
    node.probe_ring(DAY + 20 * HOUR, records)
    node.save(DAY + 14 * HOUR, log("dmesg", [(14 * HOUR, FAULT)]))
    assert node.outcome()[1] == findings


@pytest.mark.slow
@pytest.mark.parametrize("order", list(permutations(range(3))), ids=str)
def test_a_clean_ring_makes_an_undated_fault_history_in_any_order(node, order):
    steps = [
        lambda: node.probe(2 * HOUR),
        lambda: node.probe(20 * HOUR),
        lambda: node.save(21 * HOUR, log("dmesg", [(14 * HOUR, FAULT)])),
    ]
    for number in order:
        steps[number]()
    assert node.outcome() == ([(iso(-10), 1)], [])


@pytest.mark.both_engines
def test_a_merge_and_a_prune_keep_what_the_probe_read(site, node):
    node.probe(2 * HOUR)
    node.save(15 * HOUR, log("dmesg", [(14 * HOUR, FAULT)]))
    node.probe(20 * HOUR)
    assert node.outcome()[1] == []
    site.run("db", "merge", site.db, "--db", "copy.db")
    assert site.json("audit", "--db", "copy.db")["findings"] == []
    for day in (1, 2, 3):
        node.probe(day * DAY)
    assert site.run("db", "prune", "--before", iso(4 * DAY)).status == 0
    assert node.outcome()[1] == []


def test_a_forgotten_probe_rules_out_no_boot(site, node):
    node.probe(2 * HOUR)
    node.save(15 * HOUR, log("dmesg", [(14 * HOUR, FAULT)]))
    node.probe(20 * HOUR)
    assert site.run("db", "forget", "3", "--yes").status == 0
    assert node.outcome()[1] == ["Xid 79"]


def test_a_short_dmesg_may_be_from_a_boot_since_the_last_probe(node):
    node.probe(HOUR)
    node.reboot(DAY)
    node.probe(2 * DAY)
    node.save(2 * DAY + 5 * HOUR, log("dmesg", [(HOUR, FAULT)]))
    assert node.outcome()[1] == ["Xid 79"]


@pytest.mark.parametrize(("uptime", "first_saved"), [(2 * DAY, 2 * HOUR), (90 * DAY, 300)])
def test_two_bursts_with_rough_times_are_not_one(site, node, uptime, first_saved):
    node.probe(uptime - HOUR)
    for start, saved_at in ((uptime, uptime + first_saved), (uptime + 1200, uptime + 3 * HOUR)):
        node.save(saved_at, log("dmesg -T", [(start + second, CORRECTED) for second in range(30)]))
    assert events(site, keys=["count"]) == [(30,), (30,)]


@pytest.mark.parametrize("is_probed_first", [True, False])
@pytest.mark.parametrize("uptime", [DAY, 90 * DAY])
def test_an_error_after_the_probe_is_no_copy_of_one_that_it_read(node, uptime, is_probed_first):
    steps = [
        lambda: node.probe(uptime, [(uptime - 600, FAULT)]),
        lambda: node.save(uptime + HOUR, log("dmesg -T", [(uptime + 1800, FAULT)])),
    ]
    for step in steps if is_probed_first else reversed(steps):
        step()
    assert node.outcome()[0] == [(iso(uptime - 600), 1), (iso(uptime + 1800), 1)]


@pytest.mark.parametrize(("probed_at", "delay"), [(DAY, 180), (DAY, 480), (120, 180)])
def test_an_early_fault_that_a_logger_stamped_late_counts_once(node, probed_at, delay):
    node.probe(probed_at, [(30, FAULT)])
    node.save(2 * DAY, log("journal", [(0, BANNER), (0, FAULT)], booted=delay))
    assert node.outcome() == ([(iso(30), 1)], ["Xid 79"])


@pytest.mark.parametrize("is_probed_first", [True, False])
@pytest.mark.parametrize("offset", [9 * HOUR, 5 * HOUR + 2700 + 180, 21 * HOUR])
def test_the_probed_boot_in_another_zone_is_no_reboot(node, offset, is_probed_first):
    steps = [
        lambda: node.probe(2 * HOUR, [(HOUR, FAULT)]),
        lambda: node.save(DAY, log("syslog", [(0, BANNER), (360, "eth0: up")], booted=offset)),
    ]
    for step in steps if is_probed_first else reversed(steps):
        step()
    assert node.outcome() == ([(iso(HOUR), 1)], ["Xid 79"])


def test_the_boots_of_an_undated_log_end_no_finding_and_start_none(node):
    node.probe(DAY, [(HOUR, FAULT)])
    earlier_boot = log("dmesg", [(0, BANNER), (900, xid(machines.h100("node").gpus[0], 119))])
    for at in (2 * DAY, 3 * DAY):
        node.save(at, earlier_boot + log("dmesg", [(0, BANNER), (50, "eth0: up")]))
        assert node.outcome() == ([(iso(-60), 1), (iso(HOUR), 1)], ["Xid 79"])


@pytest.mark.parametrize("is_probed_first", [True, False])
@pytest.mark.parametrize(("form", "drift"), [("dmesg -T", 240), ("dmesg -T", -3000), ("journal", 600)])
def test_a_clock_that_drifts_adds_no_error_and_hides_none(site, node, form, drift, is_probed_first):
    lines = [(18 * DAY, FAULT), (18 * DAY + 3 * HOUR, FAULT)]
    steps = [
        lambda: node.probe(18 * DAY + HOUR, lines[:1]),
        lambda: node.save(19 * DAY, log(form, lines, booted=drift)),
    ]
    for step in steps if is_probed_first else reversed(steps):
        step()
    assert node.outcome()[0] == [(iso(18 * DAY), 1), (iso(lines[1][0] + drift), 1)]


def test_the_same_fault_soon_after_a_reboot_is_no_copy(node):
    node.probe(2 * DAY, [(2 * DAY - 300, FAULT)])
    node.save(2 * DAY + HOUR, log("dmesg -T", [(0, BANNER), (200, FAULT)], booted=2 * DAY + 100))
    assert node.outcome() == ([(iso(2 * DAY - 300), 1), (iso(2 * DAY + 300), 1)], ["Xid 79"])


def test_a_fault_is_not_news_again_when_the_probe_reads_it(site, node):
    node.save(2 * HOUR, log("dmesg", [(HOUR, FAULT)]))
    node.probe(DAY, [(HOUR, FAULT)])
    assert site.sql("SELECT observation_id FROM incidents") == [(1,)]


@pytest.mark.parametrize(
    "repeat",
    [
        "node kernel: message repeated {} times: [ " + CORRECTED + "]",
        "node last message repeated {} times",
        "node kernel: last message repeated {} times",
    ],
)
@pytest.mark.parametrize(("times", "seconds", "counts"), [(4999, 30, [5000]), (11, 11 * HOUR, [1] * 12)])
def test_a_repeated_message_counts_in_full(site, node, repeat, times, seconds, counts):
    other_host = f"{iso(1)} other sshd[7]: hello\n"
    text = log("journal", [(0, CORRECTED)]) + other_host + f"{iso(seconds)} {repeat.format(times)}\n"
    for _ in range(2):
        node.save(DAY, text)
        assert [count for (count,) in events(site, keys=["count"])] == counts


def test_the_repeats_of_a_program_are_not_the_kernels(site, node):
    rest = f"{iso(1)} node sshd[7]: hello\n{iso(2)} node last message repeated 50 times\n"
    rest += f"{iso(3)} node prank[7]: message repeated 50 times: [ {CORRECTED}]\n"
    node.save(DAY, log("journal", [(0, CORRECTED)]) + rest)
    assert events(site, keys=["count"]) == [(1,)]


def test_a_time_without_a_year_goes_by_when_the_file_was_written(site, node):
    (path := site.folder / "messages").write_text(f"Mar  1 00:00:00 node kernel: {FAULT}\n")
    os.utime(path, (time(300 * DAY).timestamp(),) * 2)
    site.run("ingest", path)
    assert events(site, keys=["at"]) == [(iso(0),)]


@pytest.mark.parametrize("nuls", [1, 3, 1 << 20])
def test_nul_bytes_are_skipped(site, node, nuls):
    node.save(DAY, "".join("\0" * nuls + log("syslog", [(uptime, FAULT)]) for uptime in (5, 6)))
    assert events(site, keys=["count"]) == [(2,)]


def test_slow_errors_are_no_burst(site, node):
    node.probe(10 * DAY, [(hour * HOUR, CORRECTED) for hour in range(1, 201)])
    assert events(site, keys=["count", "severity"]) == [(1, "info")] * 200


def test_a_stored_run_of_slow_errors_is_no_warning():
    run = Line(START, True, 1, span=18 * HOUR * 10**6, boot_id="a", errors=19, text=CORRECTED)
    assert [incident.severity for incident in incidents.fold([run], Boots())] == ["info"]


@pytest.mark.parametrize("seed", range(6))
def test_every_source_gives_the_same_incidents_alone_and_with_the_others(site, node, seed):
    rng, uptime, lines = random.Random(seed), 100, []
    for _ in range(150):
        uptime += rng.choice([1, 1, 1, 20, 400, 900, 3 * HOUR])
        lines.append((uptime, rng.choice([*[CORRECTED] * 8, xid(GPU, 13), xid(GPU, 92)])))
    keys = ["at", "last_at", "code", "count", "severity"]
    node.probe(uptime, lines)
    expected = events(site, keys=keys)
    site.start_afresh()
    for source in rng.sample([*FORMS, "probe"], 5):
        if source == "probe":
            node.probe(uptime, lines)
        else:
            node.save(uptime, log(source, lines))
        assert events(site, keys=keys) == expected, source
    for _ in range(2):
        site.run("db", "merge", site.db, "--db", "copy.db")
        assert events(site, "--db", "copy.db", keys=keys) == expected
    assert site.run("db", "check").status == 0
