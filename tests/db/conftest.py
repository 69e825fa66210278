import pytest

from tests.lab import machines
from tests.lab.archives import is_url
from tests.lab.maintenance import small


@pytest.fixture
def node(site):
    machine = machines.mi300x("node")
    site.inventory(machine)
    site.observe(machine)
    return machine


@pytest.fixture(scope="module")
def built():
    return {}


@pytest.fixture
def pair(site, built):
    """Two nights of two hosts, of which `node` has changed."""
    fleet = small("node"), machines.cpu_only("cpu")
    is_built = built and not is_url(site.db)
    if not is_built:
        site.night_of(fleet)
    fleet[0].gpus[0].vbios = "113-NEW"
    if is_built:
        site.db.write_bytes(built["archive"])
    else:
        site.night_of(fleet)
        if not is_url(site.db):
            built["archive"] = site.db.read_bytes()
    site.nights = 2
    return fleet
