"""Ingesting the output of clush and pdsh."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from collector.ingest import reader
from tests.lab import machines
from tests.lab.fan_out import observations, reasons, text_of


def gpu_counts(site):
    return {row["host"]: row["gpu_count"] for row in site.json("export", "hosts")}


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
    assert (
        result.status == 2
        and "a: no capture; the host's output ended with: sh: python3: not found" in result.err
    )
    Path("out").write_text(f"b: {text_of('b')[:900]}\n{tool}: b: command timeout\n")
    (failure,) = site.json("ingest", "out")["failed"]
    assert "cut off" in failure["detail"] and "command timeout" in failure["detail"]


@pytest.mark.slow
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
