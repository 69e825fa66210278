import subprocess

import pytest

from collector.scan.ssh.identities import load_key
from tests.lab import machines
from tests.lab.ssh_access import sign
from tests.lab.sshd import free_port, make_key, public


class TestLogin:
    def without_key(self, site, sshd):
        settings = sshd.settings()
        del settings["identity_file"]
        site.inventory(machines.cpu_only("node"), settings=settings)

    def test_an_agent(self, site, sshd, monkeypatch):
        self.without_key(site, sshd)
        assert site.reasons() == {"node": "login_denied"}
        address = sshd.folder / "agent"
        with subprocess.Popen(["ssh-agent", "-D", "-a", address], stdout=subprocess.PIPE) as agent:
            try:
                agent.stdout.readline()
                monkeypatch.setenv("SSH_AUTH_SOCK", str(address))
                subprocess.run(["ssh-add", "-q", make_key(site.folder / "other"), sshd.key], check=True)
                assert site.reasons() == {}
            finally:
                agent.terminate()

    @pytest.mark.parametrize("kind", ["rsa", "ecdsa"])
    def test_a_default_key(self, site, sshd, kind):
        self.without_key(site, sshd)
        (site.folder / ".ssh").mkdir()
        sshd.authorize(make_key(site.folder / f".ssh/id_{kind}", kind))
        assert site.reasons() == {}

    def test_keys_without_a_comment(self, site, sshd):
        """Whether paramiko can parse one depends on its length: about half of these trip it."""
        keys = [make_key(site.folder / f"key{number}", "ecdsa") for number in range(16)]
        assert [load_key(key).get_base64() for key in keys] == [public(key).split()[1] for key in keys]

    def test_a_passphrase_is_never_asked_for(self, site, sshd):
        key = make_key(site.folder / "locked", passphrase="a long secret")
        site.inventory(machines.cpu_only("node"), settings=sshd.settings() | {"identity_file": str(key)})
        assert "add it to an ssh-agent" in site.run("scan").err

    def test_ssh_config_fills_in_what_the_inventory_leaves_out(self, site, sshd):
        (site.folder / ".ssh").mkdir()
        (site.folder / ".ssh/config").write_text(
            f"Host node\n HostName 127.0.0.1\n Port {free_port()}\n IdentityFile {sshd.key}\n"
            f" UserKnownHostsFile {sshd.known_hosts}\n"
        )
        site.inventory(machines.cpu_only("node"), settings={"port": sshd.port})
        assert site.reasons() == {}


def test_identities_only_keeps_a_full_agent_from_using_up_the_tries(access, site, sshd, agent):
    sshd.restart("MaxAuthTries 2")
    access.know(sshd)
    agent(*(make_key(site.folder / name) for name in "abc"))
    access.set_up()
    access.assert_fails("login_denied")
    access.set_up(access.block("Host node", "IdentitiesOnly yes"))
    access.assert_works()


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "place"), [("ed25519", "beside"), ("rsa", "beside"), ("ecdsa", "named")])
def test_user_certificates(access, site, sshd, kind, place):
    authority, key = make_key(site.folder / "ca"), make_key(site.folder / "signed", kind)
    sshd.authorize(authority, 'cert-authority,principals="ops"')
    certificate, lines = sign(authority, key, "-n", "ops"), [f"IdentityFile {key}"]
    if place == "named":
        lines.append(f"CertificateFile {certificate.rename(site.folder / 'elsewhere.pub')}")
    access.set_up(access.block("Host node", *lines))
    access.assert_works()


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
