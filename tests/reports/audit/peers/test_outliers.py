"""Versions and settings: who is compared with whom, and that the numbers add up."""

import pytest

from collector.inventory.model import Fleet
from collector.schema import Disk
from reports.audit.host import Silence
from reports.audit.peers import majority
from tests.lab.views import (
    GIB,
    adapter,
    day,
    drives,
    findings,
    gpu,
    gpus,
    hosts,
    judge,
    nic,
    night,
    verdicts,
    view,
)


@pytest.mark.parametrize(
    ("sizes", "odd", "split"),
    [
        ([2, 1], [1], []),
        ([1, 1], [], [0, 1]),
        ([3, 1], [1], []),
        ([75, 25], [1], []),
        ([74, 26], [], [0, 1]),
        ([3, 2], [], [0, 1]),
        ([48, 47, 5], [2], [0, 1]),
        ([70, 20, 10], [2], [0, 1]),
        ([60, 20, 20], [], [0, 1, 2]),
        ([5, 5, 5, 5, 4, 1], [], []),
    ],
)
def test_what_is_a_minority(sizes, odd, split):
    result = majority.judge(
        {value: {f"{value} {n}" for n in range(size)} for value, size in enumerate(sizes)}
    )
    assert (result.odd, list(result.split)) == (odd, split)


def test_versions_are_compared_across_the_builds_of_a_model_and_with_newcomers():
    odd, others = view(night(drives(4), bios_version="1")), night(drives(1), bios_version="2")
    assert verdicts(odd, hosts("new", 3, others, first_day=30)) == {
        "n1": ["warning outlier host.bios_version"]
    }


@pytest.mark.parametrize(
    ("field", "third_host"),
    [
        ("vbios", [gpus(4, vbios="2"), gpu(3, vbios="1")]),
        ("vbios", gpus(3, vbios="2")),
        ("performance_level", [gpus(4, performance_level="2"), gpu(3, performance_level="1")]),
    ],
    ids=["a spare", "a missing GPU", "a third value"],
)
def test_an_outlier_covers_all_its_devices_whatever_another_host_has(field, third_host):
    fleet = hosts("odd", 2, night(gpus(4, **{field: "3"}))), hosts("well", 5, night(gpus(4, **{field: "2"})))
    reported, splits = judge(*fleet, view(night(third_host)))
    assert [(finding.host, len(finding.components)) for finding in reported if finding.value == "3"] == [
        ("odd1", 4),
        ("odd2", 4),
    ]
    assert splits == []


def test_outliers_stand_when_spares_are_in_every_position():
    spares = [
        view(night(gpus(2, vbios="2"), gpu(number, vbios="1")), name=f"spare{number}") for number in (1, 2)
    ]
    by_host = verdicts(
        hosts("odd", 2, night(gpus(2, vbios="3"))), hosts("well", 4, night(gpus(2, vbios="2"))), spares
    )
    assert by_host["odd1"] == by_host["odd2"] == ["warning outlier gpu.vbios"]


def sas_disks(*versions):
    return night(
        [Disk(component=f"sd{n}", type="hdd", model="ST", firmware=v) for n, v in enumerate(versions)]
    )


def test_a_host_with_one_odd_disk_is_not_among_those_that_agree():
    (finding,) = findings(view(sas_disks("1", "2")), hosts("well", 3, sas_disks("2", "2")))
    assert (finding.host, finding.components, finding.agreeing, finding.peers) == ("n1", ("sd0",), 3, 4)


def test_a_host_is_on_one_side_of_a_split_of_disks():
    _, (split,) = judge(hosts("mixed", 2, sas_disks("1", "2")), hosts("n", 2, sas_disks("2", "2")))
    assert split.hosts == {"1": {"mixed1", "mixed2"}, "2": {"n1", "n2"}}
    assert judge(hosts("mixed", 4, sas_disks("1", "2"))) == ([], [])


def test_each_group_of_peers_has_its_own_split():
    fleet = [
        hosts(f"{product}-{version}-", 2, night(system_product=product, bios_version=version))
        for product, versions in (("R640", "12"), ("DL360", "23"))
        for version in versions
    ]
    assert [(split.peers, sorted(split.hosts)) for split in judge(fleet)[1]] == [
        ("DL360, Xeon", ["2", "3"]),
        ("R640, Xeon", ["1", "2"]),
    ]


def test_each_model_of_adapter_has_its_own_split():
    def cards(first, second):
        return night(
            nic(firmware=first), nic(0x22, firmware=first), nic(0x23, device_id="1521", firmware=second)
        )

    _, splits = judge(hosts("a", 2, cards("28.1", "1.1")), hosts("b", 2, cards("28.2", "1.2")))
    assert [(split.peers, sorted(split.hosts)) for split in splits] == [
        ("R640, Xeon, NIC 1021", ["28.1", "28.2"]),
        ("R640, Xeon, NIC 1521", ["1.1", "1.2"]),
    ]


@pytest.mark.parametrize("names", [("short", "within"), ("within", "short")])
def test_hosts_on_either_side_of_a_tolerance_are_judged_apart(names):
    sizes = {"short": 2014 * GIB - (4 << 20), "within": 2014 * GIB + (4 << 20)}
    near = [view(night(memory_bytes=sizes[name]), name=name) for name in names]
    assert list(verdicts(hosts("n", 5, night(memory_bytes=2016 * GIB)), near)) == ["short"]


def test_a_host_known_only_from_nvidia_smi_has_peers_only_with_its_board():
    def from_nvidia_smi(count, board):
        return night(gpus(count, subsystem_id=board), system_product=None, cpu_model=None)

    servers = hosts("server", 4, from_nvidia_smi(8, "10de:16f3"))
    others = view(from_nvidia_smi(7, "10de:16f3")), view(from_nvidia_smi(1, "1458:40bf"), name="desk")
    assert verdicts(servers, *others) == {"n1": ["critical missing-device gpu"]}


def test_a_host_without_gpus_has_lost_them_only_if_it_is_built_like_a_gpu_node():
    gpu_nodes = hosts("gpu", 3, night(gpus(4), adapter(), memory_bytes=512 * GIB))
    assert verdicts(gpu_nodes, view(night(adapter(), memory_bytes=512 * GIB))) == {
        "n1": ["critical missing-device gpu"]
    }
    assert verdicts(gpu_nodes, view(night(adapter(), memory_bytes=128 * GIB))) == {}


def test_software_is_compared_within_one_release():
    others = hosts("well", 3, night(distro="Ubuntu 22.04.4 LTS", kernel="5.15"))
    assert verdicts(view(night(distro="Rocky Linux 9.4", kernel="5.14")), others) == {
        "n1": ["warning outlier host.distro"]
    }
    assert verdicts(view(night(distro="Ubuntu 22.04.5 LTS", kernel="5.14")), others) == {
        "n1": ["warning outlier host.distro", "warning outlier host.kernel"]
    }


def test_a_silent_hosts_software_is_not_compared():
    silent = view(night(kernel="5.15"), silence=Silence(day(1), "no route"))
    assert verdicts(silent, hosts("well", 3, night(kernel="6.8"))) == {"n1": ["warning not-seen host"]}


def test_a_value_that_has_long_gone_unread_is_not_compared():
    read, unread = night(gpu(power_cap_watts=700)), night(gpu())
    others = hosts("well", 3, night(gpu(power_cap_watts=600)))
    assert list(verdicts(view(read, *[unread] * 7), others)) == ["n1"]
    assert list(verdicts(view(read, *[unread] * 8), others)) == []


def test_a_label_narrows_the_peers_and_never_joins_two_models():
    old, new = hosts("old", 2, night(drives(1))), hosts("new", 6, night(drives(2)))
    login = view(night(drives(1), system_product="R340"), name="login")
    assert list(verdicts(old, new, login)) == ["old1", "old2"]
    labels = {host.name: {"order": "2"} for host in (*new, login)}
    assert verdicts(old, new, login, inventory=Fleet(labels=labels, peers=["order"])) == {}


def test_hosts_without_the_label_are_still_each_others_peers():
    fleet = view(night(drives(1))), hosts("well", 2, night(drives(2)))
    for inventory in (
        Fleet(labels={"x": {"rack": "a"}}, peers=["rack"]),
        Fleet(groups={"g": ["x"]}, peers=["group"]),
    ):
        assert list(verdicts(*fleet, inventory=inventory)) == ["n1"]
