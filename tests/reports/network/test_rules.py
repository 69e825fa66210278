"""The four rules for fabrics, each beside the healthy fabric that looks most like a sick one."""

import random

import pytest

from tests.lab import fabric
from tests.lab.fabric import findings, ingest


@pytest.fixture
def subnet():
    return fabric.on_rails(fabric.names(8))


def judged(site, subnet):
    ingest(site, subnet.text(), 1)
    return findings(site)


def test_a_healthy_fabric_has_no_finding_and_creates_no_host(site, subnet):
    assert judged(site, subnet) == []
    assert site.run("audit").status == 0
    assert site.json("hosts") == []


def test_a_leaf_with_fewer_uplinks_than_its_equals(site, subnet):
    subnet.unplug(("leaf-1-0", 33))
    assert judged(site, subnet) == [("missing-uplinks", "leaf-1-0")]
    (row,) = site.json("audit")["fabric"]
    assert (row["value"], row["expected"], row["detail"]) == (
        3,
        4,
        "similar leaves have more uplinks to spine2",
    )
    assert (row["severity"], row["hosts"]) == ("warning", ["n1", "n2", "n3", "n4"])
    assert site.run("audit", "--format", "nodeset")[:2] == (1, "")
    assert site.run("audit", "--severity", "critical").status == 0


def test_a_leaf_for_services_is_no_equal_of_the_others(site, subnet):
    subnet.add_switch("service")
    subnet.add_adapter("ufm mlx5_0")
    subnet.plug(("service", 1), ("ufm mlx5_0", 1))
    subnet.plug(("service", 31), ("spine1", 39))
    assert judged(site, subnet) == []


def test_all_leaves_with_fewer_uplinks_than_they_had(site, subnet):
    ingest(site, subnet.text(), 1)
    leaves = [name for name in subnet.switches if name.startswith("leaf")]
    for leaf in leaves:
        subnet.unplug((leaf, 31))
    ingest(site, subnet.text(), 2)
    assert findings(site) == [("missing-uplinks", leaf) for leaf in sorted(leaves)]


def test_a_spine_that_has_gone_is_one_finding(site, subnet):
    ingest(site, subnet.text(), 1)
    ingest(site, subnet.text(without=["spine1"]), 2)
    assert findings(site) == [("switch-missing", "spine1")]


def test_crossed_rails_are_one_finding_on_their_host(site, subnet):
    subnet.swap(("n2 mlx5_0", 1), ("n2 mlx5_1", 1))
    ingest(site, subnet.text(), 1)
    (row,) = site.json("audit")["fabric"]
    assert (row["rule"], row["hosts"]) == ("crossed-rails", ["n2"])
    assert "mlx5_0 is on leaf-1-0 port 2, a leaf for mlx5_1" in row["detail"]


def test_other_ports_and_another_racks_leaf_of_the_same_rail_are_no_crossing(site, subnet):
    subnet.swap(("n1 mlx5_0", 1), ("n2 mlx5_0", 1))
    subnet.swap(("n3 mlx5_1", 1), ("n7 mlx5_1", 1))
    subnet.descriptions["n4 mlx5_1"] = "n4 HCA-2"
    assert judged(site, subnet) == []


def test_a_fabric_with_each_host_on_one_leaf_has_no_rails(site, subnet):
    for number, host in enumerate(fabric.names(8)):
        for rail in (0, 1):
            subnet.plug((f"leaf-{number % 2}-0", 10 + 2 * number + rail), (f"{host} mlx5_{rail}", 1))
    assert judged(site, subnet) == []
    assert "no rail" in site.run("topo").out


@pytest.mark.parametrize("seed", range(5))
def test_a_fabric_that_is_cabled_at_random_has_no_rails(site, seed):
    subnet, dice = fabric.on_rails(fabric.names(64), per_rack=16), random.Random(seed)
    for host in fabric.names(64):
        if dice.random() < 0.5:
            subnet.swap((f"{host} mlx5_0", 1), (f"{host} mlx5_1", 1))
    assert judged(site, subnet) == []


def test_known_hosts_are_judged_by_their_guids_whatever_their_descriptions_say(site):
    hosts = fabric.hosts(4)
    site.night_of(hosts)
    subnet = fabric.on_rails(hosts)
    subnet.descriptions |= {"n1 mlx5_0": "n1 mlx5_1", "n1 mlx5_1": "n1 mlx5_0"}
    subnet.descriptions |= dict.fromkeys(["n2 mlx5_0", "n2 mlx5_1"], "MT4129 ConnectX7 Mellanox Technologies")
    subnet.swap(("n2 mlx5_0", 1), ("n2 mlx5_1", 1))
    ingest(site, subnet.text(), 1)
    assert [row["hosts"] for row in site.json("audit")["fabric"]] == [["n2"]]
    assert (findings(site, "n2"), findings(site, "n1")) == ([("crossed-rails", "leaf-1-0")], [])


@pytest.mark.parametrize(("port", "hosts"), [(31, []), (2, ["n2"])])
def test_a_slow_cable(site, subnet, port, hosts):
    subnet.set_rate(("leaf-0-0", port), "2xHDR")
    ingest(site, subnet.text(), 1)
    (row,) = site.json("audit")["fabric"]
    assert (row["rule"], row["value"], row["expected"], row["hosts"]) == (
        "slow-cable",
        "2xHDR",
        "4xHDR",
        hosts,
    )


def test_an_older_leaf_and_a_storage_server_are_slow_on_purpose(site, subnet):
    for port in range(31, 35):
        subnet.set_rate(("leaf-0-0", port), "4xEDR")
    subnet.add_adapter("store1 mlx5_0")
    subnet.plug(("leaf-1-0", 9), ("store1 mlx5_0", 1), "4xEDR")
    assert judged(site, subnet) == []


def real_findings(site, corpus, name):
    assert site.run("ingest", corpus / "fabric/ibnetdiscover" / name).status == 0
    return site.json("audit")["fabric"]


def test_the_oddities_of_a_real_gb200_cluster(site, corpus):
    *thin, crossed = real_findings(site, corpus, "gb200-4-rails.txt.xz")
    assert (crossed["rule"], crossed["hosts"]) == ("crossed-rails", ["b08-p1-dgx-08-c01"])
    assert {row["rule"] for row in thin} == {"missing-uplinks"}
    assert {row["switch"][-5:]: row["value"] for row in thin} == {
        "01-02": 14,
        **dict.fromkeys(["02-03", "03-07"], 15),
        **dict.fromkeys(["01-03", "01-05", "01-07", "02-04", "02-06", "04-02", "04-04"], 16),
        **dict.fromkeys(["01-01", "01-08"], 17),
    }


@pytest.mark.slow
def test_the_oddities_of_selene(site, corpus):
    thin = "01-01 03-06 04-04 05-07 06-07 10-02 13-07 14-04 14-07 18-04 23-06 27-04 28-08"
    rows = real_findings(site, corpus, "selene-8-rails.txt.xz")
    assert [(row["rule"], row["switch"]) for row in rows] == [
        ("missing-uplinks", f"LG{leaf}") for leaf in thin.split()
    ]


def test_real_fabrics_with_loopbacks_and_mixed_speeds(site, corpus):
    assert real_findings(site, corpus, "lab-loopbacks.txt") == []
    rows = real_findings(site, corpus, "mixed-speeds.ports.txt.xz")
    assert [(row["rule"], row["switch"][-4:], row["value"]) for row in rows] == [
        ("missing-uplinks", "8528", 17),
        ("slow-cable", "8500", "4xSDR"),
    ]
    assert site.run("ack", rows[1]["switch"], "--reason", "known").status == 0


def test_the_leaves_of_a_half_filled_rack_may_have_half_the_uplinks(site):
    subnet = fabric.on_rails(fabric.names(10))
    for leaf in ("leaf-0-2", "leaf-1-2"):
        subnet.unplug((leaf, 31))
        subnet.unplug((leaf, 33))
    assert judged(site, subnet) == []


@pytest.mark.parametrize(("slow_ports", "count"), [([32], 1), ([32, 34], 0)])
def test_a_slow_cable_on_a_leaf_with_two_uplinks(site, subnet, slow_ports, count):
    subnet.unplug(("leaf-0-0", 31))
    subnet.unplug(("leaf-0-0", 33))
    for port in slow_ports:
        subnet.set_rate(("leaf-0-0", port), "4xSDR")
    assert [rule for rule, _ in judged(site, subnet)].count("slow-cable") == count


def test_a_slow_cable_to_an_adapter_with_the_factorys_description(site, subnet):
    subnet.descriptions["n1 mlx5_0"] = "MT4123 ConnectX6 Mellanox Technologies"
    subnet.set_rate(("leaf-0-0", 1), "1xHDR")
    assert judged(site, subnet) == [("slow-cable", "leaf-0-0")]


@pytest.mark.parametrize("is_crossed", [True, False])
def test_a_host_that_lacks_an_adapter_is_judged_for_swaps_but_not_for_renumbering(site, is_crossed):
    subnet = fabric.on_rails(fabric.names(5), per_rack=5)
    subnet.add_switch("leaf-2-0")
    for port in range(31, 35):
        subnet.plug(("leaf-2-0", port), ("spine1", port))
    for port, host in enumerate(fabric.names(5), 1):
        subnet.add_adapter(f"{host} mlx5_2")
        subnet.plug(("leaf-2-0", port), (f"{host} mlx5_2", 1))
    if is_crossed:
        subnet.unplug(("leaf-2-0", 1))
        subnet.swap(("leaf-0-0", 1), ("leaf-1-0", 1))
    else:
        subnet.unplug(("leaf-0-0", 1))
        subnet.descriptions |= {"n1 mlx5_1": "n1 mlx5_0", "n1 mlx5_2": "n1 mlx5_1"}
    assert judged(site, subnet) == ([("crossed-rails", "leaf-1-0")] if is_crossed else [])
