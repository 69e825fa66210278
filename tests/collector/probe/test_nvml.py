"""NVIDIA's GPUs, through a stand-in NVML that is compiled against the real header."""

import ctypes
import subprocess
from xml.etree import ElementTree

import pytest

from benchmarks import nvidia_smi_xml as smi
from collector.probe import nvml as probe
from collector.probe import nvml_caller
from tests.lab import machines
from tests.lab.standins import nvml
from tests.lab.standins import nvml_from_xml as from_xml
from tests.site import brief

pytestmark = pytest.mark.usefixtures("nvml_header")

GPU = "0000:47:00.0"


@pytest.fixture
def node():
    machine = machines.h100("node")
    del machine.gpus[4:]
    return machine


def fields(changes):
    return sorted({change["field"] for change in changes})


def test_the_values_of_real_gpus(site, corpus, node):
    del node.gpus[1:]
    node.unreadable = {f"/proc/driver/nvidia/gpus/{node.gpus[0].address}/information"}
    layouts = {}
    for file in sorted((corpus / "nvidia-smi").glob("*.xml")):
        log = ElementTree.parse(file).getroot()
        gpu, node.name = log.find("gpu"), file.stem
        old = (smi.text(log, "driver_version") or "0") < "450"
        library = nvml.install(
            site.folder / f"{file.stem}.so", from_xml.table(log, node.gpus[0].address), old
        )
        site.scan(node, nvml_library=library)
        shown = site.json("show", file.stem)
        (ours,) = shown["gpus"]
        ours |= {f"firmware.{row['name']}": row["version"] for row in shown["firmware"]}
        ours["memory_bytes"] >>= 20
        assert {name: ours.get(name[4:]) for name in smi.of_gpu(gpu)} == smi.of_gpu(gpu), file.name
        assert (ours["nvml_state"], shown["hosts"][0]["nvml_status"]) == ("ok", "ok")
        layouts[file.stem] = ours["mig_layout"]
    assert {name: layout for name, layout in layouts.items() if layout} == {"a100-sxm4-v12": "4 x 1g"}
    assert site.json("export", "gpus", "tesla-t4")[0]["serial"] is None


def test_procfs_alone_one_night_and_nvml_the_next_is_no_drift(site, node):
    for gpu in node.gpus:
        gpu.nvml = {"name": "H100 by another name"}
    for through_nvml in (False, True, False, True):
        node.idle()
        assert site.scan(node, nvml=through_nvml) == []
    assert site.json("drift", "--all") == {"changes": []}
    gpu = site.json("export", "gpus")[2]
    assert (gpu["serial"], gpu["cuda_cores"], gpu["compute_capability"]) == (
        node.gpus[2].serial,
        16896,
        "9.0",
    )
    assert (gpu["driver_flavor"], gpu["nvlinks"], gpu["nvswitch_links"]) == ("open", 18, 18)
    assert site.json("export", "hosts")[0]["cuda_version"] == "12.4"
    assert [row["firmware"] for row in site.json("export", "nvswitches")] == ["96.10.4A.00.01"] * 2


@pytest.mark.parametrize("how", ["turned off", "driver not loaded", "asleep"])
def test_nvml_is_left_alone(site, node, how):
    node.driver_loaded = how != "driver not loaded"
    for gpu in node.gpus:
        gpu.asleep = how == "asleep"
    library = nvml.install(site.folder / "nvml.so", {"system": {"init": nvml.CRASH}})
    site.scan(node, nvml_library=library, nvml=how != "turned off")
    assert {row["section"]: row["status"] for row in site.json("show", "node")["sections"]}[
        "nvml"
    ] == "absent"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answers", "changes"),
    [
        ({"*": nvml.LOST}, [("gpu.nvml_state", "changed", GPU, "ok", "lost")]),
        ({"ecc": nvml.NEEDS_RESET}, [("gpu.nvml_state", "changed", GPU, "ok", "needs reset")]),
        ({"handle": nvml.UNKNOWN}, [("gpu.nvml_state", "changed", GPU, "ok", "unknown error")]),
        ({"handle": nvml.NO_PERMISSION}, []),
        ({"link7": nvml.UNKNOWN, "serial": nvml.UNKNOWN, "memory": nvml.NO_PERMISSION}, []),
        ({"serial": nvml.HANG}, []),
    ],
    ids=["lost", "reset", "no handle", "denied", "some calls", "hang"],
)
def test_one_sick_gpu_leaves_the_others_whole(site, node, answers, changes):
    site.scan(node)
    node.gpus[2].nvml = answers
    assert brief(site.scan(node, timeout=4)) == changes
    assert [row["pci_address"] for row in site.json("export", "gpus") if row["stale_fields"]] == [GPU]
    assert len(site.json("export", "links")) == 6


def test_a_crash_is_no_drift(site, node):
    site.scan(node)
    node.gpus[0].nvml = {"uuid": nvml.CRASH}
    assert site.scan(node) == []
    assert "crashed with signal 11" in site.json("export", "hosts")[0]["nvml_status"]


def test_an_upgrade_without_a_reboot(site, node):
    site.scan(node)
    node.driver_on_disk = "570.86.15"
    assert fields(site.scan(node)) == ["gpu.driver_on_disk", "host.nvml_mismatch"]
    (host,), gpu = site.json("export", "hosts"), site.json("export", "gpus")[0]
    assert (host["reboot_pending"], host["nvml_version"]) == (True, "570.86.15")
    assert "Driver/library version mismatch" in host["nvml_status"]
    assert (gpu["driver_version"], gpu["vbios"]) == ("550.90.07", "96.00.74.00.0D")
    assert "vbios" not in gpu["stale_fields"].split()
    node.upgrade_driver("570.86.15")
    assert fields(site.scan(node)) == ["gpu.driver_version", "host.nvml_mismatch"]
    assert site.json("export", "hosts")[0]["reboot_pending"] is False


@pytest.mark.slow
@pytest.mark.parametrize(
    ("attribute", "value", "change"),
    [
        ("nvlinks_down", 1, ("gpu.nvlinks", 18, 17)),
        ("nvlinks_down", 18, ("gpu.nvlinks", 18, 0)),
        ("mig", ["1g.10gb", "3g.40gb", "1g.10gb"], ("gpu.mig_mode", False, True)),
        ("nvml", {"ecc": "1 0"}, ("gpu.ecc_mode_pending", True, False)),
        ("nvml", {"milliwatts": 500_000}, ("gpu.power_cap_watts", 700, 500)),
        ("nvml", {"gsp": None}, ("gpu.firmware.gsp", "550.90.07", None)),
        ("responding", False, ("gpu.responding", True, False)),
        ("ecc_corrected", 12, None),
    ],
)
def test_one_event_is_one_change(site, node, attribute, value, change):
    site.scan(node)
    setattr(node.gpus[2], attribute, value)
    assert brief(site.scan(node)) == ([(change[0], "changed", GPU, *change[1:])] if change else [])
    if attribute == "mig":
        assert site.json("export", "gpus")[2]["mig_layout"] == "2 x 1g.10gb + 1 x 3g.40gb"


def test_a_new_gpu_with_a_dead_link_is_both(site, node):
    site.scan(node)
    node.replace_gpu(2)
    node.gpus[2].nvlinks_down = 1
    assert fields(site.scan(node)) == ["gpu", "gpu.nvlinks"]


def test_links_through_switches_and_bridges(site, node):
    node.gpus[1].nvlinks_down = 2
    site.scan(node)
    assert site.run("topo", "node").out.splitlines()[1].split() == ["GPU0", ".", "NV16", "NV18", "NV18"]
    assert "NVLink: 16 or 18 links" in site.run("topo", "node", "--format", "svg").out
    bridged = machines.h100("bridged")
    bridged.nvswitches = []
    for gpu, peer in (bridged.gpus[4:6], bridged.gpus[5:3:-1]):
        gpu.nvml = {f"link{link}": f"1 0 0000{peer.address.upper()}" for link in (0, 1, 5)}
    site.scan(bridged)
    (link,) = site.json("export", "links", "bridged")
    assert (link["source"], link["target"], link["type"], link["count"]) == (
        "0000:85:00.0",
        "0000:a7:00.0",
        "nvlink",
        3,
    )


def test_each_struct_is_laid_out_as_in_the_header(site):
    checks = [
        f"sizeof(nvmlMemory_v2_t) == {ctypes.sizeof(probe.Memory)}",
        f"sizeof(nvmlPciInfo_t) == {ctypes.sizeof(probe.PciInfo)}",
        f"sizeof(nvmlDeviceAttributes_t) == {ctypes.sizeof(probe.Attributes)}",
        f"NVML_GSP_FIRMWARE_VERSION_BUF_SIZE <= {ctypes.sizeof(probe.Text)}",
        f"NVML_ERROR_DEPRECATED == {nvml_caller.DEPRECATED}",
        f"NVML_ERROR_FUNCTION_NOT_FOUND == {nvml_caller.NO_FUNCTION}",
    ]
    source = "#include <nvml.h>\n" + "".join(f'_Static_assert({check}, "");\n' for check in checks)
    command = ["cc", "-fsyntax-only", f"-I{nvml.header_folder()}", "-x", "c", "-"]
    assert subprocess.run(command, input=source, text=True, capture_output=True).stderr == ""


@pytest.mark.parametrize(("number", "arch"), [(10, "Blackwell"), (13, "Rubin"), (12, None), (99, None)])
def test_an_architecture_is_named_only_if_its_number_is_known(site, node, number, arch):
    node.gpus[0].nvml = {"architecture": number}
    site.scan(node)
    assert site.json("export", "gpus")[0]["arch"] == arch
