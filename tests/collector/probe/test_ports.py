"""A counter that firmware refuses puts an error in the kernel's log each time that it is read."""

import pytest

from collector.schema import ABSENT, Port
from tests.lab.node import PORT_COUNTERS
from tests.lab.sysfs import EACCES, EINVAL, adapter, reads, records

VPD = b"\x82\x0a\x00ConnectX-7\x90\x1e\x00VA\x1bMLX:MN=MLNX:SMDL=SW_MNG:V=1\x78"


def counters(content):
    return {f"counters/{name}": content for name in PORT_COUNTERS}


def functions(count, content, **own_files):
    each = (adapter(counters(content), f"0000:10:00.{number}", **own_files) for number in range(count))
    return {path: text for files in each for path, text in files.items()}


@pytest.mark.parametrize(
    ("files", "count", "link_downed"),
    [
        pytest.param(functions(2, 3, vpd=EACCES), 12, 3, id="two ports, without root"),
        pytest.param(functions(1, 3, vpd=VPD.replace(b"SMDL", b"MODL")), 6, 3, id="an adapter, with root"),
        pytest.param(functions(1, EINVAL, vpd=VPD), 0, ABSENT, id="Fabric Manager's, with root"),
        pytest.param(functions(4, EINVAL, vpd=EACCES), 0, ABSENT, id="Fabric Manager's, without"),
        pytest.param(functions(1, EINVAL), 1, None, id="refused"),
        pytest.param(functions(1, "N/A (no PMA)"), 1, None, id="refused, by an older kernel"),
        pytest.param(adapter(counters(3) | {"state": "1: DOWN"}), 0, None, id="down"),
        pytest.param(adapter(counters(3) | {"state": "2: INIT"}), 0, None, id="no subnet manager"),
        pytest.param(adapter(counters(3), layer="Ethernet"), 0, None, id="Ethernet"),
    ],
)
def test_which_counters_are_read(files, count, link_downed):
    assert sum("/counters/" in path for path in reads(files)) == count
    assert {port.link_downed for port in records(Port, files)} == {link_downed}


@pytest.mark.parametrize(
    "files", [adapter({}, device_id="1003", vpd=VPD), adapter({"state": "1: DOWN"}, vpd=VPD), functions(4, 0)]
)
def test_product_data_is_read_only_where_it_can_decide(files):
    assert [path for path in reads(files) if path.endswith("/vpd")] == []
