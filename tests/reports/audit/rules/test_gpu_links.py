"""Links between a host's GPUs. A link to a GPU that is away is no finding of its own."""

from itertools import combinations

import pytest

from collector.schema import Link
from tests.lab.views import address, faults, gpu, gpus, night

AMD = {"vendor": "amd", "device_id": "740f", "driver": "amdgpu", "hive_id": "1"}


def hive(count, up, down=0, without=()):
    pairs = [pair for pair in combinations(range(1, count + 1), 2) if pair not in without]
    links = [Link(source=address(a), target=address(b), type="xgmi") for a, b in pairs]
    return [*gpus(count, xgmi_links=count - 1, xgmi_links_up=up, xgmi_links_down=down, **AMD), *links]


def test_a_missing_xgmi_link():
    assert faults(night(hive(8, up=7))) == []
    assert faults(night(hive(8, up=7, without=[(2, 5)]))) == [("missing-link", "link", address(2))]


def test_a_ring_lacks_links_by_design():
    assert faults(night(hive(4, up=2, without=[(1, 3), (2, 4)]))) == []


def test_a_gpu_that_is_away_takes_one_xgmi_link_from_each_other():
    whole, short = night(hive(8, up=7)), hive(7, up=6, down=1)
    assert faults(whole, night(short)) == [("missing-device", "gpu", address(8))]
    worse = gpu(3, xgmi_links=6, xgmi_links_up=5, xgmi_links_down=2, **AMD)
    assert faults(whole, night(short, worse))[1:] == [("missing-link", "gpu.xgmi_links_down", address(3))]


def test_xgmi_links_that_every_gpu_has_disabled_are_a_fault_only_if_they_were_up():
    disabled = night(hive(8, up=6))
    assert faults(disabled) == []
    assert [fault[:2] for fault in faults(night(hive(8, up=7)), disabled)] == [
        ("missing-link", "gpu.xgmi_links_up")
    ]


def test_fewer_nvlinks_than_a_twin_or_than_before():
    assert faults(night(gpus(4, nvlinks=12), gpu(2, nvlinks=10))) == [
        ("missing-link", "gpu.nvlinks", address(2))
    ]
    assert faults(night(gpus(2, nvlinks=10))) == []
    assert faults(night(gpus(2, nvlinks=12)), night(gpus(2, nvlinks=10))) == [
        ("missing-link", "gpu.nvlinks", address(1), address(2))
    ]


@pytest.mark.parametrize(
    ("device_id", "count", "is_sick"),
    [("2901", 4, True), ("2941", 4, True), ("2901", 1, False), ("2331", 4, False)],
)
def test_all_nvlinks_down_where_no_switch_is_on_the_bus(device_id, count, is_sick):
    """A guest's single B200 has no fabric, and H100 cards may have no bridges."""
    assert bool(faults(night(gpus(count, device_id=device_id, nvlinks=0)))) == is_sick


def test_a_lost_gpu_explains_no_link_to_a_switch():
    switched = {"device_id": "2330", "nvlinks": 9, "nvswitch_links": 9}
    assert [field for _, field, *_ in faults(night(gpus(7, **switched)))] == ["gpu", "gpu.nvlinks"]
