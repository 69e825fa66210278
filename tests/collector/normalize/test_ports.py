"""The files are those of infiniband/core/sysfs.c and net-sysfs.c."""

import json

import pytest

from collector.probe.run import take_capture
from collector.schema import ABSENT, Port
from tests.lab.sysfs import EINVAL, EIO, Sysfs, adapter, records, roce, values


def both_versions(gid, interface="eth0"):
    return [(gid, "IB/RoCE v1", interface), (gid, "RoCE v2", interface)]


LINK_LOCAL, IPV4 = "fe80:0000:0000:0000:0e42:a1ff:fe5b:7c10", "0000:0000:0000:0000:0000:ffff:0a01:0203"
DEFAULT, ADDRESS = both_versions(LINK_LOCAL), both_versions(IPV4)
USUAL = "0 v1 link-local, 1 v2 link-local, 2 v1 IPv4, 3 v2 IPv4"
MOVED = "0 v1 link-local, 1 v2 link-local, 4 v1 IPv4, 5 v2 IPv4"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"phys_state": "5: LinkUp"}, ("LinkUp", 4)),
        ({"phys_state": "5: LinkUp", "rate": "100 Gb/sec (1X NDR)"}, ("LinkUp", 1)),
        ({"phys_state": "2: Polling", "state": "1: DOWN", "rate": "2.5 Gb/sec (1X SDR)"}, ("Polling", None)),
        ({"phys_state": "0: <unknown>", "rate": EINVAL}, (None, None)),
    ],
)
def test_physical_state_and_lanes(files, expected):
    assert values(records(Port, adapter(files))[0], "physical_state lanes") == expected


def test_one_lane_of_ethernet_is_not_counted():
    assert records(Port, adapter({"rate": "25 Gb/sec (1X EDR)"}, layer="Ethernet"))[0].lanes is None


def test_counters():
    names = "link_downed link_error_recovery symbol_error port_rcv_errors local_link_integrity_errors"
    (port,) = records(Port, adapter({f"counters/{name}": n for n, name in enumerate(names.split())}))
    fields = "link_downed link_recoveries symbol_errors receive_errors integrity_errors buffer_overruns"
    assert values(port, fields) == (0, 1, 2, 3, 4, ABSENT)


@pytest.mark.parametrize(
    ("files", "losses"),
    [
        ({"carrier_down_count": 41, "carrier_changes": 81}, 41),
        ({"carrier_changes": 81}, 40),
        ({"carrier_down_count": EINVAL, "carrier_changes": 81}, None),
    ],
)
def test_an_ethernet_link_that_flaps(files, losses):
    assert records(Port, roce(**files))[0].carrier_losses == losses


@pytest.mark.parametrize(
    ("gids", "table"),
    [
        pytest.param(DEFAULT + ADDRESS, USUAL, id="usual"),
        pytest.param(DEFAULT, "0 v1 link-local, 1 v2 link-local", id="no address"),
        pytest.param([*DEFAULT, None, None, *ADDRESS], MOVED, id="a gap"),
        pytest.param(DEFAULT + ADDRESS + both_versions(IPV4[:-1] + "9"), USUAL, id="a second address"),
        pytest.param(DEFAULT + ADDRESS + both_versions(IPV4, "macvlan0"), USUAL, id="a container"),
        pytest.param(
            DEFAULT + both_versions(LINK_LOCAL, "eth0.7") + both_versions(IPV4, "eth0.7"), MOVED, id="a VLAN"
        ),
        pytest.param(both_versions(LINK_LOCAL, "net1"), None, id="a container has the interface"),
        pytest.param(DEFAULT + both_versions(EIO), None, id="a failed read"),
    ],
)
def test_gid_tables(gids, table):
    assert records(Port, roce(gids))[0].roce_gids == table


def test_a_roce_port_is_explained_and_its_addresses_stay_on_the_host(site):
    def observe(gids):
        taken = json.dumps(take_capture(Sysfs(roce(gids, carrier_down_count=3))))
        assert "0a01" not in taken and "7c10" not in taken
        (site.folder / "node.json").write_text(taken)
        return [change["field"] for change in site.ingest("node.json", "--host", "node")]

    assert observe(DEFAULT + ADDRESS) == observe(DEFAULT + both_versions(EIO)) == []
    assert observe([*DEFAULT, None, None, *ADDRESS]) == ["port.roce_gids"]
    assert "gids/4/kind" in site.run("explain", "node", "port.roce_gids").out
    assert "eth0/carrier_down_count" in site.run("explain", "node", "port.carrier_losses").out
    (site.folder / "bug.json").write_text(site.run("export", "capture", "node", "--redact").out)
    site.ingest("bug.json", "--host", "copy")
    assert [port["roce_gids"] for port in site.json("export", "ports", "--all")] == [MOVED] * 2
