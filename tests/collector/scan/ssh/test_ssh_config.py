"""If `ssh HOST` works, `inv scan HOST` does: each set-up is tried with the real ssh too."""

import os
import subprocess

from tests.lab.ssh_access import Access
from tests.lab.sshd import free_port


def test_include_match_and_wildcards(access, site):
    (site.folder / "nodes.conf").write_text(access.block('Match originalhost n*,!new exec "exit 0"'))
    access.set_up(f"Include {site.folder}/*.conf\n", access.block("Host no?e", f"Port {free_port()}"))
    access.assert_works()


def test_a_scan_needs_no_inventory(site, sshd):
    access = Access(site, sshd, "ssh")
    access.config.write_text(access.block("Host gpu*"))
    assert sorted(site.json("scan", "gpu[01-02]")["stored"]) == ["gpu01", "gpu02"]


def test_an_open_control_master_is_a_way_in(access, sshd):
    access.set_up(access.block("Host node", f"ControlPath {sshd.folder}/m"))
    command = ["ssh", "-F", access.config, "-M", "node", "echo up; read line"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as master:
        master.stdout.readline()
        (sshd.folder / "authorized_keys").unlink()
        access.assert_works()


def test_settings_for_a_persons_sessions_are_no_hindrance(access):
    access.set_up(access.block("Host node", "RequestTTY force", "RemoteCommand tmux", "LogLevel QUIET"))
    assert access.site.reasons() == {}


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
