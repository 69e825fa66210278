"""Set-ups that the real ssh handles, and that paramiko alone would not."""

import sys

import pytest

from tests.lab.ssh_access import PIPE, sign
from tests.lab.sshd import make_key


@pytest.mark.parametrize("access", ["ssh"], indirect=True)
class TestWhatParamikoWouldMiss:
    @pytest.mark.slow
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
