import subprocess
import sys

import pytest

from tests import PROJECT
from tests.lab import machines
from tests.lab.ssh_access import sign
from tests.lab.sshd import make_key, public


def test_a_first_scan_with_half_the_keys_unknown(site, sshd):
    (site.folder / "empty").touch()
    hosts = [{"name": name, "root": str(site.root(machines.cpu_only(name)))} for name in ("known", "new")]
    hosts[1]["known_hosts"] = "empty"
    site.inventory(settings=sshd.settings(), hosts=hosts)
    result = site.run("scan")
    assert result.status == 3
    assert result.err.startswith("new: host key is unknown; to trust it, scan with --accept-new-keys\n")
    result = site.run("scan", "--accept-new-keys")
    assert result == (0, "", "scan:2  2 hosts stored in inventory.db, 0 failed, 0 changes\n")


class TestHostKeys:
    def test_an_unknown_key_is_refused_until_it_is_accepted(self, site, sshd, node):
        sshd.known_hosts.write_text("other ssh-ed25519 AAAA")
        assert site.reasons() == {"node": "unknown_key"}
        assert "Accepted" not in sshd.log.read_text()
        assert site.reasons("--accept-new-keys") == {}
        assert sshd.known_hosts.read_text() == "other ssh-ed25519 AAAA\n" + sshd.known_hosts_line(
            sshd.host_keys[0]
        )
        assert site.reasons() == {}

    @pytest.mark.parametrize("kind", ["ed25519", "rsa"])
    def test_a_changed_key_is_always_refused(self, site, sshd, node, kind):
        line = sshd.known_hosts_line(make_key(site.folder / "former", kind))
        sshd.known_hosts.write_text(line)
        assert site.reasons("--accept-new-keys") == {"node": "changed_key"}
        assert sshd.known_hosts.read_text() == line
        assert "Accepted" not in sshd.log.read_text()

    def test_a_revoked_key_is_always_refused(self, site, sshd, node):
        sshd.known_hosts.write_text(f"@revoked * {public(sshd.host_keys[0])}\n")
        assert site.reasons("--accept-new-keys") == {"node": "changed_key"}

    def test_a_hashed_entry_for_the_servers_second_key_will_do(self, site, sshd, node):
        sshd.known_hosts.write_text(sshd.known_hosts_line(sshd.host_keys[1]))
        subprocess.run(["ssh-keygen", "-H", "-f", sshd.known_hosts], check=True, capture_output=True)
        assert site.reasons() == {}

    @pytest.mark.parametrize(
        ("names", "failures"), [("[127.0.0.*]:*", {}), ("*,!*127.0.0.1*", {"node": "unknown_key"})]
    )
    def test_patterns(self, site, sshd, node, names, failures):
        sshd.known_hosts.write_text(f"{names} {public(sshd.host_keys[0])}\n")
        assert site.reasons() == failures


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


@pytest.mark.slow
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


def test_scans_that_replace_keys_at_once_lose_no_entry(tmp_path):
    code = """
import sys, pathlib
from collector.scan.ssh.known_hosts import HostKey, KnownHosts
file = KnownHosts(pathlib.Path(sys.argv[1]))
for number in range(150):
    file.forget(name := f"{sys.argv[2]}{number}")
    file.add_if_new(name, HostKey("ssh-ed25519", "new"), hashed=False)
"""
    names = [f"{start}{number}" for start in "abc" for number in range(150)]
    (path := tmp_path / "known_hosts").write_text("".join(f"{name} ssh-ed25519 old\n" for name in names))
    scans = [subprocess.Popen([sys.executable, "-c", code, path, start], cwd=PROJECT) for start in "abc"]
    assert [scan.wait() for scan in scans] == [0] * 3
    assert sorted(path.read_text().splitlines()) == sorted(f"{name} ssh-ed25519 new" for name in names)
