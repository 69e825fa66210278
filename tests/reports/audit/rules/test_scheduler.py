"""What a scheduler offers, against what the host has."""

import pytest

from collector.inventory.model import Expectation, Offer
from collector.schema import Scheduler
from tests.lab.views import GIB, faults, gpu, gpus, night

MISSING = [("offered-gpu-missing", "scheduler.gpus")]


def offering(**values):
    return Scheduler(**{"name": "slurm", "state": "in service", "replicas": 1} | values)


@pytest.mark.parametrize(
    ("first_gpu", "offered", "is_too_many"),
    [
        ({}, 1, False),
        ({}, 2, False),
        ({}, 3, True),
        ({"vendor": "amd", "device_id": "74a1", "driver": "amdgpu", "partitions": 8}, 9, False),
        ({"vendor": "amd", "device_id": "74a1", "driver": "amdgpu", "partitions": 2}, 9, True),
        ({"mig_mode": True, "mig_layout": "7 x 1g.10gb"}, 8, False),
        ({"mig_mode": True, "mig_layout": "7 x 1g.10gb"}, 9, True),
        ({"mig_mode": True}, 9, False),
    ],
)
def test_partitions_and_mig_devices_count_as_gpus(first_gpu, offered, is_too_many):
    found = faults(night(gpu(1, **first_gpu), gpu(2), offering(gpus=offered)))
    assert found == (MISSING if is_too_many else [])


@pytest.mark.parametrize(("offered", "is_too_many"), [(8, False), (3, True)])
def test_an_exact_multiple_may_be_time_slicing(offered, is_too_many):
    found = faults(night(gpus(2), offering(name="kubernetes", gpus=offered, replicas=None)))
    assert found == (MISSING if is_too_many else [])


def test_a_loss_is_one_finding_until_it_is_expected():
    nights = night(gpus(2)), night(gpus(1))
    offer = Offer(gpus=2, sliced=None, cpus=None, memory_bytes=None)
    assert [rule for rule, *_ in faults(*nights, configured_offer=offer)] == ["missing-device"]
    expectations = [Expectation(["n1"], "host.gpu_count", ["1"])]
    assert MISSING[0] in faults(*nights, configured_offer=offer, expectations=expectations)


@pytest.mark.parametrize(
    ("values", "field"),
    [
        ({"cpus": 16, "memory_bytes": 512 * GIB}, None),
        ({"cpus": 32}, "scheduler.cpus"),
        ({"memory_bytes": 513 * GIB}, None),  # Slurm has let that pass.
        ({"memory_bytes": 513 * GIB, "state": "drained"}, "scheduler.memory_bytes"),
        ({"memory_bytes": 576 * GIB}, "scheduler.memory_bytes"),
    ],
)
def test_cpus_and_memory(values, field):
    found = faults(night(offering(**values), cpu_threads=16, memory_bytes=512 * GIB))
    assert found == ([("offered-too-much", field)] if field else [])


@pytest.mark.parametrize(("device_id", "is_too_much"), [("2342", False), ("2331", True)])
def test_a_gh200_may_offer_the_memory_of_its_gpu(device_id, is_too_much):
    records = gpu(device_id=device_id, memory_bytes=96 * GIB), offering(memory_bytes=576 * GIB)
    assert bool(faults(night(*records, memory_bytes=512 * GIB))) == is_too_much


@pytest.mark.parametrize(("state", "is_withheld"), [("in service", True), ("down", False)])
def test_a_gpu_that_the_device_plugin_withholds(state, is_withheld):
    found = faults(night(gpus(2), offering(name="kubernetes", state=state, gpus=2, gpus_withheld=1)))
    assert found == ([("gpu-withheld", "scheduler.gpus_withheld")] if is_withheld else [])
