"""The probe reads the kernel's log since the last night."""

import json
import lzma
import shutil
from datetime import datetime, timedelta

import pytest

import migrations
from collector import capture
from collector.probe import kernel_log
from collector.probe.options import Options
from collector.probe.root import Root
from collector.probe.run import take_capture
from db.write.writer import ScanWriter
from tests import PROJECT
from tests.lab import machines
from tests.lab.nights import events, xid
from tests.site import FIRST_NIGHT

GPU = machines.h100("node").gpus[2]


@pytest.fixture
def node():
    machine = machines.cpu_only("node")
    machine.uptime = 90_000
    return machine


def kmsg(*records):
    return "".join(
        f"{priority},{number},{(number + 1) * 10**9},-;{text}\n" for priority, number, text in records
    )


def log_gaps(site):
    return [gap["reason"] for gap in site.json("audit")["unchecked"] if gap["rule"] == "incident"]


def test_each_scan_reads_on_from_the_last_under_python_3_6(site, sshd, node, python36):
    for count in (1, 1, 2, 2):
        node.kmsg = [(80_000 + number, xid(GPU, 92)) for number in range(count)]
        site.scan(node, **sshd.settings(), python=str(python36))
        assert events(site, keys=["code", "count"]) == [("92", count)]
    assert site.sql("SELECT count(*) FROM captures") == [(1,)]
    assert log_gaps(site) == []


def test_captures_without_a_place_in_the_log_count_no_line_twice(site, node):
    for count in (300, 300, 1000):
        node.kmsg = [(80_000 + number / 10, xid(GPU, 13)) for number in range(count)]
        site.observe(node)
        node.uptime += 86400
        assert events(site, keys=["count"]) == [(count,)]


def test_the_same_line_in_another_boot_is_another_event(site, node):
    for _ in range(2):
        node.reboot()
        node.uptime, node.kmsg = 5000, [(100, xid(GPU, 92))]
        site.observe(node)
    assert len(events(site)) == 2


def test_a_storm_costs_little_and_loses_no_count(site, node):
    root = site.root(node)
    with open(root / "dev/kmsg", "w") as file:
        for number in range(200_000):
            file.write(f"4,{number},{10**9 + number * 1000},-;{xid(GPU, 13, f'ESR 0x{number:x}=0xc')}\n")
    answer = site.run("probe", "--root", root).out
    assert len(json.dumps(json.loads(answer)["sections"]["log"])) < 20_000
    (site.folder / "node.json").write_text(answer)
    site.run("ingest", "node.json")
    assert events(site, keys=["count"]) == [(200_000,)]


def test_only_the_kernels_lines_about_hardware_leave_the_host_and_without_processes(site, node):
    texts = [
        xid(GPU, 13),
        "Out of memory: Killed process 1248209 (secret_model)",
        "amdgpu 0000:3d:00.0: amdgpu: retry page fault (vmid:3, for process secret_model pid 1248209)",
        "watchdog: BUG: soft lockup - CPU#3 stuck for 23s! [secret_model:1248209]",
        "INFO: task secret_model:1248209 blocked for more than 120 seconds.",
        "mlx5_core 0000:11:00.0: wait_func:1132:(pid 1248209): QUERY timeout. Will cause a leak",
    ]
    node.files["/dev/kmsg"] = kmsg(*((4, n, text) for n, text in enumerate(texts)), (12, 6, xid(GPU, 79)))
    answer = site.run("probe", "--root", site.root(node)).out
    assert not any(word in answer for word in ("secret_model", "1248209", "Killed", ": 79,"))
    site.scan(node)
    assert len(events(site)) == 5


def test_a_log_that_cannot_be_read_is_unchecked(site, node):
    node.unreadable = {"/dev/kmsg"}
    assert site.scan(node) == []
    assert log_gaps(site) == ["the kernel's log: needs root, or the group systemd-journal"]
    assert "not checked: the kernel's log" in site.run("events").err
    node.unreadable = set()
    assert (site.scan(node), log_gaps(site)) == ([], [])


def test_lost_records_are_said_but_not_those_from_before_the_first_scan(site, node):
    for numbers, is_lost in [((50, 51), False), ((51, 52), False), ((60, 61), True), ((61,), False)]:
        node.files["/dev/kmsg"] = kmsg(*((6, number, "eth0: up") for number in numbers))
        site.inventory(node)
        assert ("lines were lost" in site.run("scan").err) == is_lost
        assert bool(log_gaps(site)) == is_lost
    assert "lines were lost" in site.run("events").err


def test_a_boot_whose_end_was_not_read_is_said(site, node):
    site.scan(node)
    node.reboot()
    site.scan(node)
    assert log_gaps(site) == ["the kernel's log before a reboot: needs a persistent systemd journal"]


def test_the_log_is_read_through_sudo(site, sshd, node, python36, unprivileged):
    node.kmsg = [(80_000, xid(GPU, 79))]
    site.inventory(node, settings=sshd.settings() | {"sudo": True})
    file, chmod = site.folder / "roots/node/dev/kmsg", shutil.which("chmod")
    file.chmod(0)
    (sshd.bin / "python3").unlink()
    for sudo, count in [("exit 1", 0), *[(f'shift; {chmod} 400 {file}; "$@"; {chmod} 0 {file}', 1)] * 2]:
        for name, body in (("python3", f'exec {" ".join(unprivileged)} {python36} "$@"'), ("sudo", sudo)):
            (sshd.bin / name).write_text(f"#!/bin/sh\n{body}\n")
            (sshd.bin / name).chmod(0o755)
        assert site.run("scan").status == 0
        assert (events(site, keys=["count"]), bool(log_gaps(site))) == ([(1,)] * count, not count)


@pytest.mark.parametrize("may_read_kmsg", [True, False])
def test_the_journal_has_what_a_reboot_took_from_the_ring(site, node, monkeypatch, program, may_read_kmsg):
    """The real journalctl reads a file that systemd-journal-remote made from two-boots.export."""
    program("journalctl")
    journal = site.folder / "system.journal"
    journal.write_bytes(
        lzma.decompress((PROJECT / "tests/fixtures/journal/two-boots.journal.xz").read_bytes())
    )
    monkeypatch.setattr(kernel_log._Journal, "COMMAND", (*kernel_log._Journal.COMMAND, f"--file={journal}"))
    other_gpus = machines.h100("node").gpus
    for day, boot, uptime, line in [
        (0, "a", 3600, (3000, xid(other_gpus[0], 92))),
        (1, "b", 13 * 3600, (500, xid(other_gpus[1], 13, "Graphics Exception"))),
        (2, "b", 37 * 3600, (500, xid(other_gpus[1], 13, "Graphics Exception"))),
    ]:
        at = FIRST_NIGHT + timedelta(days=day)
        node.uptime, node.kmsg, node.files[kernel_log.BOOT_ID] = uptime, [line], boot * 32
        node.left_out = set() if may_read_kmsg or not day else {"/dev/kmsg"}
        root = Root(str(site.root(node)))
        root.swapped = not day  # On the first night the journal does not have the rest yet.
        with migrations.writing(str(site.db)) as archive, monkeypatch.context() as clock:
            clock.setattr(kernel_log.time, "time", at.timestamp)
            writer = ScanWriter(archive, "scan", None, at)
            options = Options(only=["log", "system"], log_cursor=writer.log_cursors().get("node", ""))
            writer.store("node", at, capture.from_document(take_capture(root, options)))
    found = events(site, keys=["code", "count", "at"])
    assert [(*each[:2], f"{datetime.fromisoformat(each[2]):%H:%M}") for each in found] == [
        ("92", 1, "01:50"),
        ("79", 1, "12:00"),
        ("13", 1, "13:08"),
    ]
    assert (log_gaps(site), site.json("events")["unchecked"]) == ([], [])
    assert "incident" not in [each["rule"] for each in site.json("audit")["findings"]]
    assert b"train.py" not in site.db.read_bytes()


@pytest.mark.parametrize(
    ("cursor", "first_number", "read_from"),
    [
        ("", 0, 0),
        ("", 11, 4096),
        ("abc 10 2048 1 0", 11, 0),
        ("abc 10 2048 1 1024", 11, 1024),
        ("abc 10 2048 1 0", 12, 4096),
        ("abc 10 2048 1", 11, 2048),
        ("other 10 2048 1 0", 11, 4096),
    ],
)
def test_the_log_says_since_when_no_record_was_missed(site, cursor, first_number, read_from):
    machine = machines.cpu_only("node")
    machine.files[kernel_log.BOOT_ID] = "abc"
    root = site.root(machine)
    (root / "dev/kmsg").write_text(f"6,{first_number},4000,-;eth0: up\n")
    document = take_capture(Root(str(root)), Options(only=["log"], log_cursor=cursor))
    files = capture.from_document(document).section(kernel_log.LINES).files
    assert files[kernel_log.READ_FROM] == str(read_from)
