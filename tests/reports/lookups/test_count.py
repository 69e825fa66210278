import pytest

from tests.site import night

pytestmark = pytest.mark.both_engines


def test_count(site, mixed_fleet):
    assert site.run("count", "gpu.model", "gpu.vbios").out.splitlines() == [
        "gpu.model                gpu.vbios         GPUs  hosts",
        "AMD Instinct MI300X OAM  113-M3000100-102  15    gpu[9-10]",
        "NVIDIA H100 80GB HBM3    96.00.74.00.0D    8     nv1",
        "AMD Instinct MI300X OAM  113-M3000100-103  1     gpu10",
    ]
    assert site.json("count", "host.rocm_version", "gpu.firmware.mec", "--hosts", "gpu10") == [
        {
            "host.rocm_version": "6.2.0-66",
            "gpu.firmware.mec": version,
            "count": gpus,
            "host_count": 1,
            "hosts": "gpu10",
            "stale": None,
        }
        for version, gpus in (("0x000000b1", 7), ("0x000000b2", 1))
    ]


def test_count_takes_memory_that_jitters_for_one_value(site, mixed_fleet):
    assert [row["hosts"] for row in site.json("count", "host.memory_bytes")] == ["gpu[9-10],nv1", "login"]


def tallies(site, *arguments):
    return [tuple(row.values()) for row in site.json("count", *arguments)]


def test_count_takes_hosts_and_conditions(site, mixed_fleet):
    amd = [("amd", 16, 2, "gpu[9-10]", None)]
    for more in (["gpu[9-10]"], ["gpu9", "gpu10", "login"], ["--where", "host.rocm_version=6.*"]):
        assert tallies(site, "gpu.vendor", *more) == amd
    assert tallies(site, "gpu[9-10]", "gpu.vendor") == amd
    assert tallies(site, "gpu.vendor", "--where", "gpu.vbios=*-103") == [("amd", 1, 1, "gpu10", None)]
    assert site.run("count", "gpu.vendor", "--where", "gpu.vbios=0").err == "no host matches\n"


def test_fields_of_several_subjects(site, four_nights):
    assert tallies(site, "gpu.driver_version", "nic.firmware") == [
        ("6.8.5", "28.39.1002", 2, 2, "n[2-3]", None),
        ("6.10.5", "28.39.1002", 1, 1, "n1", None),
        ("6.8.5", "28.41.1000", 1, 1, "n3", None),
    ]
    # A port goes with its own NIC, and not with the host's other one, which has the new firmware.
    rows = tallies(site, "port.state", "nic.firmware", "n3")
    assert {row[:2] for row in rows if row[2] == 1} == {("down", "28.39.1002"), ("up", "28.41.1000")}


def test_a_host_without_such_a_device_is_counted_too(site, mixed_fleet):
    assert tallies(site, "gpu.vendor", "disk.type", "login")[0][::4] == (None, "login")


def test_stale_values_are_marked(site, four_nights):
    lines = site.run("count", "gpu.driver_version", "--at", night(3)).out.splitlines()
    assert [line.split() for line in lines[:2]] == [
        ["gpu.driver_version", "GPUs", "hosts", "stale"],
        ["6.8.5", "4", "n[2-3]", "n2"],
    ]
    four_nights[2].unreadable = {f"{four_nights[2].gpus[0].folder}/vbios_version"}
    site.observe(four_nights[2])
    assert [row[-1] for row in tallies(site, "gpu.vbios")] == ["n3"]
    assert [row[-1] for row in tallies(site, "gpu.model")] == [None]
