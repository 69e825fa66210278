import subprocess

import pytest

from tests.lab import machines
from tests.lab.ssh_access import Access
from tests.lab.sshd import Sshd


@pytest.fixture
def node(site, sshd):
    machine = machines.cpu_only("node")
    site.inventory(machine, settings=sshd.settings())
    return machine


@pytest.fixture(params=["ssh", "openssh"])
def access(request, site, sshd):
    return Access(site, sshd, request.param)


@pytest.fixture
def bastion(access):
    with Sshd(access.sshd.folder / "bastion", "MaxStartups 2") as server:
        access.know(server)
        yield server


@pytest.fixture
def agent(sshd, monkeypatch):
    """Gives a call that adds keys to it."""
    address = sshd.folder / "agent"
    with subprocess.Popen(["ssh-agent", "-D", "-a", address], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        monkeypatch.setenv("SSH_AUTH_SOCK", str(address))
        yield lambda *keys: subprocess.run(["ssh-add", "-q", *keys], check=True)
        process.terminate()
