import pytest

from tests.lab import machines
from tests.site import brief


def diff(site, a, b):
    site.observe(a)
    site.observe(b)
    return brief(site.json("diff", a.name, b.name)["changes"])


@pytest.mark.parametrize(
    "build", [machines.mi300x, machines.h100, machines.cpu_only, lambda name: machines.mi300x(name, "QPX")]
)
def test_two_hosts_of_one_build_differ_in_nothing(site, build):
    other = build("b")
    other.reboot()
    assert diff(site, build("a"), other) == []
    assert site.run("diff", "a", "b")[:2] == (0, "")
    assert "host.hostname" in {change["field"] for change in site.json("diff", "a", "b", "--all")["changes"]}


def test_a_missing_gpu_is_one_line_and_comes_first(site):
    other = machines.mi300x("b")
    del other.gpus[1]
    other.kernel = "6.8.0"
    for gpu in other.gpus:
        gpu.vbios = "113-M3000100-103"
    diff(site, machines.mi300x("a"), other)
    result = site.run("diff", "a", "b")
    assert result.status == 1
    serial = machines.mi300x("a").gpus[1].serial
    assert result.out.splitlines() == [
        "                           a                                     b",
        f"gpu          0000:27:00.0  AMD Instinct MI300X OAM {serial}  missing",
        "gpu.vbios    7 GPUs        113-M3000100-102                      113-M3000100-103",
        "host.kernel                5.15.0-119-generic                    6.8.0",
    ]
    assert brief(site.json("diff", "b", "a")["changes"])[0][:3] == ("gpu", "added", "0000:27:00.0")


def test_other_addresses_pair_by_order(site):
    other = machines.mi300x("b")
    other.renumber_buses(3)
    other.gpus[3].vbios = "113-M3000100-103"
    assert diff(site, machines.mi300x("a"), other) == [
        ("gpu.vbios", "changed", "0000:68:00.0", "113-M3000100-102", "113-M3000100-103")
    ]


def test_other_addresses_and_a_missing_gpu_are_still_one_line(site):
    other = machines.mi300x("b")
    other.renumber_buses(3)
    del other.gpus[1]
    assert [change[:2] for change in diff(site, machines.mi300x("a"), other)] == [("gpu", "removed")]


def test_what_one_side_does_not_know_is_named_but_no_difference(site):
    other = machines.mi300x("b")
    other.unreadable.add(f"{other.gpus[0].folder}/vbios_version")
    assert diff(site, machines.mi300x("a"), other) == []
    assert site.json("diff", "a", "b")["not_compared"] == ["gpu.vbios"]
    assert "not compared, because only one side's value is known: gpu.vbios" in site.run("diff", "a", "b").err


def test_a_host_without_gpus_lacks_each_of_them(site):
    found = diff(site, machines.mi300x("a"), machines.cpu_only("b"))
    assert [change[:2] for change in found[:9]].count(("gpu", "removed")) == 8
