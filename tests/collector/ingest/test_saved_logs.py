"""Logs as people save them."""

import gzip

import pytest

from tests.collector.sources.test_vendor_bundles import bug_report, sos_report
from tests.lab import machines
from tests.lab.nights import Nights, events, xid

GPU = machines.h100("node").gpus[2]
TEXT = xid(GPU, 79)
AT = "2025-03-01T12:00:00Z"
STAMPS = {
    "dmesg": "[ 5000.000000] ",
    "dmesg -r": "<4>[ 5000.000000] ",
    "dmesg -x": "kern  :warn  : [ 5000.000000] ",
    "dmesg -T": "[Sat Mar  1 12:00:00 2025] ",
    "dmesg -H": "[Mar 1 12:00] ",
    "dmesg --color": "\x1b[32m[ 5000.000000] \x1b[0m",
    "dmesg --time-format iso": "2025-03-01T13:00:00,000000+01:00 ",
    "dmesg -t": "",
    "kmsg": "4,77,5000000000,-;",
    "syslog": "Mar  1 12:00:00 node kernel: [ 5000.000000] ",
    "rsyslog": "2025-03-01T12:00:00.000000+00:00 node kernel: ",
    "journalctl": "Mar 01 12:00:00 node kernel: ",
    "journalctl -o short-iso": "2025-03-01T07:00:00-0500 node kernel: ",
    "journalctl -o short-full": "Sat 2025-03-01 12:00:00 UTC node kernel: ",
    "journalctl -o short-unix": "1740830400.000000 node kernel: ",
    "journalctl -o short-monotonic": "[ 5000.000000] node kernel: ",
    "clush": "node: [ 5000.000000] ",
    "clush dmesg --time-format iso": "node: 2025-03-01T12:00:00,000000+00:00 ",
    "clush journalctl": "node: Mar 01 12:00:00 node kernel: ",
    "journalctl --no-hostname": "Mar 01 12:00:00 kernel: ",
    "syslog without its start": "kernel: [ 5000.000000] ",
    "busybox": "Mar  1 12:00:00 node kern.warn kernel: ",
    "talosctl": "node: kern:     err: [2025-03-01T12:00:00.000000123Z]: ",
    "conserver": "2025-03-01 12:00:00 [ 5000.000000] ",
}


def ingest(site, text, *arguments, name="node.log"):
    (site.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return site.run("ingest", name, "--at", AT, *arguments)


@pytest.mark.parametrize("form", STAMPS)
def test_each_form_gives_the_same_incident(site, form):
    assert ingest(site, f"{STAMPS[form]}{TEXT}\n").status == 0
    assert events(site, keys=["host", "at", "code", "count"]) == [("node", AT, "79", 1)]
    assert not any(word in site.db.read_bytes() for word in (b"secret_model", b"1248209"))


def test_the_same_line_in_every_form_is_one_event(site):
    for stamp in STAMPS.values():
        ingest(site, f"{stamp}{TEXT}\n")
    assert events(site, keys=["code", "count"]) == [("79", 1)]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace(" ", "\xa0"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
        lambda text: f"root@node:~# dmesg | tail\n\n{text}\n\nroot@node:~#",
        lambda text: b"[ 4000.000000] usb 1-1: Product: \xff\xfe\n" + text.encode(),
    ],
)
def test_as_it_may_be_saved(site, save):
    assert ingest(site, save(f"[ 4999.000000] eth0: up\n[ 5000.000000] {TEXT}\n")).status == 0
    assert events(site, keys=["at", "code"]) == [(AT, "79")]


def test_a_time_keeps_its_seconds(site):
    ingest(site, f"2025-03-01T05:29:41.75+05:30 node kernel: {TEXT}\n")
    assert events(site, keys=["at"])[0][0].startswith("2025-02-28T23:59:41")


def test_a_longer_copy_adds_only_its_new_lines_even_with_another_date(site):
    lines = [f"[ {5000 + number}.000000] {xid(GPU, 92)}\n" for number in range(5)]
    ingest(site, "".join(lines[:3]))
    ingest(site, "".join(lines), "--at", "2025-03-04")
    assert sum(count for (count,) in events(site, keys=["count"])) == 5


def test_a_line_that_the_probe_has_read_is_not_counted_again(site):
    nights = Nights(site, node := machines.h100("node"))
    nights.log(node, TEXT)
    nights.next()
    for stamp in (f"[{node.kmsg[0][0]:.6f}] ", STAMPS["journalctl"], STAMPS["dmesg -T"]):
        assert ingest(site, f"{stamp}{TEXT}\n", "--at", "2025-03-02T09:00Z").status == 0
    assert events(site, keys=["at", "count"]) == [(AT, 1)]


def test_a_central_syslog_has_many_hosts_and_only_the_kernel_counts(site):
    lines = [f"Mar  1 11:00:00 {who}: {TEXT}\n" for who in ("a kernel", "b kernel", "c prank[7]")]
    assert ingest(site, "".join(lines), name="syslog").status == 0
    assert events(site, keys=["host"]) == [("a",), ("b",)]


def test_a_log_makes_no_host_up_and_changes_no_fact(site):
    nights = Nights(site, machines.h100("node"))
    nights.next(down=["node"])
    assert ingest(site, f"[ 5000.000000] {TEXT}\n", "--at", "2025-03-02T12:00Z").status == 0
    assert [row["status"] for row in site.json("hosts")] == ["refused"]
    assert site.json("drift", "--since", "2025-01-01", "--all") == {"changes": []}
    assert len(site.json("export", "gpus")) == 8


def test_a_later_boot_in_the_log_ends_its_finding(site):
    ingest(site, f"Mar  1 10:00:00 node kernel: {TEXT}\n")
    assert site.run("audit").status == 1
    ingest(site, "Mar  1 11:00:00 node kernel: [    0.000000] Linux version 6.8.0\n")
    assert site.run("audit").status == 0


def test_dmesg_appended_twice_is_one_boot(site):
    ingest(site, f"[ 5000.000000] {TEXT}\n[ 8600.000000] eth0: up\n" * 2)
    assert events(site, keys=["at", "count"]) == [("2025-03-01T11:00:00Z", 1)]
    assert site.run("audit").status == 1


def test_refusals(site):
    ingest(site, f"[ 5.000000] {TEXT}\n", name="dmesg.txt").assert_refused("--host")
    ingest(site, "Mar  1 11:00:00 node sshd[7]: hello\n").assert_refused("no line from the kernel")
    ingest(site, f"[Sa Mär  1 12:00:00 2025] {TEXT}\n").assert_refused("LC_ALL=C")


def test_the_logs_in_an_sos_report(site):
    files = {
        "sos_commands/kernel/dmesg": f"[ 5000.000000] {TEXT}\n",
        "var/log/messages": f"Jul 31 09:00:00 node kernel: [ 5000.000000] {TEXT}\n",
    }
    assert site.run("ingest", sos_report(site, files)).status == 0
    assert events(site, keys=["host", "at", "code", "count"]) == [("node", "2024-07-31T09:00:00Z", "79", 1)]


@pytest.mark.parametrize(
    ("messages", "at"), [(f"Jul 31 09:00:00 node kernel: {TEXT}\n", "09:00"), ("", "09:20")]
)
def test_a_bundles_dmesg_with_times_of_day_may_have_drifted(site, messages, at):
    files = {
        "sos_commands/kernel/dmesg": f"[ 5000.000000] {TEXT}\n",
        "sos_commands/kernel/dmesg_-T": f"[Wed Jul 31 09:20:00 2024] {TEXT}\n",
        "var/log/messages": messages,
    }
    assert site.run("ingest", sos_report(site, files)).status == 0
    assert events(site, keys=["at", "count"]) == [(f"2024-07-31T{at}:00Z", 1)]


def test_a_bundles_logs_are_in_its_hosts_zone(site):
    files = {
        "sos_commands/date/date": "Wed Jul 31 17:22:38 CST 2024\n",
        "var/log/messages": f"Jul 31 17:00:00 node kernel: {TEXT}\n",
    }
    assert site.run("ingest", sos_report(site, files)).status == 0
    assert events(site, keys=["at"]) == [("2024-07-31T09:00:00Z",)]


def test_the_logs_in_a_bug_report(site):
    outputs = {
        "Scanning kernel log files for NVIDIA kernel messages:": (
            f"  /var/log/kern.log:\nJul 30 09:00:00 node kernel: [ 5000.000000] {TEXT}\n"
        ),
        "dmesg:": f"[ 5000.000000] {TEXT}\n[ 6000.000000] {xid(GPU, 48)}\n",
    }
    assert site.run("ingest", bug_report(site, outputs)).status == 0
    assert events(site, keys=["code", "count"]) == [("79", 1), ("48", 1)]
