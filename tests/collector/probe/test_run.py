import json
import subprocess

import pytest

from collector import capture
from collector.normalize import derive
from collector.probe.amdgpu import highest_level
from collector.probe.options import Options
from collector.probe.root import Root
from collector.probe.run import take_capture
from tests.lab import machines


def digests(root):
    return {name: section["digest"] for name, section in take_capture(Root(str(root)))["sections"].items()}


@pytest.mark.parametrize("build", [machines.mi300x, machines.h100])
def test_passing_time_changes_no_digest(site, build):
    machine = build("node")
    before = digests(site.root(machine))
    for _ in range(5):
        machine.idle()
        assert digests(site.root(machine)) == before


@pytest.mark.parametrize(
    ("levels", "highest"),
    [
        ("0: 500Mhz *\n1: 2660Mhz \n", "2660Mhz"),
        ("0: 500Mhz\n1: 2100Mhz *\n", "2100Mhz"),
        ("0: 500Mhz\n1: 31Mhz *\n2: 2219Mhz\n", "2219Mhz"),
        ("0: 500Mhz\n1: 2480Mhz *\n2: 2219Mhz\n", "2219Mhz"),
        ("S: 94Mhz *\n0: 500Mhz\n1: 2100Mhz\n", "2100Mhz"),
        ("0: 96Mhz\n1: 456Mhz\n2: 772Mhz\n3: 1249MHz *\n", "1249Mhz"),
        ("", ""),
    ],
)
def test_the_highest_clock_level(levels, highest):
    assert highest_level(levels) == highest


def test_a_hung_read_costs_only_its_own_gpu(site):
    machine = machines.mi300x("node")
    machine.hanging.add(f"{machine.gpus[0].folder}/vbios_version")
    site.inventory(machine, settings={"transport": "local", "timeout": 10})
    assert site.run("scan").status == 0
    assert [row["vbios"] for row in site.json("export", "gpus")] == [None] + ["113-M3000100-102"] * 7
    statuses = {row["section"]: row["status"] for row in site.json("show", "node")["sections"]}
    assert (statuses["amdgpu"], statuses["kfd"], statuses["nvidia"]) == ("timeout", "ok", "absent")


@pytest.mark.slow
def test_a_section_that_keeps_hanging_is_given_up(site):
    machine = machines.h100("node")
    machine.hanging = {f"/proc/driver/nvidia/gpus/{gpu.address}/information" for gpu in machine.gpus}
    document = take_capture(Root(str(site.root(machine))), Options(seconds=5))
    assert document["sections"]["nvidia"]["status"] == "timeout"
    gpus = [
        record
        for ref, record in derive(capture.from_document(document).evidence()).items()
        if ref[0] == "gpu"
    ]
    assert [(gpu.vendor, gpu.vbios) for gpu in gpus] == [("nvidia", None)] * 8


def test_a_sleeping_gpu_is_not_woken(site):
    machine = machines.mi300x("node")
    gpu = machine.gpus[0]
    gpu.asleep = True
    names = ("pp_dpm_sclk", "power_dpm_force_performance_level", "config", "current_link_width")
    machine.unreadable = {f"{gpu.folder}/{name}" for name in names}
    sections = take_capture(Root(str(site.root(machine))))["sections"]
    for name in ("amdgpu.power", "pci.links"):
        assert sections[name]["unread"] == {gpu.folder: "skipped: asleep"}


def test_a_denied_read_says_so(site, unprivileged):
    root = site.root(machines.cpu_only("node"))
    (root / "proc/meminfo").chmod(0)
    section = json.loads(site.spawn("probe", "--root", root, prefix=unprivileged).out)["sections"]["memory"]
    assert (section["status"], section["reason"]) == ("denied", "/proc/meminfo: Permission denied")


def test_the_environment_counts_only_on_the_real_root(site, monkeypatch):
    (site.folder / "rocm/.info").mkdir(parents=True)
    (site.folder / "rocm/.info/version-dev").write_text("6.4.1\n")
    monkeypatch.setenv("ROCM_PATH", str(site.folder / "rocm"))
    monkeypatch.setenv("ROCM_VER", "9.9")
    site.run("ingest", site.root(machines.cpu_only("swapped")))
    site.run("ingest", "/", "--host", "real")
    assert {row["host"]: row["rocm_version"] for row in site.json("export", "hosts")} == {
        "real": "6.4.1",
        "swapped": None,
    }


def test_a_local_scan_by_hand_sees_the_rocm_that_cron_sees(site, monkeypatch):
    site.inventory(hosts=["localhost"])
    site.run("scan")
    monkeypatch.setenv("ROCM_VER", "9.9")
    assert site.json("scan")["changes"] == []


def test_the_script_runs_under_python_3_6_on_this_machine(site, python36):
    script = site.run("probe", "--script").out
    done = subprocess.run(
        [python36, "-IBS", "-"], input=script, text=True, capture_output=True, env={"LANG": "C"}
    )
    assert done.stderr == ""
    assert capture.from_text(done.stdout).digests == digests("/")
