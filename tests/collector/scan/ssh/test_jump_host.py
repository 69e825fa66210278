import getpass
import queue
import sys
import threading
import time
from types import SimpleNamespace

import paramiko
import pytest

from collector.scan.ssh.streams import Stream
from tests.lab.ssh_access import PIPE
from tests.lab.sshd import free_port, make_key


def test_the_thread_that_keeps_the_deadlines_never_writes_to_a_bastion():
    closers = queue.SimpleQueue()
    Stream(SimpleNamespace(close=lambda: closers.put(threading.current_thread()))).wake()
    assert closers.get(timeout=120) is not threading.current_thread()


def test_proxy_command(access, site):
    (site.folder / "pipe.py").write_text(PIPE)
    access.set_up(access.block("Host node", f"ProxyCommand {sys.executable} -S {site.folder}/pipe.py %h %p"))
    access.assert_works()
    access.set_up(access.block("Host node", "ProxyCommand sh -c 'echo no tunnel today >&2'"))
    access.assert_fails("connection_failed")


@pytest.mark.slow
@pytest.mark.parametrize("jumps", ["outer", "outer,{user}@inner:{port}", "nested"])
def test_proxy_jump(access, sshd, bastion, jumps):
    access.set_up(
        access.block("Host node", "ProxyJump " + jumps.format(user=getpass.getuser(), port=bastion.port)),
        f"Host inner\n  User nobody\n  Port {free_port()}\n",
        access.block("Host nested", "ProxyJump outer", server=bastion),
        access.block("Host outer inner", server=bastion),
    )
    access.assert_works()
    assert (sshd.logins(), bastion.logins()) == (2, 2 if jumps == "outer" else 4)


@pytest.mark.parametrize("access", ["ssh"], indirect=True)
class TestManyHostsBehindABastion:
    def test_they_share_a_few_connections(self, access, sshd, bastion):
        blocks = access.block("Host n*", "ProxyJump jump"), access.block("Host jump", server=bastion)
        access.set_up(*blocks, hosts="n[01-24]")
        assert access.site.reasons() == {}
        assert sshd.logins() == 24
        assert bastion.logins() <= 2
        assert "MaxStartups" not in bastion.log.read_text()

    def test_data_that_is_overtaken_by_a_close_costs_no_other_host(self, access, bastion, monkeypatch):
        close = paramiko.Channel.close

        def close_and_send(channel):
            was_open = not channel.closed
            close(channel)
            if was_open and channel.get_transport().getpeername()[1] == bastion.port:
                time.sleep(0.1)
                late = paramiko.Message()
                late.add_byte(paramiko.common.cMSG_CHANNEL_DATA)
                late.add_int(channel.remote_chanid)
                late.add_string(b"late")
                channel.transport._send_user_message(late)

        monkeypatch.setattr(paramiko.Channel, "close", close_and_send)
        blocks = access.block("Host n*", "ProxyJump jump"), access.block("Host jump", server=bastion)
        access.set_up(*blocks, hosts="n[1-3]")
        assert (access.site.reasons("--workers", 1), bastion.logins()) == ({}, 1)

    def test_a_denied_login_there_is_tried_once(self, access, sshd, bastion):
        jump = access.block("Host jump", f"IdentityFile {sshd.key}", server=bastion)
        access.set_up(access.block("Host n*", "ProxyJump jump"), jump, hosts="n[01-24]", retries=2)
        assert "n[01-24]: at the jump host jump: login denied" in access.site.run("scan").err
        assert bastion.log.read_text().count("authenticating user") <= 1

    def test_one_that_is_down_leaves_the_others(self, access, bastion):
        down = access.block("Host n2", f"Port {free_port()}", "ProxyJump jump")
        blocks = access.block("Host n*", "ProxyJump jump"), access.block("Host jump", server=bastion)
        access.set_up(down, *blocks, hosts="n[1-3]")
        assert access.site.reasons() == {"n2": "unreachable"}


def test_a_proxy_command_that_runs_out_of_tries_is_not_run_again(access, site, bastion):
    bastion.restart("MaxAuthTries 1")
    access.know(bastion)
    keys = (f"IdentityFile {make_key(site.folder / name)}" for name in "ab")
    node = access.block("Host node", f"ProxyCommand ssh -F {access.config} -W %h:%p jump")
    access.set_up(node, access.block("Host jump", *keys, server=bastion), retries=1)
    assert site.reasons() == {"node": "login_denied"}
    assert bastion.log.read_text().count("maximum authentication attempts") <= 1


def test_a_jump_hosts_changed_key_does_not_cost_a_host_its_own(access, site, sshd, bastion):
    lines = sshd.known_hosts_line(sshd.host_keys[0]) + bastion.known_hosts_line(sshd.host_keys[0])
    access.known_hosts.write_text(lines)
    access.set_up(access.block("Host node", "ProxyJump jump"), access.block("Host jump", server=bastion))
    result = site.run("scan", "node", "--replace-keys")
    assert access.known_hosts.read_text() == lines
    assert "at the jump host" in result.err
