"""Whatever a host does, the scan ends, says why, and keeps the rest."""

import os
import queue
import signal
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from collector.probe.options import Options
from collector.scan import host_by_host
from collector.scan.script import probe_script
from collector.scan.ssh.streams import Stream
from tests.lab import bad_night, machines
from tests.lab.relay import Relay
from tests.lab.sshd import free_port, make_key, public


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(host_by_host, "FIRST_PAUSE_SECONDS", 0.01)


@pytest.mark.parametrize("transport", ["ssh", "openssh"])
def test_each_fault_has_its_own_reason_and_costs_the_others_nothing(site, sshd, transport):
    root = str(site.root(machines.mi300x("node")))
    with bad_night.faults(sshd) as faults:
        hosts = [
            {"name": f"{reason}[1-2]", **settings, "timeout": 6 if reason in bad_night.SLOW else 60}
            for reason, settings in faults.items()
        ]
        settings = sshd.settings() | {"root": root, "transport": transport}
        site.inventory(settings=settings, hosts=["good[1-4]", *hosts])
        result = site.run("scan")
    expected = {f"{reason}{number}": reason for reason in faults for number in (1, 2)}
    expected |= {f"good{number}": "ok" for number in (1, 2, 3, 4)}
    if transport == "openssh":  # ssh does not say how far it has come.
        expected |= {f"{reason}{number}": "timeout" for reason in bad_night.SLOW[:3] for number in (1, 2)}
    assert {row["host"]: row["status"] for row in site.json("hosts")} == expected
    assert result.status == 3
    for reason in faults:
        assert result.err.count(f"{reason}[1-2]") == 1 + (reason == "changed_key")  # Its cure names them.
    assert "pam_access or pam_listfile" in result.err
    assert len(site.json("export", "gpus")) == 4 * 8
    assert site.run("db", "check").status == 0


@pytest.mark.parametrize("transport", ["ssh", "openssh"])
@pytest.mark.parametrize(("drops", "failures"), [(2, {}), (3, {"node": "connection_failed"})])
def test_a_transient_fault_is_tried_twice_more(site, sshd, quick_retries, transport, drops, failures):
    sshd.known_hosts.write_text(f"* {public(sshd.host_keys[0])}\n")
    with Relay(sshd.port, drops=drops) as relay:
        settings = sshd.settings() | {"port": relay.port, "transport": transport}
        del settings["retries"]
        site.inventory(machines.cpu_only("node"), settings=settings)
        assert (site.reasons(), relay.connections) == (failures, 3)


@pytest.mark.parametrize("transport", ["ssh", "openssh"])
def test_a_denied_login_is_not_tried_again(site, sshd, quick_retries, transport):
    sshd.known_hosts.write_text(f"* {public(sshd.host_keys[0])}\n")
    stranger = {"identity_file": str(make_key(site.folder / "stranger")), "transport": transport}
    with Relay(sshd.port) as relay:
        settings = sshd.settings() | stranger | {"port": relay.port, "retries": 5}
        site.inventory(machines.cpu_only("node"), settings=settings)
        assert (site.reasons(), relay.connections) == ({"node": "login_denied"}, 1)


def test_retry_failed_goes_over_the_last_scans_failures(site, sshd):
    fleet = [machines.cpu_only(name) for name in ("a", "b")]
    late = {"name": "late[1-2]", "root": str(site.root(fleet[0]))}
    site.inventory(*fleet, settings=sshd.settings(), hosts=[late | {"port": free_port()}])
    assert site.reasons() == {"late1": "refused", "late2": "refused"}
    site.inventory(*fleet, settings=sshd.settings(), hosts=[late])
    assert sorted(site.json("scan", "--retry-failed")["stored"]) == ["late1", "late2"]
    assert site.run("scan", "--retry-failed").status == 0
    assert sshd.logins() == 4


def test_one_stuck_section_leaves_the_others(site, sshd):
    machine = machines.mi300x("node")
    site.inventory(machine, settings=sshd.settings() | {"timeout": 8})
    stuck = site.folder / "roots/node/sys/class/dmi/id/bios_version"
    stuck.unlink()
    os.mkfifo(stuck)
    assert site.reasons() == {}
    assert site.json("export", "hosts")[0]["bios_version"] is None
    assert [row["vbios"] for row in site.json("export", "gpus")] == [gpu.vbios for gpu in machine.gpus]


def test_a_probe_that_cannot_even_answer_ends_itself(site):
    script = probe_script(Options(root=str(site.root(machines.mi300x("node", "CPX"))), seconds=0.6))
    unread, output = os.pipe2(os.O_NONBLOCK)
    os.write(output, bytes(1 << 22))  # Now it is full.
    os.set_blocking(output, True)
    try:
        probe = subprocess.run([sys.executable, "-"], input=script.encode(), stdout=output, timeout=120)
    finally:
        os.close(unread)
        os.close(output)
    assert probe.returncode == -signal.SIGALRM


def test_the_thread_that_keeps_the_deadlines_never_writes_to_a_bastion():
    closers = queue.SimpleQueue()
    Stream(SimpleNamespace(close=lambda: closers.put(threading.current_thread()))).wake()
    assert closers.get(timeout=120) is not threading.current_thread()


def test_a_match_exec_that_hangs_ends_with_its_host(site):
    held = site.folder / "held"
    os.mkfifo(held)
    (site.folder / ".ssh").mkdir()
    (site.folder / ".ssh/config").write_text(f'Match exec "sleep 600 >{held}"\n')
    site.inventory(settings={"address": "127.0.0.1", "port": free_port(), "timeout": 1}, hosts=["node"])
    with open(os.open(held, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        assert site.reasons() == {"node": "timeout"}
        os.set_blocking(reader.fileno(), True)
        assert reader.read() == b""  # It ends once nobody has it open.
