import pytest

pytestmark = pytest.mark.both_engines


def test_show(site, mixed_fleet):
    lines = [" ".join(line.split()) for line in site.run("show", "gpu10").out.splitlines()]
    assert "gpu.compute_units 304" in lines
    assert "gpu.firmware.mec 0x000000b2 0000:05:00.0" in lines
    assert any(line.startswith("0000:05:00.0 113-M3000100-103") for line in lines)
    shown = site.json("show", "gpu10")
    assert [len(shown[table]) for table in ("hosts", "gpus", "links", "agents")] == [1, 8, 28, 10]
