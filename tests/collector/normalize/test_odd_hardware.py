"""Odd hardware, as small inputs. A new case is a new row."""

import dataclasses
import json
import random

import pytest

from collector import capture
from collector.normalize import derive
from collector.probe import wire
from collector.probe.root import Root
from collector.probe.run import take_capture
from collector.schema import ABSENT
from tests.lab import machines

DEVICE = "sys/bus/pci/devices/0000:03:00.0"
NODES = "sys/class/kfd/kfd/topology/nodes"
CPUS = "sys/devices/system/cpu"
ARM_CORE = "processor : {}\nCPU implementer : 0x41\nCPU part : {}\n\n"


def pci(vendor, device, pci_class, folder=DEVICE, **others):
    files = {"vendor": f"0x{vendor}", "device": f"0x{device}", "class": f"0x{pci_class}", **others}
    return {f"{folder}/{name}": text for name, text in files.items()}


def radeon(**others):
    return pci("1002", "73bf", "030000", **others)


def kfd(number, **properties):
    defaults = {"cpu_cores_count": 0, "simd_count": 48, "simd_per_cu": 4, "location_id": 0x300}
    return {f"{NODES}/{number}/properties": "\n".join(f"{k} {v}" for k, v in (defaults | properties).items())}


def topology(cpu, **files):
    return {f"{CPUS}/cpu{cpu}/topology/{name}": text for name, text in files.items()}


# Each case: files, a subject, and the fields expected of each of its records.
CASES = {
    "a BMC's VGA chip is no GPU": (pci("1a03", "2000", "030000"), "gpu", []),
    "nor is an ATI ES1000": (pci("1002", "515e", "030000"), "gpu", []),
    "nor an NVSwitch": (pci("10de", "22a3", "068000"), "gpu", []),
    "nor an Intel NPU": (pci("8086", "7d1d", "120000"), "gpu", []),
    "a GPU without a driver": (
        pci("1002", "74a5", "120000"),
        "gpu",
        [
            {
                "model": "AMD Instinct MI325X",
                "arch": "gfx942",
                "driver": ABSENT,
                "vbios": None,
                "partitions": None,
            }
        ],
    ),
    **{
        f"the device id {device_id}": (
            pci("1002", device_id, "120000"),
            "gpu",
            [{"model": f"AMD Instinct {model}", "arch": arch, "profiler_model": profiler_model}],
        )
        for device_id, model, arch, profiler_model in [
            ("74b4", "MI300A", "gfx942", "MI300A_A1"),
            ("74b9", "MI325X", "gfx942", "MI325X"),
            ("74bc", "MI308X", "gfx942", "MI308X"),
            ("75a0", "MI350X", "gfx950", "MI350"),
            ("75b3", "MI355X", "gfx950", "MI355"),
            ("75a2", "MI358", "gfx950", "MI358"),
            ("75a8", "MI350P", "gfx950", "MI350P"),
        ]
    },
    **{
        f"the family of {name}": (
            kfd(1, gfx_target_version=target),
            "agent",
            [{"name": name, "family": family}],
        )
        for target, name, family in [
            (90500, "gfx950", 141),
            (90002, "gfx902", 142),
            (90012, "gfx90c", 142),
            (100100, "gfx1010", 143),
            (100304, "gfx1034", 143),
            (100303, "gfx1033", 144),
            (100305, "gfx1035", 146),
            (100306, "gfx1036", None),
            (110002, "gfx1102", 145),
            (110003, "gfx1103", 148),
            (110501, "gfx1151", 150),
            (120001, "gfx1201", 152),
            (130000, "gfx1300", None),
        ]
    },
    "a kind of cache has the lowest id of its processors": (
        kfd(1)
        | {
            f"{NODES}/1/caches/{number}/properties": f"{first}\nlevel {level}\nsize 32\ntype 9"
            for number, (level, first) in enumerate(
                [
                    (1, "processor_id_low 2147487746"),
                    (1, "processor_id_low 2147487744"),
                    (2, "processor_id_low 0"),
                    (3, ""),
                ]
            )
        },
        "cache",
        [
            {"level": 1, "count": 2, "processor_id_low": 2147487744},
            {"level": 2, "count": 1, "processor_id_low": 0},
            {"level": 3, "count": 1, "processor_id_low": None},
        ],
    ),
    "a copy that names no device's driver": (
        pci("10de", "2330", "030200") | pci("8086", "1521", "020000", "sys/bus/pci/devices/0000:04:00.0"),
        "gpu",
        [{"driver": None}],
    ),
    "ids only in uevent": (
        {f"{DEVICE}/uevent": "DRIVER=amdgpu\nPCI_CLASS=38000\nPCI_ID=1002:740C"},
        "gpu",
        [{"vendor": "amd", "device_id": "740c", "driver": "amdgpu"}],
    ),
    "a domain of five digits": (
        pci("10de", "2330", "030200", "sys/bus/pci/devices/10000:01:00.0"),
        "gpu",
        [{"pci_address": "10000:01:00.0"}],
    ),
    "a copy of sysfs with the cards and not the bus": (
        pci(
            "1002",
            "73bf",
            "030000",
            "sys/class/drm/card1/device",
            uevent="PCI_SLOT_NAME=0000:0c:00.0",
            vbios_version="113-A",
        ),
        "gpu",
        [{"pci_address": "0000:0c:00.0", "device_id": "73bf", "vbios": "113-A"}],
    ),
    "more NUMA nodes than a kernel can have": ({"sys/devices/system/node/online": "0-65535"}, "numa", []),
    "NUL padding": (radeon(vbios_version="113-A\n" + "\0" * 4000), "gpu", [{"vbios": "113-A"}]),
    "filler": (
        radeon(vbios_version="xxx-xxx-xxx", serial_number="0000000", unique_id="0", mem_info_vram_total="0"),
        "gpu",
        [{"vbios": None, "serial": None, "uuid": None, "memory_bytes": None}],
    ),
    "the kernel's own driver": (
        radeon(uevent="DRIVER=amdgpu") | {"sys/module/amdgpu/initstate": "live"},
        "gpu",
        [{"driver_version": "in-kernel"}],
    ),
    "a link that power management narrowed": (
        radeon(current_link_width="1", pp_dpm_pcie="0: 2.5GT/s, x1 310Mhz *\n1: 16.0GT/s, x16 619Mhz"),
        "gpu",
        [{"pcie_width": None}],
    ),
    "a link that is narrow": (
        radeon(current_link_width="8", pp_dpm_pcie="0: 2.5GT/s, x1 310Mhz\n1: 16.0GT/s, x16 619Mhz *"),
        "gpu",
        [{"pcie_width": 8}],
    ),
    "a name from amdgpu.ids": (
        radeon(revision="0xc0")
        | {"usr/share/libdrm/amdgpu.ids": "73BF,\tC1,\tRX 6800 XT\n73BF,\tC0,\tRX 6900 XT"},
        "gpu",
        [{"model": "RX 6900 XT"}],
    ),
    "a name from pci.ids": (
        pci("10de", "2330", "030200")
        | {
            "usr/share/misc/pci.ids": "10dd  Other\n\t2330  Wrong\n10de  NVIDIA\n# note\n\t2330  GH100 [H100]"
        },
        "gpu",
        [{"model": "GH100 [H100]"}],
    ),
    "NVIDIA's version from procfs alone": (
        {
            "proc/driver/nvidia/version": "NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.104.05  Sat",
            "proc/driver/nvidia/gpus/0000:3B:00.0/information": "GPU UUID: GPU-0000-0000\nVideo BIOS: 90.0a",
        },
        "gpu",
        [{"pci_address": "0000:3b:00.0", "driver_version": "535.104.05", "uuid": None, "vbios": "90.0A"}],
    ),
    "an old kernel's KFD": (
        kfd(1),
        "gpu",
        [{"pci_address": "0000:03:00.0", "compute_units": 12, "arch": None}],
    ),
    "an old kernel's KFD, outside domain 0": (
        kfd(1) | pci("1002", "66a1", "038000", "sys/bus/pci/devices/0002:03:00.0"),
        "gpu",
        [{"pci_address": "0002:03:00.0", "compute_units": 12}],
    ),
    "an old APU in one node": (kfd(0, cpu_cores_count=4), "agent", [{"type": "gpu"}, {"type": "cpu"}]),
    "a partition at the audio function's address": (
        kfd(1) | kfd(2, location_id=0x301) | radeon() | pci("1002", "ab28", "040300", DEVICE[:-1] + "1"),
        "gpu",
        [{"partitions": 2, "compute_units": 24}],
    ),
    "functions that are GPUs of their own": (
        kfd(1) | kfd(2, location_id=0x301) | radeon() | pci("1002", "73bf", "030000", DEVICE[:-1] + "1"),
        "gpu",
        [{"partitions": 1}, {"partitions": 1}],
    ),
    "ids over 63 bits": (
        kfd(1, hive_id=2**64 - 2, gfx_target_version=90010),
        "gpu",
        [{"hive_id": "fffffffffffffffe", "arch": "gfx90a"}],
    ),
    "no PCI tree is no count of GPUs": (
        {"proc/version": "Linux version 6.1.0 (x)"},
        "host",
        [{"gpu_count": None}],
    ),
    "DMI filler": (
        {"sys/class/dmi/id/product_name": "To Be Filled By O.E.M."},
        "host",
        [{"system_product": ABSENT}],
    ),
    "os-release without a pretty name": (
        {"etc/os-release": "NAME='Rocky Linux'\nVERSION_ID=\"9.10\""},
        "host",
        [{"distro": "Rocky Linux 9.10"}],
    ),
    "CPUs from cpuinfo alone": (
        {
            "proc/cpuinfo": "\n".join(
                f"processor : {n}\nphysical id : {n // 2}\ncore id : 0\n" for n in range(4)
            )
        },
        "host",
        [{"cpu_sockets": 2, "cpu_cores": 2, "cpu_threads": 4}],
    ),
    "two kinds of Arm cores": (
        {"proc/cpuinfo": ARM_CORE.format(0, "0xd87") + ARM_CORE.format(1, "0xd85")},
        "host",
        [{"cpu_model": "Cortex-A725 + Cortex-X925"}],
    ),
    "LoongArch": (
        {"proc/cpuinfo": "system type : generic\n\nprocessor : 0\nModel Name : Loongson-3C6000"},
        "host",
        [{"cpu_model": "Loongson-3C6000"}],
    ),
    "Arm clusters that repeat core ids, and no package id": (
        {f"{CPUS}/online": "0-1", "proc/cpuinfo": "processor : 0\nCPU implementer : 0x41\nCPU part : 0xd4f"}
        | topology(
            0, core_id="0", physical_package_id="-1", core_siblings_list="0-1", thread_siblings_list="0"
        )
        | topology(
            1, core_id="0", physical_package_id="-1", core_siblings_list="0-1", thread_siblings_list="1"
        ),
        "host",
        [{"cpu_model": "Neoverse-V2", "cpu_sockets": 1, "cpu_cores": 2}],
    ),
    "ROCm side by side": (
        {"opt/rocm/.info/version-libs": "6.2.0", "opt/rocm-5.7.1/.info/version": "5.7.1"},
        "host",
        [{"rocm_version": "6.2.0", "rocm_installed": "5.7.1 6.2.0"}],
    ),
}


@pytest.mark.parametrize(("files", "subject", "expected"), CASES.values(), ids=CASES)
def test_case(tmp_path, files, subject, expected):
    for path, text in ({"etc/empty": ""} | files).items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text + "\n")
    snapshot = derive(capture.from_document(take_capture(Root(str(tmp_path)))).evidence())
    records = [dataclasses.asdict(record) for ref, record in snapshot.items() if ref.subject == subject]
    assert len(records) == len(expected)
    assert [
        {name: record[name] for name in fields} for record, fields in zip(records, expected, strict=True)
    ] == expected


@pytest.mark.slow
@pytest.mark.parametrize("build", [machines.mi300x, machines.h100])
def test_damaged_evidence_is_still_stored(site, build):
    machine = build("node")
    del machine.gpus[3:]
    whole = site.run("probe", "--root", site.root(machine)).out
    junk = [
        "",
        "\n",
        "-1",
        "9" * 5000,
        "9" * 19,
        "0x",
        "\ud800",
        "²",
        "0-99999",
        "(",
        "simd_count 1\nlocation_id 9",
    ]
    generator = random.Random(1)
    for _ in range(25):
        document = json.loads(whole)
        for section in document["sections"].values():
            del section["digest"]
            for path, text in list(section["files"].items()):
                if generator.random() < 0.2:
                    words = text.split(" ")
                    words[generator.randrange(len(words))] = generator.choice(junk)
                    section["files"][path] = generator.choice([" ".join(words), text[: len(text) // 2]])
            for names in section["dirs"].values():
                names.append(generator.choice(junk))
            section["digest"] = wire.digest(wire.canonical(section))
        (site.folder / "damaged.json").write_text(json.dumps(document))
        site.ingest("damaged.json", "--host", "node")
        assert site.run("show", "node", "--all").status == 0
