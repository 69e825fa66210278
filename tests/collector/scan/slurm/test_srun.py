"""Scans and the health check, on a real Slurm."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from collector import capture
from collector.inventory.model import Target
from collector.probe.options import Options
from collector.scan.fanout import FanOut
from collector.scan.script import probe_script
from collector.scan.slurm import srun
from collector.scan.transport import ScanSettings
from tests import PROJECT
from tests.lab import machines, roots
from tests.lab.fan_out import observations, reasons
from tests.lab.slurm import Slurm, wait_for
from tests.site import INV

MANUAL = PROJECT / "docs/site/slurm.md"
NODES = ["gpu1", "gpu2", "gpu3"]


def test_a_scan_over_ssh_does_not_load_the_slurm_modules(site):
    site.inventory(machines.cpu_only("node"))
    imported = site.spawn("scan", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).err
    assert "collector.scan.fanout" in imported and "collector.scan.slurm" not in imported


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    (folder / "spool").mkdir()
    root = roots.write(machines.cpu_only("clone"), folder / "root")
    (folder / "probe.py").write_text(probe_script(Options(str(root))))
    return folder


@pytest.fixture(scope="module")
def cluster(namespaces, program, shared):
    script = re.search(r"(?s)```sh\n(#!/bin/sh.*?)```", MANUAL.read_text())[1]
    cluster = Slurm(program, NODES, ["gone", "sick"], script.replace("/shared/inv", str(shared)), ["gpu3"])
    yield cluster
    cluster.stop()


@pytest.fixture
def slurm(cluster, site, monkeypatch):
    monkeypatch.setenv("PATH", f"{cluster.bin}:{os.environ['PATH']}")
    monkeypatch.delenv("SLURM_PARTITION", raising=False)
    wait_for(lambda: all(cluster.states()[name] == "idle" for name in NODES), "idle nodes")
    yield cluster
    cluster.clear()


def test_the_manuals_health_check_fills_a_spool(site, slurm, shared):
    wait_for(lambda: len({path.name[:4] for path in (shared / "spool").glob("gpu*")}) == 3, "the captures")
    assert set(site.json("ingest", shared / "spool")["stored"]) == set(NODES)


@pytest.mark.slow
def test_it_does_so_on_a_drained_node_that_is_busy(site, slurm, shared):
    slurm.occupy("gpu1", "-c2", "--mem=100")
    slurm.run("scontrol", "update", "NodeName=gpu1", "State=DRAIN", "Reason=bad fan")
    try:
        assert site.reasons("--via", "slurm", "gpu1") == {"gpu1": "slurm_drained"}
        for path in (shared / "spool").glob("gpu1@*"):
            path.unlink()
        wait_for(lambda: any((shared / "spool").glob("gpu1@*")), "the capture")
    finally:
        slurm.run("scontrol", "update", "NodeName=gpu1", "State=RESUME")
    assert "gpu1" in site.json("ingest", shared / "spool")["stored"]
    assert site.json("hosts", "gpu1")[0]["status"] == "ok"


def test_a_scan_with_srun_agrees_with_any_other(site, slurm, monkeypatch):
    fleet = [machines.mi300x("gpu1"), machines.cpu_only("gpu2")]
    site.inventory(*fleet)
    site.run("scan")
    fleet[0].gpus[2].vbios = "113-M3000100-103"
    site.inventory(*fleet, hosts=[{"name": "gpu3", "python": "/no/python"}])
    monkeypatch.setenv("SLURM_JOB_ID", "4242")  # As under scrontab.
    answer = site.json("scan", "--via", "slurm")
    assert (answer["stored"], reasons(answer)) == (["gpu1", "gpu2"], {"gpu3": "no_python"})
    assert [(change["host"], change["field"]) for change in answer["changes"]] == [("gpu1", "gpu.vbios")]


@pytest.mark.slow
def test_nodes_that_cannot_be_had(site, slurm, monkeypatch):
    site.inventory(*map(machines.cpu_only, NODES), hosts=["gone", "sick", "login"], settings={"retries": 0})
    slurm.occupy("gpu1", "-c2", "--mem=100")
    slurm.occupy("gpu2", "-c1", "--mem=100")
    slurm.run("scontrol", "update", "NodeName=sick", "State=DRAIN", "Reason=bad | fan")
    answer = site.json("scan", "--via", "slurm", "gpu[1-2]", "sick", "gone", "login", "typo")
    assert answer["stored"] == ["gpu2"]
    assert reasons(answer) == {
        "gone": "slurm_down",
        "gpu1": "slurm_busy",
        "sick": "slurm_drained",
        "login": "not_in_slurm",
        "typo": "not_in_slurm",
    }
    assert any(failure["detail"].endswith("in Slurm: bad | fan") for failure in answer["failed"])
    assert observations(site) == 5
    monkeypatch.setenv("SLURM_PARTITION", "spare")
    answer = site.json("scan", "--via", "slurm", "gpu[1-3]")
    assert (answer["stored"], reasons(answer)) == (["gpu3"], dict.fromkeys(["gpu1", "gpu2"], "not_in_slurm"))


@pytest.mark.slow
def test_a_node_that_is_taken_meanwhile_costs_only_itself(site, slurm, shared, monkeypatch):
    monkeypatch.setattr(srun, "MAX_QUEUE_SECONDS", 1)
    known = capture.from_document(roots.capture(machines.cpu_only("clone")))
    fan_out = FanOut(ScanSettings(64), "slurm")
    slurm.occupy("gpu1", "-c2", "--mem=100")
    targets = [Target(name, root=str(shared / "root")) for name in NODES[:2]]
    results = fan_out.scan(targets, dict.fromkeys(NODES, known.digests), {})
    outcomes = {result.host: result.outcome for result in results}
    assert outcomes["gpu1"].reason == "slurm_busy"
    assert outcomes["gpu2"].digests["cpu"] == known.digests["cpu"]
    assert known.digests["cpu"] not in outcomes["gpu2"].bodies


def test_a_job_that_hangs_is_cancelled(site, slurm):
    python = site.folder / "python"
    python.write_text("#!/bin/sh\nexec sleep 600\n")
    python.chmod(0o755)
    site.inventory(hosts=[{"name": "gpu1", "python": str(python), "timeout": 1}])
    assert site.reasons("--via", "slurm")["gpu1"] in ("probe_hangs", "timeout")
    wait_for(lambda: "RUNNING" not in slurm.run("squeue", "-aho", "%T"), "the job to end")


@pytest.mark.slow
def test_an_interrupted_scan_leaves_no_job(site, slurm):
    """One job runs, and one waits for memory."""
    python = site.folder / "python"
    python.write_text(f"#!/bin/sh\ntouch {site.folder}/started\nexec sleep 600\n")
    python.chmod(0o755)
    site.inventory(hosts=[{"name": "gpu[1-2]", "python": str(python), "timeout": 600}])
    slurm.occupy("gpu2", "-c1", "--mem=4000")

    def jobs():
        return sorted(slurm.run("squeue", "-ahn", "inv", "-o", "%T").split())

    with subprocess.Popen([*INV, "scan", "--via", "slurm"], stderr=subprocess.PIPE, text=True) as scan:
        wait_for(lambda: Path("started").exists() and jobs() == ["PENDING", "RUNNING"], "the jobs")
        scan.send_signal(signal.SIGINT)
        assert "interrupted" in scan.communicate()[1]
    assert scan.returncode == 130
    assert set(jobs()) <= {"COMPLETING"}


@pytest.mark.slow
def test_a_node_that_has_just_died_costs_only_itself(site, namespaces, program, shared, monkeypatch):
    """Slurm aborts the step on all of a job's nodes."""
    site.inventory(hosts=[{"name": "gpu[1-2]", "root": str(shared / "root"), "timeout": 120}])
    cluster = Slurm(program, NODES[:2], patience=4)
    try:
        monkeypatch.setenv("PATH", f"{cluster.bin}:{os.environ['PATH']}")
        cluster.kill("gpu1")
        answer = site.json("scan", "--via", "slurm")
    finally:
        cluster.stop()
    assert (answer["stored"], reasons(answer)) == (["gpu2"], {"gpu1": "srun_failed"})
    assert "could not start the probe" in answer["failed"][0]["detail"]


def test_without_slurm(site, monkeypatch):
    monkeypatch.setenv("PATH", str(site.folder))
    site.run("scan", "--via", "slurm", "gpu1").assert_refused("needs Slurm's sinfo")
    assert not site.db.exists()
