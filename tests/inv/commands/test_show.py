import pytest

pytestmark = pytest.mark.both_engines


def test_show(site, mixed_fleet):
    lines = [" ".join(line.split()) for line in site.run("show", "gpu10").out.splitlines()]
    assert "gpu.compute_units 304" in lines
    assert "gpu.firmware.mec 0x000000b2 0000:05:00.0" in lines
    assert any(line.startswith("0000:05:00.0 113-M3000100-103") for line in lines)
    shown = site.json("show", "gpu10")
    assert [len(shown[table]) for table in ("hosts", "gpus", "links", "agents")] == [1, 8, 28, 10]


def test_show_fields(site, mixed_fleet):
    def lines(*arguments):
        return [line.split() for line in site.run("show", *arguments).out.splitlines()]

    assert lines("gpu9", "gpu.vbios", "host.cmdline.iommu") == [
        ["gpu.vbios", "113-M3000100-102"],
        ["host.cmdline.iommu", "pt"],
    ]
    assert lines("gpu10", "gpu.vbios")[0] == ["gpu.vbios", "113-M3000100-103", "0000:05:00.0"]
    assert {"gpu.firmware.mec", "gpu.model"} <= {line[0] for line in lines("gpu9", "gpu")}
    assert lines("gpu9", "host.cmdline") == lines("gpu9", "host.cmdline.*")
    site.run("count", "host.cmdline").assert_refused("whole names")
    site.run("show", "gpu9", "aisle").assert_refused("a label is one once a scan")
    assert site.json("show", "gpu10", "gpu.firmware.mec")["values"][0] == {
        "field": "gpu.firmware.mec",
        "component": "0000:05:00.0",
        "part": None,
        "value": "0x000000b2",
        "last_read": None,
    }
    assert site.run("show", "login", "gpu.vbios") == (0, "", "login has nothing with such a field\n")
