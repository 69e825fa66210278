from datetime import timedelta

import pytest

from collector.capture import Observation
from tests.lab import machines
from tests.lab.observations import DOWN, START, taken


@pytest.fixture(scope="module")
def nights():
    """Among them a rollout, a GPU that goes and comes back, a value that cannot be read, and an outage."""
    fleet = [machines.instinct(f"gpu{number}", "740f", "MI210") for number in range(4)]
    found = []

    def night(down=()):
        at = START + timedelta(days=len(found))
        found.append(
            [Observation(each.name, at, DOWN if each.name in down else taken(each)) for each in fleet]
        )

    night()
    gone = fleet[0].gpus.pop()
    fleet[1].driver_loaded = False
    night(down=["gpu2"])
    gone.vbios, fleet[1].driver_loaded = "113-NEW", True
    fleet[0].gpus.append(gone)
    for machine in fleet[:3]:
        machine.upgrade_driver("6.10.5")
    night()
    return found
