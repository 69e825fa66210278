"""The exported agent_info.csv, against real files."""

from tests.lab import machines
from tests.lab.sysinfo_files import rows, without


def test_a_simulated_4_x_mi300a_gives_the_real_agent_listing(site, corpus):
    text = (corpus / "agent_info/mi300a-4x.csv").read_text()
    real = rows(text)
    machine = machines.mi300a("node")
    for gpu in machine.gpus:
        gpu.capability = int(real[-1]["Capability"])
        gpu.firmware |= {
            "mec": 0x8000 | int(real[-1]["Fw_Version"]),
            "sdma": int(real[-1]["Sdma_Fw_Version"]),
        }
    site.observe(machine)
    exported = site.run("export", "agent-info", "node").out
    assert exported.splitlines()[0] == text.splitlines()[0]
    of_that_boot = {"Gpu_Id", "Hive_Id", "Max_Engine_Clk_Ccompute"}
    assert [without(row, of_that_boot) for row in rows(exported)] == [
        without(row, of_that_boot) for row in real
    ]
    assert {row["Hive_Id"] for row in rows(exported)} == {
        str(int(site.json("export", "gpus")[0]["hive_id"], 16))
    }


def test_the_older_listing(site):
    site.observe(machines.mi300x("node"))
    cpu, _, gpu, *_ = site.json("export", "agent-info", "node")
    assert (cpu["type"], cpu["CUCount"], cpu["name"]) == ("CPU", "0", "AMD EPYC 9554 64-Core Processor")
    assert gpu == {
        "index": "2",
        "type": "GPU",
        "handle": "",
        "name": "gfx942",
        "gfxip": "gfx9",
        "MaxWaveSize": "64",
        "MaxQueueSize": "",
        "CUCount": "304",
        "SimdCountPerCU": "4",
        "ShaderEngineCount": "32",
        "ShaderArraysPerSE": "1",
        "MaxWavesPerCU": "32",
        "CUCountPerSH": "9",
        "WaveSlotsPerSimd": "8",
        "PCIDomain": "0",
        "PCILocationID": "1280",
        "XccCount": "8",
    }
