"""`inv scan` with `fabrics:`, through the real ibnetdiscover against the real ibsim."""

import os

import pytest

from tests.lab import fabric
from tests.lab.fabric import findings

COMPUTE = {"name": "compute", "via": "n[1-2]", "device": "ibsim0"}


@pytest.fixture
def hosts():
    return fabric.hosts(4)


@pytest.fixture
def subnet(hosts):
    return fabric.on_rails(hosts, per_rack=2)


@pytest.fixture
def simulator(site, program, subnet, monkeypatch):
    simulator = fabric.Simulator(program, subnet, site.folder)
    monkeypatch.setenv("PATH", f"{simulator.bin}:{os.environ['PATH']}")
    yield simulator
    simulator.stop()


def mail(site, hosts, **changes):
    site.inventory(*hosts, fabrics=[COMPUTE | changes])
    result = site.run("scan", "--quiet")
    assert result.status == 0, result
    return [line.partition(". See `inv")[0] for line in result.out.splitlines()]


def test_a_silent_leaf_a_dead_leaf_and_a_moved_cable(site, hosts, subnet, simulator):
    assert mail(site, hosts) == []
    cables = site.json("export", "cables")
    assert len(cables) == 24
    leaf = subnet.node_id("leaf-0-1")

    simulator.command(f'Error "{leaf}" 100')
    assert mail(site, hosts) == []
    assert site.json("export", "cables") == cables
    assert "did not reach all" in site.run("audit").err
    simulator.command(f'Error "{leaf}" 0')

    simulator.command(f'Unlink "{leaf}"')
    hosts[2].nics[0].up = hosts[3].nics[0].up = False
    assert mail(site, hosts) == ["leaf-0-1: critical: switch-missing: gone (a leaf of n[3-4])"]

    simulator.command(f'ReLink "{leaf}"')
    hosts[2].nics[0].up = hosts[3].nics[0].up = True
    adapter = subnet.node_id("n2 mlx5_1")
    simulator.command(f'Unlink "{adapter}"[1]')
    simulator.command(f'Link "{adapter}"[1] "{subnet.node_id("leaf-1-1")}"[7]')
    cleared, moved = mail(site, hosts)
    assert cleared.startswith("leaf-0-1: cleared: switch-missing")
    assert moved == "n2: port.switch leaf-1-0 -> leaf-1-1 (0000:91:00.0)"
    assert findings(site) == []


def test_a_walk_that_fails_is_told_once_and_makes_nothing_disappear(site, hosts, simulator):
    mail(site, hosts)
    switches = site.json("export", "switches")
    (line,) = mail(site, hosts, device="mlx5_9")
    assert line.startswith("compute: the fabric could not be walked: from n1: ")
    assert mail(site, hosts, device="mlx5_9") == []
    assert site.run("status").status == 1
    assert (site.json("export", "switches"), findings(site)) == (switches, [])
    assert mail(site, hosts) == ["compute: the fabric can be walked again"]


def test_nothing_is_sent_into_a_fabric_unless_the_inventory_asks(site, hosts, simulator):
    site.inventory(*hosts)
    assert site.run("scan").status == 0
    site.inventory(*hosts, fabrics=[COMPUTE])
    assert site.run("scan", "n3").status == 0
    assert not (site.folder / "calls").exists()
    assert site.json("scan", "n2")["fabrics"][0]["switches"] == 6
    assert (site.folder / "calls").read_text() == "-C ibsim0\n"


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"name": "compute"}, 'no "via"'),
        (COMPUTE | {"via": "m1"}, "m1"),
        (COMPUTE | {"device": "-y 1"}, "not the name of an RDMA device"),
        (COMPUTE | {"port": 0}, "not a port number"),
    ],
)
def test_a_bad_entry_is_refused(site, entry, words):
    site.inventory(hosts=["n1", "n2"], fabrics=[entry])
    site.run("scan").assert_refused("inventory.yaml", words)
