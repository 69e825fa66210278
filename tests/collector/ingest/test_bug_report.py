"""A bug report is read in any language and zone, and as far as it goes."""

import gzip
import re
from datetime import datetime

import pytest

from collector.ingest import report_time
from tests.collector.sources.test_vendor_bundles import bug_report, rules
from tests.lab.nights import events

XID = "NVRM: Xid (PCI:0000:47:00): 79, GPU has fallen off the bus."
JOURNAL = "Scanning kernel log files for NVIDIA kernel messages:"


def copied(stamp, path="/proc/version"):
    return {f"*** {path}\n*** ls: -r--r--r-- 1 root root 0 {stamp} {path}": "Linux version 6.8.0\n"}


@pytest.mark.parametrize(
    ("date", "stamp", "answer"),
    [
        ("Wed Jul 31 11:22:39 CST 2024", "2024-07-31T11:22:50+08:00", "2024-07-31T11:22:39+08:00"),
        ("Wed Jul 31 11:22:39 PST 2024", "2024-07-01T09:00:00+08:00", "2024-07-31T11:22:39+08:00"),
        ("Wed Jul 31 11:22:39 NPT 2024", "2024-07-01T09:00:00+05:45", "2024-07-31T11:22:39+05:45"),
        ("Wed Jul 31 11:22:39 CEST 2024", "2024-03-01T09:00:00+01:00", "2024-07-31T11:22:39+02:00"),
        ("Mi 31. Jul 11:22:39 CEST 2024", "2024-07-31T11:22:50+02:00", "2024-07-31T11:22:39+02:00"),
        ("mer. 31 juil. 2024 11:22:39 CEST", "2024-07-02T08:00:00+02:00", "2024-07-31T11:22:39+02:00"),
        ("2024年 07月 31日 星期三 11:22:39 CST", "2024-07-05T08:00:00+08:00", "2024-07-31T11:22:39+08:00"),
        ("2024. 07. 31. (수) 오후 03:22:39 KST", "2024-07-31T15:22:50+09:00", "2024-07-31T15:22:39+09:00"),
        ("ke 31.7.2024 11.22.39 +0300", "2024-07-30T08:00:00+03:00", "2024-07-31T11:22:39+03:00"),
        ("พ. 31 ก.ค. 2567 11:22:39 +07", "2024-07-31T11:22:50+07:00", "2024-07-31T11:22:50+07:00"),
        ("", "2024-07-31T11:22:50+07:00", "2024-07-31T11:22:50+07:00"),
    ],
)
def test_its_time(date, stamp, answer):
    assert report_time.made_at(date, "", datetime.fromisoformat(stamp)).isoformat() == answer


def test_a_users_file_from_the_future_does_not_date_it(site):
    files = copied("2024-07-31 11:22:50.5 +0200") | copied("2031-01-01 00:00:00.0 +0100", "/etc/issue")
    result = site.run("ingest", bug_report(site, files, date="Mi 31. Jul 11:22:39 CEST 2024"))
    assert (result.status, site.json("export", "hosts")[0]["observed_at"]) == (0, "2024-07-31T09:22:39Z")


@pytest.mark.parametrize(
    ("month", "at"),
    [("juil.", "2024-07-30T07:00:00Z"), ("6月", "2024-06-30T07:00:00Z"), ("Jun", "2024-06-30T07:00:00Z")],
)
def test_the_months_of_its_journal(site, month, at):
    journal = (
        f"  journalctl -b -0:\navril 02 09:00:00 node kernel: {XID}\n{month} 30 09:00:00 node kernel: {XID}\n"
    )
    outputs = copied("2024-07-31 11:22:50.5 +0200") | {JOURNAL: journal}
    result = site.run("ingest", bug_report(site, outputs, date="mer. 31 juil. 2024 11:22:39 CEST"))
    assert "whose dates are not in English (1 in all)" in result.err
    assert events(site, keys=["at"]) == [(at,)]


def test_a_log_that_cannot_be_read_costs_no_other(site):
    outputs = {JOURNAL: f"[Mi Mär 32 09:00:00 2024] {XID}\n", "dmesg:": f"[ 50.000000] {XID}\n"}
    assert "left out one of its logs" in site.run("ingest", bug_report(site, outputs)).err
    assert rules(site) == [("incident", "0000:47:00.0")]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Start of", "\x1b[1;32mStart of"),
        ("\n", "\x1b[m\x1b[K\n"),
        ("\n", "\r"),
        ("\n", "\r\n"),
        ("\n", "\r\r\n"),
    ],
)
def test_colours_and_line_ends_change_nothing(site, old, new):
    gpu = "47:00.0 3D controller [0302]: NVIDIA [10de:2331]\n"
    path = site.folder / bug_report(site, {"lspci -nn": gpu, "dmesg:": f"[ 50.000000] {XID}\n"})
    path.write_bytes(gzip.decompress(path.read_bytes()).replace(old.encode(), new.encode()))
    site.ingest(path)
    assert rules(site) == [("incident", "0000:47:00.0")]
    assert [gpu["device_id"] for gpu in site.json("export", "gpus")] == ["2331"]


def test_what_a_cut_took_away_is_no_change(site, corpus):
    text = (corpus / "tools/bug-report/2x-a6000-535.log").read_text()
    (site.folder / "report").write_text(text)
    site.ingest("report")
    headings = [found.start() for found in re.finditer(r"(?m)^(_{44}|\*\*\* /proc/driver)", text)]
    for end in [start + step for start in headings[5:-1] for step in (0, 90)]:
        (site.folder / "report").write_text(text[:end])
        assert site.ingest("report") == [], text[end - 200 : end]
    assert rules(site) == []


@pytest.mark.parametrize(("end", "gpu_count"), [("0000:02", None), ("End of NVIDIA", 2)])
def test_the_gpus_of_a_cut_report_are_counted_only_if_it_goes_on_after_them(site, end, gpu_count):
    gpus = {f"*** /proc/driver/nvidia/./gpus/0000:0{bus}:00.0/information": "Model: A\n" for bus in (1, 2)}
    path = site.folder / bug_report(site, {"*** /proc/cmdline": "ro\n", **gpus, "nvidia-smi --query": ""})
    path.write_text(gzip.decompress(path.read_bytes()).decode().partition(end)[0])
    site.ingest(path)
    assert site.json("export", "hosts")[0]["gpu_count"] == gpu_count


def test_a_script_that_was_killed_leaves_a_gzip_without_an_end(site):
    path = site.folder / bug_report(site, {"dmesg:": f"[ 50.000000] {XID}\n", "nvidia-smi --query": ""})
    path.write_bytes(path.read_bytes()[:-40])
    assert "missing parts as unknown" in site.run("ingest", path).err
    assert rules(site) == [("incident", "0000:47:00.0")]


@pytest.mark.parametrize(
    ("said", "answer"),
    [
        ("NVIDIA-SMI has failed because it couldn't communicate", [("wrong-driver", "0000:47:00.0")]),
        ("timeout: failed to run command 'nvidia-smi': No such file or directory", []),
    ],
)
def test_nouveau_beside_nvidias_tools(site, said, answer):
    bus = (
        "47:00.0 3D controller [0302]: NVIDIA [10de:2331]\n\tControl: I/O-\n\tKernel driver in use: nouveau\n"
    )
    site.ingest(bug_report(site, {"lspci -nnvv": bus, "nvidia-smi --query": said}))
    assert rules(site) == answer
