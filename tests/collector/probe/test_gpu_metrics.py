"""The tables follow the declarations in kgd_pp_interface.h, and use none of the probe's offsets."""

import struct

import pytest

from collector.schema import Gpu
from tests.lab import machines
from tests.lab.sysfs import EINVAL, amd_gpu, reads, records

#: The members of revisions 1.7 and 1.8 that come before xgmi_link_status, aligned as C aligns them.
BEFORE_STATES = "@HBB 6H 3Q 7I 4H 2I 5Q 2I 8Q 8Q"
#: The type and count of each attribute of revision 1.9 that comes before it. Its position is its id.
ATTRIBUTES = [("H", 1)] * 6 + [("Q", 1)] * 3 + [("I", 1)] * 7 + [("H", 1)] * 4 + [("I", 1)] * 2
ATTRIBUTES += [("Q", 1)] * 5 + [("I", 1)] * 2 + [("Q", 8)] * 2
TYPES, UNIT = {"H": 2, "I": 4, "Q": 6}, 3 << 24
UNUSED = 0xFFFF
ONE_DOWN = [UNUSED, 1, 1, 1, 1, 1, 1, 0]


def table(revision, states):
    """All other values are 0, so that a wrong offset finds links that are down."""
    links = struct.pack("<8H", *states)
    if revision == 9:
        entries = [(kind, count, bytes(count * struct.calcsize(kind))) for kind, count in ATTRIBUTES]
        entries += [("H", 8, links), ("Q", 1, bytes(8))]
        body = struct.pack("<i", len(entries)) + b"".join(
            struct.pack("<Q", UNIT | TYPES[kind] << 20 | name << 10 | count) + values
            for name, (kind, count, values) in enumerate(entries)
        )
    else:
        body = (bytes(struct.calcsize(BEFORE_STATES) - 4) + links).ljust(
            2204 if revision < 8 else 3868, b"\0"
        )
    return struct.pack("<HBB", 4 + len(body), 1, revision) + body


def links_down(content):
    return records(Gpu, amd_gpu({"gpu_metrics": content}))[0].xgmi_links_down


@pytest.mark.parametrize("revision", [7, 8, 9])
@pytest.mark.parametrize(
    ("states", "down"),
    [([UNUSED] + [1] * 7, 0), (ONE_DOWN, 1), ([0] * 7 + [UNUSED], 7), ([2] * 8, None), ([UNUSED] * 8, None)],
)
def test_link_states(revision, states, down):
    assert links_down(table(revision, states)) == down


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(table(6, ONE_DOWN), id="an older revision"),
        pytest.param(table(10, ONE_DOWN), id="an unknown revision"),
        pytest.param(table(7, ONE_DOWN)[:270], id="cut off"),
        pytest.param(table(9, ONE_DOWN)[:-20], id="packed and cut off"),
        pytest.param(struct.pack("<HBBiQ", 16, 1, 9, 2**31 - 1, 15 << 20 | 1), id="an unknown type"),
        pytest.param(b"", id="empty"),
        pytest.param(EINVAL, id="a failed read"),
    ],
)
def test_a_table_that_says_nothing(content):
    assert links_down(content) is None


def test_a_radeon_is_not_asked():
    assert not any(path.endswith("/gpu_metrics") for path in reads(amd_gpu({}, "744c", "030000")))


def test_a_failed_read_or_another_revision_is_no_drift(site):
    machine = machines.mi300x("node")
    del machine.gpus[2:]
    gpu = machine.gpus[0]
    assert site.observe(machine) == []
    names = ("gpu_metrics", "ras", "aer_dev_fatal", "max_link_speed", "current_link_speed", "config")
    machine.unreadable = {f"{gpu.folder}/{name}" for name in names}
    assert site.observe(machine) == []
    machine.unreadable = set()
    for gpu.metrics_revision in (6, 9):
        assert site.observe(machine) == []
    gpu.xgmi_links_down = 1
    assert [change["field"] for change in site.observe(machine)] == ["gpu.xgmi_links_down"]
