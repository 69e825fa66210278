import pytest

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
        }
        for version, gpus in (("0x000000b1", 7), ("0x000000b2", 1))
    ]


def test_count_takes_memory_that_jitters_for_one_value(site, mixed_fleet):
    assert [row["hosts"] for row in site.json("count", "host.memory_bytes")] == ["gpu[9-10],nv1", "login"]
