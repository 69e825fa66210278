"""Fan-out by other engines: the real Slurm, clush and pdsh, and spools of captures."""

import contextlib
import json
import os
import re
import shlex
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest

from collector import capture
from collector.ingest import reader
from collector.inventory.model import Target
from collector.probe.options import Options
from collector.scan.fanout import FanOut
from collector.scan.script import probe_script
from collector.scan.slurm import srun
from collector.scan.transport import ScanSettings
from tests import PROJECT
from tests.lab import machines, roots
from tests.lab.slurm import Slurm, wait_for
from tests.site import INV

MANUAL = PROJECT / "docs/site/slurm.md"
NODES = ["gpu1", "gpu2", "gpu3"]


def observations(site):
    with contextlib.closing(sqlite3.connect(site.db)) as connection:
        return connection.execute("SELECT count(*) FROM observations").fetchone()[0]


def reasons(answer):
    return {failure["host"]: failure["reason"] for failure in answer["failed"]}


def gpu_counts(site):
    return {row["host"]: row["gpu_count"] for row in site.json("export", "hosts")}


def text_of(name, **changed):
    return json.dumps(roots.capture(machines.cpu_only(name)) | changed, sort_keys=True, separators=(",", ":"))


def test_labelled_lines_are_sorted_out(site, monkeypatch):
    text = text_of("clone")
    monkeypatch.setattr(reader, "MAX_CAPTURE_BYTES", len(text))  # It bounds a host, not the fleet.
    lines = [
        "a: Welcome: {to} a",
        "no label",
        "c: sh: python3: not found",
        "clush: c: exited with exit code 127",
    ]
    for start in range(0, len(text), 500):
        lines += [f"{host}: {text[start : start + 500]}" for host in ("a", "b")]
    lines += [f"d: {text[:900]}", "b: bye", "pdsh@login: e: ssh exited with exit code 255", "../x: hello"]
    Path("out").write_text("\r\n".join(lines))
    result = site.run("ingest", "out", "--format", "json")
    answer = json.loads(result.out)
    assert (result.status, answer["stored"], observations(site)) == (3, ["a", "b"], 2)
    assert reasons(answer) == {"c": "probe_failed", "d": "bad_answer", "e": "probe_failed"}
    assert "python3: not found" in answer["failed"][0]["detail"]
    site.run("ingest", "out", "--host", "a").assert_refused("several hosts")


def test_no_capture_is_passed_over_for_its_label(site):
    text = text_of("clone")
    Path("out").write_text(f"\x1b[94ma: \x1b[0m{text}\nb:\N{NO-BREAK SPACE}{text}\n", "utf-8")
    result = site.run("ingest", "out", "--format", "json")
    assert (result.status, json.loads(result.out)["stored"]) == (3, ["a"])
    assert "line 2 has a capture" in result.err


def test_what_a_host_says_on_standard_error_may_come_between_its_pieces(site):
    text = text_of("clone")
    lines = [f"a: {text[start : start + 2000]}" for start in range(0, len(text), 2000)]
    for place in (-1, 2, 1):
        lines.insert(place, "a: Warning: Permanently added 'a' to the list of known hosts.")
    Path("out").write_text("\n".join([*lines, "a: bye"]))
    assert site.json("ingest", "out")["stored"] == ["a"]


@pytest.mark.parametrize("tool", ["clush", "pdsh@login"])
def test_output_with_no_whole_capture_says_why_of_each_host(site, tool):
    lines = ["a: sh: python3: not found", f"{tool}: a: exited with exit code 127"]
    Path("out").write_text("\n".join(lines))
    result = site.run("ingest", "out")
    assert result.status == 2 and "a: no capture; it ended with: sh: python3: not found" in result.err
    Path("out").write_text(f"b: {text_of('b')[:900]}\n{tool}: b: command timeout\n")
    (failure,) = site.json("ingest", "out")["failed"]
    assert "cut off" in failure["detail"] and "command timeout" in failure["detail"]


def test_a_spool_with_nothing_finished_says_so(site):
    Path("spool").mkdir()
    site.run("ingest", "spool").assert_refused("no finished capture")
    Path("spool/.gpu1.4242").write_text(text_of("gpu1")[:900])
    site.run("ingest", "spool").assert_refused("no finished capture")


def test_a_file_that_is_half_written_is_stored_once_it_is_whole(site):
    Path("spool").mkdir()
    text = text_of("clone")
    Path("spool/a@1.json").write_text(text)
    for size, status in ((0, 3), (5, 3), (len(text) - 1, 3), (len(text), 0)):
        Path("spool/b@1.json").write_text(text[:size])
        assert (site.run("ingest", "spool").status, observations(site)) == (status, 1 if status else 2)


def test_a_scan_over_ssh_does_not_load_the_slurm_modules(site):
    site.inventory(machines.cpu_only("node"))
    imported = site.spawn("scan", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).err
    assert "collector.scan.fanout" in imported and "collector.scan.slurm" not in imported


@pytest.mark.parametrize("tool", ["clush", "pdsh"])
def test_the_real_tool(site, sshd, program, tool):
    script = site.run("probe", "--script", "--root", site.root(machines.mi300x("node"))).out
    Path("probe.py").write_text(script)
    sshd.script("python3", f'echo "Welcome: to the cluster"; exec {sys.executable} "$@"')
    sshd.script("fold", 'exec fold "$@"')
    Path("config").write_text(
        f"Host gpu3\nUser nobody\nHost *\nHostName 127.0.0.1\nPort {sshd.port}\nIdentityFile {sshd.key}\n"
        f"UserKnownHostsFile {sshd.known_hosts}\nBatchMode yes\nKexAlgorithms curve25519-sha256\n"
    )
    options = shlex.join(["-F", str(site.folder / "config")])
    if tool == "clush":
        command = [Path(sys.executable).with_name("clush"), "-t", "120", f"-o{options}"]
        command += ["-w", "gpu[1-3]", "python3", "-"]
    else:
        command = [program("pdsh"), "-R", "ssh", "-w", "gpu[1-3]"]
        command += [f"python3 {site.folder}/probe.py | fold -b -w 2000"]
    output = subprocess.run(
        command,
        input=script,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | {"PDSH_SSH_ARGS_APPEND": options},
    ).stdout
    result = site.spawn("ingest", "-", "--format", "json", input=output)
    assert (result.status, reasons(json.loads(result.out))) == (3, {"gpu3": "probe_failed"})
    assert gpu_counts(site) == {"gpu1": 8, "gpu2": 8}


def test_a_spool(site):
    spool = site.folder / "spool"
    (spool / "older").mkdir(parents=True)
    files = {
        "a@1.json": text_of("clone", taken_at=1_700_000_000),
        "a@2.json": text_of("clone", taken_at=1_700_000_300),
        "ahead.json": text_of("b", taken_at=time.time() + 86400),
        "cut.json": text_of("c")[:900],
        **dict.fromkeys([".d.json", "d.json.tmp", "older/d.json"], text_of("d")),
    }
    for name, text in files.items():
        (spool / name).write_text(text)
    os.mkfifo(spool / "pipe")
    for _ in range(2):
        answer = site.json("ingest", "spool")
        assert (set(answer["stored"]), observations(site)) == ({"a", "b"}, 3)
        assert [refusal["path"] for refusal in answer["refused"]] == ["spool/cut.json"]
    assert all((spool / name).read_text() == text for name, text in files.items())


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    (folder / "spool").mkdir()
    root = roots.write(machines.cpu_only("clone"), folder / "root")
    (folder / "probe.py").write_text(probe_script(Options(str(root))))
    return folder


@pytest.fixture(scope="module")
def namespaces(program):
    if os.geteuid() or subprocess.run([program("unshare"), "--net", "true"]).returncode:
        pytest.skip("Slurm runs as root, in a network namespace of its own")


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


def test_a_node_that_is_taken_meanwhile_costs_only_itself(site, slurm, shared, monkeypatch):
    monkeypatch.setattr(srun, "MAX_QUEUE_SECONDS", 1)
    known = capture.from_document(roots.capture(machines.cpu_only("clone")))
    fan_out = FanOut(ScanSettings(64), "slurm")
    slurm.occupy("gpu1", "-c2", "--mem=100")
    targets = [Target(name, root=str(shared / "root")) for name in NODES[:2]]
    results = fan_out.scan(targets, dict.fromkeys(NODES, known.digests))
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
