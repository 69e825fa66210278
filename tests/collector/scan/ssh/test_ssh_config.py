"""If `ssh HOST` works, `inv scan HOST` does: each set-up is tried with the real ssh too."""

import getpass
import subprocess
import sys
import time

import paramiko
import pytest

from tests.lab import machines
from tests.lab.sshd import Sshd, free_port, make_key, public

#: A ProxyCommand.
PIPE = """
import os, socket, sys, threading
link = socket.create_connection((sys.argv[1], int(sys.argv[2])))
def send():
    while data := os.read(0, 65536):
        link.sendall(data)
    os._exit(0)
threading.Thread(target=send, daemon=True).start()
while data := link.recv(65536):
    sys.stdout.buffer.write(data)
    sys.stdout.flush()
"""


class Access:
    def __init__(self, site, sshd, transport):
        self.site, self.sshd, self.transport = site, sshd, transport
        (site.folder / ".ssh").mkdir()
        self.config, self.known_hosts = site.folder / ".ssh/config", site.folder / ".ssh/known_hosts"
        self.know(sshd)

    def know(self, server):
        with self.known_hosts.open("a") as file:
            file.write(server.known_hosts_line(server.host_keys[0]))

    def block(self, head, *lines, server=None):
        """ssh takes the first value, so `lines` win."""
        server = server or self.sshd
        own = [] if any("IdentityFile" in line for line in lines) else [f"IdentityFile {server.key}"]
        own += ["HostName 127.0.0.1", f"Port {server.port}", f"UserKnownHostsFile {self.known_hosts}"]
        return "\n  ".join([head, *lines, *own]) + "\n"

    def set_up(self, *blocks, hosts="node", **settings):
        self.config.write_text("".join(blocks or [self.block("Host *")]))
        root = str(self.site.root(machines.cpu_only("node")))
        defaults = {"root": root, "transport": self.transport, "retries": 0}
        self.site.inventory(settings=defaults | settings, hosts=[hosts])

    def ssh_works(self):
        command = ["ssh", "-F", self.config, "-o", "BatchMode=yes", "-T", "node", "exit 0"]
        return subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL).returncode == 0

    def assert_works(self):
        assert (self.site.reasons(), self.ssh_works()) == ({}, True)

    def assert_fails(self, reason):
        assert (self.site.reasons(), self.ssh_works()) == ({"node": reason}, False)


@pytest.fixture(params=["ssh", "openssh"])
def access(request, site, sshd):
    return Access(site, sshd, request.param)


@pytest.fixture
def bastion(access):
    with Sshd(access.sshd.folder / "bastion", "MaxStartups 2") as server:
        access.know(server)
        yield server


def sign(authority, key, *options):
    subprocess.run(["ssh-keygen", "-q", "-s", authority, "-I", "lab", *options, f"{key}.pub"], check=True)
    return key.with_name(f"{key.name}-cert.pub")


def test_include_match_and_wildcards(access, site):
    (site.folder / "nodes.conf").write_text(access.block('Match originalhost n*,!new exec "exit 0"'))
    access.set_up(f"Include {site.folder}/*.conf\n", access.block("Host no?e", f"Port {free_port()}"))
    access.assert_works()


def test_a_scan_needs_no_inventory(site, sshd):
    access = Access(site, sshd, "ssh")
    access.config.write_text(access.block("Host gpu*"))
    assert sorted(site.json("scan", "gpu[01-02]")["stored"]) == ["gpu01", "gpu02"]


def test_host_key_alias(access, sshd):
    access.known_hosts.write_text(f"cluster {public(sshd.host_keys[1])}\n")
    access.set_up(access.block("Host node", "HostKeyAlias cluster"))
    access.assert_works()


def test_a_key_that_is_known_without_its_port(access, sshd):
    access.known_hosts.write_text(f"127.0.0.1 {public(sshd.host_keys[0])}\n")
    access.set_up()
    access.assert_works()


def test_nodes_whose_keys_are_never_kept(access):
    access.set_up(access.block("Host node", "UserKnownHostsFile /dev/null", "StrictHostKeyChecking no"))
    access.assert_works()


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


def test_identities_only_keeps_a_full_agent_from_using_up_the_tries(access, site, sshd, agent):
    sshd.restart("MaxAuthTries 2")
    access.know(sshd)
    agent(*(make_key(site.folder / name) for name in "abc"))
    access.set_up()
    access.assert_fails("login_denied")
    access.set_up(access.block("Host node", "IdentitiesOnly yes"))
    access.assert_works()


@pytest.mark.parametrize(("kind", "place"), [("ed25519", "beside"), ("rsa", "beside"), ("ecdsa", "named")])
def test_user_certificates(access, site, sshd, kind, place):
    authority, key = make_key(site.folder / "ca"), make_key(site.folder / "signed", kind)
    sshd.authorize(authority, 'cert-authority,principals="ops"')
    certificate, lines = sign(authority, key, "-n", "ops"), [f"IdentityFile {key}"]
    if place == "named":
        lines.append(f"CertificateFile {certificate.rename(site.folder / 'elsewhere.pub')}")
    access.set_up(access.block("Host node", *lines))
    access.assert_works()


@pytest.mark.parametrize(
    ("options", "revoked", "reason"),
    [
        (["-n", "127.0.0.1"], False, None),
        (["-n", "other"], False, "unknown_key"),
        (["-n", "127.0.0.1", "-V", "-2w:-1w"], False, "unknown_key"),
        (["-n", "127.0.0.1"], True, "changed_key"),
    ],
)
def test_host_certificates(access, site, sshd, options, revoked, reason):
    authority = make_key(site.folder / "ca")
    sshd.restart(f"HostCertificate {sign(authority, sshd.host_keys[1], '-h', *options)}")
    lines = [f"@cert-authority * {public(authority)}", *[f"@revoked * {public(authority)}"] * revoked]
    access.known_hosts.write_text("\n".join(lines) + "\n")
    access.set_up()
    access.assert_fails(reason) if reason else access.assert_works()


def test_replace_keys_takes_the_new_keys_of_named_hosts_only(access, site):
    former = public(make_key(site.folder / "former"))
    access.known_hosts.write_text(f"node {former}\nnode2 {former}\n")
    subprocess.run(["ssh-keygen", "-H", "-f", access.known_hosts], check=True, capture_output=True)
    blocks = (access.block(f"Host {name}", f"HostKeyAlias {name}") for name in ("node", "node2"))
    access.set_up(*blocks, hosts="node,node2")
    site.run("scan", "--replace-keys").assert_refused("name the hosts")
    assert site.reasons("--accept-new-keys") == {"node": "changed_key", "node2": "changed_key"}
    assert site.reasons("node", "--replace-keys") == {}
    assert (site.reasons(), access.ssh_works()) == ({"node2": "changed_key"}, True)


def test_proxy_command(access, site):
    (site.folder / "pipe.py").write_text(PIPE)
    access.set_up(access.block("Host node", f"ProxyCommand {sys.executable} -S {site.folder}/pipe.py %h %p"))
    access.assert_works()
    access.set_up(access.block("Host node", "ProxyCommand sh -c 'echo no tunnel today >&2'"))
    access.assert_fails("connection_failed")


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


def test_the_least_access_will_do(access, sshd, bastion):
    forwarding = f'restrict,port-forwarding,permitopen="*:{sshd.port}"'
    for server, options in ((sshd, 'restrict,from="127.0.0.1"'), (bastion, forwarding)):
        (server.folder / "authorized_keys").unlink()
        server.authorize(server.key, options)
    access.set_up(access.block("Host node", "ProxyJump jump"), access.block("Host jump", server=bastion))
    access.assert_works()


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


def test_no_password_is_asked_for(access, site, sshd, monkeypatch):
    sshd.restart("PasswordAuthentication yes")
    access.know(sshd)
    monkeypatch.setenv("SSH_ASKPASS", sshd.script("ask", f"touch {site.folder}/asked"))
    monkeypatch.setenv("SSH_ASKPASS_REQUIRE", "force")
    locked = make_key(site.folder / "locked", passphrase="a long secret")
    sshd.authorize(locked)
    access.set_up(access.block("Host node", f"IdentityFile {locked}"))
    assert site.reasons() == {"node": "login_denied"}
    assert not (site.folder / "asked").exists()


@pytest.mark.parametrize("shell", ["bash", "dash", "tcsh", "fish"])
def test_login_shells(site, sshd, program, shell):
    key = make_key(site.folder / "key")
    login = sshd.script("login", f'PATH={sshd.bin} exec {program(shell)} -c "$SSH_ORIGINAL_COMMAND"')
    sshd.authorize(key, f'command="{login}"')
    settings = sshd.settings() | {"identity_file": str(key), "root": str(site.root(machines.cpu_only("n")))}
    hosts = ["found", {"name": "named", "python": sys.executable}, {"name": "only", "python": "python9"}]
    site.inventory(settings=settings, hosts=hosts)
    assert site.reasons() == {"only": "no_python"}


@pytest.mark.parametrize("name", ["-oProxyCommand=true", "a;true", "$(true)", "a`true`", "a b", "a%h"])
def test_a_host_name_is_data(site, name):
    site.run("scan", "--", name).assert_refused()


@pytest.fixture
def agent(sshd, monkeypatch):
    """Gives a call that adds keys to it."""
    address = sshd.folder / "agent"
    with subprocess.Popen(["ssh-agent", "-D", "-a", address], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        monkeypatch.setenv("SSH_AUTH_SOCK", str(address))
        yield lambda *keys: subprocess.run(["ssh-add", "-q", *keys], check=True)
        process.terminate()


@pytest.mark.parametrize("access", ["ssh"], indirect=True)
class TestWhatParamikoWouldMiss:
    @pytest.mark.parametrize("kind", ["ed25519", "rsa"])
    @pytest.mark.parametrize("place", ["agent", "beside", "named"])
    def test_a_certificate_whose_key_is_in_the_agent(self, access, site, sshd, agent, kind, place):
        authority, key = make_key(site.folder / "ca"), make_key(site.folder / "signed", kind)
        sshd.authorize(authority, 'cert-authority,principals="ops"')
        agent(key)
        certificate, lines = sign(authority, key, "-n", "ops"), [f"IdentityFile {key}"]
        if place == "agent":
            agent(key)
            agent("-dk", key)  # It keeps only the certificate.
            key.with_suffix(".pub").unlink()
            certificate.unlink()
        if place == "named":
            lines.append(f"CertificateFile {certificate.rename(site.folder / 'elsewhere.pub')}")
        key.unlink()
        access.set_up(access.block("Host node", *lines))
        access.assert_works()

    def test_an_empty_certificate_leaves_its_key_usable(self, access, sshd):
        sshd.key.with_name(f"{sshd.key.name}-cert.pub").touch()
        access.set_up()
        access.assert_works()

    def test_a_banner_that_mentions_slurm_is_no_refusal(self, access, site, sshd):
        (site.folder / "banner").write_text("Users need a job here: see pam_slurm_adopt.\n")
        sshd.restart(f"Banner {site.folder / 'banner'}")
        access.know(sshd)
        keys = make_key(site.folder / "other"), sshd.key
        access.set_up(access.block("Host node", *(f"IdentityFile {key}" for key in keys)))
        access.assert_works()

    def test_hosts_of_one_name_whose_keys_are_never_kept(self, access, bastion):
        lines = "HostKeyAlias node", "UserKnownHostsFile /dev/null", "StrictHostKeyChecking no"
        blocks = access.block("Host node", *lines), access.block("Host other", *lines, server=bastion)
        access.set_up(*blocks, hosts="node,other")
        access.assert_works()

    def test_tokens_in_a_proxy_jump(self, access, bastion):
        access.set_up(
            access.block("Host node", "ProxyJump %r@%n-jump"), access.block("Host node-jump", server=bastion)
        )
        access.assert_works()

    def test_a_proxy_command_runs_in_the_users_shell(self, access, site, program, monkeypatch):
        monkeypatch.setenv("SHELL", str(program("bash")))
        (site.folder / "pipe.py").write_text(PIPE)
        access.set_up(
            access.block("Host node", f"ProxyCommand {sys.executable} -S {site.folder}/pipe.py {{%h,%p}}")
        )
        access.assert_works()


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
