import sys

import pytest

from tests.lab import machines
from tests.lab.sshd import make_key


def test_the_least_access_will_do(access, sshd, bastion):
    forwarding = f'restrict,port-forwarding,permitopen="*:{sshd.port}"'
    for server, options in ((sshd, 'restrict,from="127.0.0.1"'), (bastion, forwarding)):
        (server.folder / "authorized_keys").unlink()
        server.authorize(server.key, options)
    access.set_up(access.block("Host node", "ProxyJump jump"), access.block("Host jump", server=bastion))
    access.assert_works()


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
