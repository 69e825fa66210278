import pytest

from tests.lab import machines
from tests.lab.maintenance import small


@pytest.fixture
def node(site):
    machine = machines.mi300x("node")
    site.inventory(machine)
    site.observe(machine)
    return machine


@pytest.fixture
def pair(site):
    """Store two nights of two hosts, of which `node` has changed, and return their machines."""
    fleet = small("node"), machines.cpu_only("cpu")
    site.night_of(fleet)
    fleet[0].gpus[0].vbios = "113-NEW"
    site.night_of(fleet)
    return fleet
