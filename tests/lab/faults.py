"""A fleet of three hardware classes, and the faults that an audit must find in it."""

from typing import NamedTuple

from tests.lab import machines


def fleet(size):
    """Return machines by name: half with MI300X, four tenths with H100, and the rest without GPUs."""
    amd, nvidia = size // 2, size * 4 // 10
    built = [
        *(machines.mi300x(f"gpu{number:03d}") for number in range(1, amd + 1)),
        *(machines.h100(f"nv{number:03d}") for number in range(1, nvidia + 1)),
        *(machines.cpu_only(f"cpu{number:03d}") for number in range(1, size - amd - nvidia + 1)),
    ]
    return {machine.name: machine for machine in built}


class Fault(NamedTuple):
    """What is planted on a host, and the one finding that it must give."""

    host: str
    plant: object
    rule: str
    field: str
    component: str | None = None


def on(pick, **values):
    """Return a function that sets attributes of the part that `pick` takes from a machine."""
    return lambda machine: vars(pick(machine)).update(values)


def host(**values):
    """Return a function that sets attributes of a machine."""
    return on(lambda machine: machine, **values)


def gpu(**values):
    """Return a function that sets attributes of a machine's GPU at `GPU`."""
    return on(lambda machine: machine.gpus[2], **values)


def nic(**values):
    """Return a function that sets attributes of a machine's adapter at `NIC`."""
    return on(lambda machine: machine.nics[1], **values)


def old_vbios(machine):
    for each in machine.gpus:
        each.vbios = "113-M3000100-100"


def other_distro(machine):
    vars(machine).update(
        distro="Rocky Linux 9.4", kernel="5.14.0-427.el9", rocm="6.1.2-119", ofed="23.10-2.1.3.1"
    )
    machine.upgrade_driver("6.7.0")


def cut_link(machine):
    machine.cut_links.add(frozenset([GPU, "0000:e5:00.0"]))


GPU, NIC = "0000:47:00.0", "0000:91:00.0"

FAULTS = [
    Fault("gpu003", lambda machine: machine.gpus.pop(2), "missing-device", "gpu", GPU),
    Fault("gpu007", old_vbios, "outlier", "gpu.vbios"),
    Fault("gpu011", gpu(vbios="113-M3000100-103"), "mixed-firmware", "gpu.vbios", GPU),
    Fault("gpu015", other_distro, "outlier", "host.distro"),
    Fault("gpu019", gpu(bound=False), "no-driver", "gpu.driver", GPU),
    Fault("gpu023", cut_link, "missing-link", "link", GPU),
    Fault("gpu027", gpu(slot_width=8), "narrow-link", "gpu.pcie_width", GPU),
    Fault("gpu031", host(driver_on_disk="6.10.5"), "reboot-pending", "gpu.driver_on_disk"),
    Fault("gpu035", host(cmdline="ro"), "outlier", "host.cmdline.iommu"),
    Fault("gpu039", nic(up=False), "port-down", "port.state", NIC),
    Fault("gpu043", lambda machine: machine.lose_dimm("DIMM_C1"), "missing-device", "dimm", "DIMM_C1"),
    Fault("nv003", gpu(responding=False), "off-bus", "gpu.responding", GPU),
    Fault("nv007", gpu(nvlinks_down=2), "missing-link", "gpu.nvlinks", GPU),
    Fault("nv011", lambda machine: machine.upgrade_driver("535.183.01"), "outlier", "gpu.driver_version"),
    Fault("nv015", host(driver_on_disk="570.86.15"), "library-mismatch", "gpu.driver_on_disk"),
    Fault(
        "nv019",
        host(fabric_manager="550.54.15"),
        "fabric-manager-mismatch",
        "package.nvidia-fabricmanager-550",
    ),
    Fault("nv023", gpu(nvml={"ecc": "1 0"}), "mode-pending", "gpu.ecc_mode_pending", GPU),
    Fault("nv027", gpu(ecc_uncorrected=2), "uncorrected-errors", "gpu.ecc_uncorrected", GPU),
    Fault("nv031", nic(firmware="28.36.1010"), "outlier", "nic.firmware", NIC),
    Fault("cpu003", host(bios="2.3.7"), "outlier", "host.bios_version"),
]
