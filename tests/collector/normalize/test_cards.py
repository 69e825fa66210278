"""The files are those of pci-sysfs.c and pcie/aer.c."""

import pytest

from collector.schema import ABSENT, Gpu
from tests.lab import pci
from tests.lab.sysfs import EIO, amd_gpu, records, values

ROOT, INTEL_ROOT, QEMU_ROOT = "1022:14ab", "8086:352a", "1b36:000c"
SWITCH, RADEON_BOARD = ["1000:c030"] * 2, ["1002:1478", "1002:1479"]
MI300X, MI210, RADEON, H100 = "1002:74a1:120000", "1002:740f:038000", "1002:744c:030000", "10de:2330:030200"


def gpu_below(ids, *hop_files):
    """The GPU at the end of a path. `ids` and `hop_files` have an item for each hop."""
    files, path = {}, [f"0000:{bus:02x}:00.0" for bus in range(len(ids))]
    for depth, (hop, own) in enumerate(zip(ids, hop_files, strict=True), 1):
        vendor, device, pci_class, *_ = *hop.split(":"), "060400"
        folder = pci.device(files, path[:depth], vendor, device, pci_class, None)
        files |= {f"{folder}/{name}": text for name, text in own.items()}
    (gpu,) = records(Gpu, files)
    return gpu


def link(speed=32.0, fastest=32.0, width=16, widest=16):
    speeds = {"current_link_speed": f"{speed} GT/s PCIe", "max_link_speed": f"{fastest} GT/s PCIe"}
    return speeds | {"current_link_width": width, "max_link_width": widest}


FAST, SLOW, INNER = link(), link(2.5), link(2.5, 2.5, 1, 1)


@pytest.mark.parametrize("root", [ROOT, INTEL_ROOT])
@pytest.mark.parametrize(
    ("card", "lanes"),
    [
        pytest.param(["8086:4fa0", "8086:4fa4", "8086:56a0:030000"], 16, id="A770"),
        pytest.param(["8086:4fa1", "8086:4fa4", "8086:56a5:030000"], 8, id="A380"),
        pytest.param(["8086:4fa0", "8086:4fa4", "8086:56c0:038000"], 16, id="Flex 170"),
        pytest.param(["8086:e2ff", "8086:e2f0", "8086:e20b:030000"], 8, id="B580"),
    ],
)
@pytest.mark.parametrize("lost", [0, 4])
def test_an_intel_gpu_has_the_link_of_its_upstream_port(root, card, lanes, lost):
    width = lost or lanes
    gpu = gpu_below([root, *card], link(16.0, width=width), link(16.0, 16.0, width, lanes), INNER, INNER)
    assert values(gpu, "pcie_width pcie_max_width pcie_speed") == (width, lanes, 16)


def test_a_guest_cannot_see_an_intel_gpus_link():
    gpu = gpu_below([QEMU_ROOT, "8086:e20b:030000"], INNER, INNER)
    assert values(gpu, "pcie_width pcie_max_width pcie_speed") == (None,) * 3


@pytest.mark.parametrize(
    ("ids", "links", "speeds"),
    [
        pytest.param([ROOT, MI300X], [SLOW, SLOW], (2.5, 32), id="stuck"),
        pytest.param([ROOT, MI210], [link(8.0), link(8.0, 16.0)], (8, 16), id="a stuck MI210"),
        pytest.param([ROOT, MI300X], [link(16.0, 16.0), link(16.0)], (16, 16), id="an older slot"),
        pytest.param([MI300X], [link(16.0)], (16, None), id="a guest sees one end"),
        pytest.param([ROOT, MI300X], [SLOW | {"max_link_speed": EIO}, SLOW], (2.5, None), id="a failed read"),
        pytest.param([ROOT, *RADEON_BOARD, RADEON], [SLOW, SLOW, FAST, FAST], (None, None), id="idle Radeon"),
        pytest.param([ROOT, H100], [SLOW, SLOW], (None, None), id="idle H100"),
        pytest.param([ROOT, *SWITCH, H100], [FAST, FAST, SLOW, SLOW], (32, 32), id="idle below a switch"),
        pytest.param([ROOT, *SWITCH, H100], [SLOW, SLOW, FAST, FAST], (2.5, 32), id="a stuck switch"),
        pytest.param(
            [ROOT, *SWITCH, *RADEON_BOARD, RADEON],
            [FAST, FAST, SLOW, SLOW, FAST, FAST],
            (32, 32),
            id="idle Radeon below a switch",
        ),
    ],
)
def test_steady_speeds(ids, links, speeds):
    assert values(gpu_below(ids, *links), "pcie_steady_speed pcie_max_speed") == speeds


def aer(correctable, nonfatal, fatal):
    """One event can set several bits, so the lines do not add up to the total."""
    return {
        "aer_dev_correctable": f"RxErr {correctable}\nBadTLP {correctable}\nTOTAL_ERR_COR {correctable}",
        "aer_dev_nonfatal": f"Undefined 0\nCmpltTO {nonfatal}\nTOTAL_ERR_NONFATAL {nonfatal}",
        "aer_dev_fatal": f"Undefined 0\nDLP {fatal}\nTOTAL_ERR_FATAL {fatal}",
    }


@pytest.mark.parametrize(
    ("of_bridge", "of_card", "counts"),
    [
        (aer(1, 2, 4), aer(8, 16, 32), (9, 54)),
        (aer(0, 0, 0) | {"aer_rootport_total_err_cor": 7}, aer(0, 0, 0), (0, 0)),
        ({}, aer(2, 0, 0), (2, 0)),
        (aer(1, 2, 4) | {"aer_dev_fatal": EIO}, aer(0, 0, 0), (1, None)),
        ({}, {}, (ABSENT, ABSENT)),
    ],
)
def test_aer_along_the_path(of_bridge, of_card, counts):
    assert values(gpu_below([ROOT, H100], of_bridge, of_card), "pcie_corrected pcie_uncorrected") == counts


def config(capabilities):
    """A configuration space from hex by offset. The byte at 0x34 points to the first capability."""
    space = bytearray(256)
    for offset, digits in capabilities.items():
        space[offset : offset + len(digits) // 2] = bytes.fromhex(digits)
    return bytes(space)


#: The capabilities are a vendor's, power management, and PCI Express with a Device Control of 0x2937.
EXPRESS = config({0x34: "48", 0x48: "0950", 0x50: "0164", 0x64: "10a01200a18f00003729"})


@pytest.mark.parametrize(
    ("space", "sizes"),
    [
        pytest.param(EXPRESS, (256, 512), id="root"),
        pytest.param(EXPRESS[:64], (None, None), id="no root"),
        pytest.param(config({0x34: "40", 0x40: "0100"}), (None, None), id="not PCI Express"),
        pytest.param(config({0x34: "40", 0x40: "0150", 0x50: "0540"}), (None, None), id="a loop"),
        pytest.param(b"\xff" * 256, (None, None), id="off the bus"),
    ],
)
def test_payload_and_read_request(space, sizes):
    (gpu,) = records(Gpu, amd_gpu({"config": space}))
    assert values(gpu, "pcie_max_payload pcie_max_read_request") == sizes
