"""gfx950's figures, as rocprofiler-compute has them for an MI350X."""

import pytest

from tests.lab import machines


def mi350x(mode, memory_mode):
    machine = machines.instinct("node", "75a0", "AMD Instinct MI350X")
    machine.partition(mode)
    for gpu in machine.gpus:
        gpu.memory_partition = memory_mode
    return machine


def test_the_sysinfo_of_an_mi350x(site):
    site.observe(mi350x("SPX", "NPS1"))
    (row,) = site.json("export", "sysinfo")
    expected = {
        "gpu_model": "MI350",
        "gpu_arch": "gfx950",
        "total_l2_chan": 128,
        "lds_banks_per_cu": 32,
        "sqc_per_gpu": 128,
        "pipes_per_gpu": 4,
        "hbm_bw": 7782.4,
    }
    assert {name: row[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("mode", "memory_mode", "l2_channels", "bandwidth"),
    [
        ("CPX", "NPS1", 16, 7782.4),
        ("DPX", "NPS2", 64, 7782.4),
        ("QPX", "NPS4", 32, 1945.6),
        ("CPX", "NPS4", 16, 1945.6),
        ("CPX", "", 16, None),
        ("SPX", "", 128, 7782.4),
    ],
)
def test_partitions_share_the_memorys_channels(site, mode, memory_mode, l2_channels, bandwidth):
    site.observe(mi350x(mode, memory_mode))
    agents = [agent for agent in site.json("export", "agents") if agent["type"] == "gpu"]
    assert {(agent["l2_channels"], agent["hbm_bandwidth"]) for agent in agents} == {(l2_channels, bandwidth)}
    assert {(gpu["l2_channels"], gpu["hbm_bandwidth"]) for gpu in site.json("export", "gpus")} == {
        (128, 7782.4)
    }
