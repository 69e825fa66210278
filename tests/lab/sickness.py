"""Hardware faults, as the kernel and NVML show them. `n` picks the part, so that hosts differ.

The text of each file is that of the kernel's source: amdgpu_ras.c, amdgpu_aca.c, pci-sysfs.c, aer.c,
edac_mc_sysfs.c, node.c and infiniband/core/sysfs.c.
"""

import struct
from enum import Enum, auto
from typing import NamedTuple

from tests.lab import machines
from tests.lab.standins import nvml


class Shows(Enum):
    """What shows the fault in a host that had it when it was first seen."""

    BY_ITSELF = auto()
    BESIDE_PEERS = auto()
    ONCE_IT_RISES = auto()


class Fault(NamedTuple):
    """A function that plants a fault, what it must give, and the function that builds its machine."""

    plant: object
    #: Its one finding is of one of these, depending on what evidence there is.
    rules: tuple
    shows: Shows
    build: object


FAULTS = []


def fault(*rules, shows=Shows.BY_ITSELF, build=machines.mi300x):
    """Return a decorator that adds a function to `FAULTS`."""
    return lambda plant: FAULTS.append(Fault(plant, rules, shows, build))


def _write(machine, device, files):
    """Replace some files in the folder whose path ends with `device`."""
    machine.files |= {f"*/{device}/{name}": text for name, text in files.items()}


def _gpu(machine, n):
    return machine.gpus[n % 8]


def _port(machine):
    return f"{machine.nics[1].address}/infiniband/*/ports/1"


@fault("missing-device")
def gpu_is_gone(machine, n):
    machine.gpus.remove(_gpu(machine, n))


@fault("off-bus")
def gpu_reads_all_ones(machine, n):
    files = {"config": b"\xff" * 256, "current_link_width": 63, "current_link_speed": "Unknown"}
    _write(machine, _gpu(machine, n).address, files)


@fault("no-driver")
def driver_gave_a_gpu_up(machine, n):
    _gpu(machine, n).bound = False


@fault("narrow-link")
def slot_has_eight_lanes(machine, n):
    _write(machine, _gpu(machine, n).bridges[0], {"current_link_width": 8})


@fault("slow-link")
def gpu_at_generation_1(machine, n):
    for end in (_gpu(machine, n).bridges[1], _gpu(machine, n).address):
        _write(machine, end, {"current_link_speed": "2.5 GT/s PCIe"})


@fault("slow-link")
def adapter_at_generation_3(machine, n):
    _write(machine, machine.nics[n % 2].address, {"current_link_speed": "8.0 GT/s PCIe"})


@fault("narrow-link")
def drive_has_two_lanes(machine, _):
    _write(machine, machine.disks[0].address, {"current_link_width": 2})


@fault("uncorrected-errors")
def hbm_errors(machine, n):
    _write(machine, _gpu(machine, n).address, {"ras/umc_err_count": "ue: 4\nce: 17\nde: 0"})


@fault("uncorrected-errors")
def poisoned_hbm(machine, n):
    for gpu in machine.gpus:
        gpu.aca = True
    _write(machine, _gpu(machine, n).address, {"ras/aca_umc": "ue: 0\nce: 0\nde: 2"})


@fault("uncorrected-errors")
def page_not_retired(machine, n):
    pages = "0x00000a10 : 0x00001000 : R\n0x00000a11 : 0x00001000 : F"
    _write(machine, _gpu(machine, n).address, {"ras/gpu_vram_bad_pages": pages})


@fault("unequal-gpus", "outlier", build=machines.h100)
def hbm_stack_is_gone(machine, n):
    _gpu(machine, n).nvml = {"memory": 81559 * 4 // 5 << 20}


@fault("missing-link")
def xgmi_link_down(machine, n):
    _write(machine, _gpu(machine, n).address, {"gpu_metrics": xgmi_states(0xFFFF, 1, 1, 0, 1, 1, 1, 1)})


@fault("missing-link")
def xgmi_link_disabled(machine, n):
    _write(machine, _gpu(machine, n).address, {"gpu_metrics": xgmi_states(0xFFFF, 0xFFFF, *[1] * 6)})


def xgmi_states(*states):
    """Return a gpu_metrics table with these states of the eight links."""
    table = bytearray(2208)
    struct.pack_into("<HBB", table, 0, len(table), 1, 7)
    struct.pack_into("<8H", table, 264, *states)
    return bytes(table)


def _lose_dimm(machine):
    """Lose a DIMM. The firmware maps it out, so only its own socket has less memory."""
    share, lost = machine.memory_kib // 2, machine.dimms["DIMM_D1"].gib << 20
    machine.lose_dimm("DIMM_D1")
    for node, size in enumerate([share, share - lost]):
        _write(machine, f"node{node}", {"meminfo": f"Node {node} MemTotal:       {size} kB"})


@fault("missing-memory")
def dead_dimm_without_root(machine, _):
    machine.as_root = False
    _lose_dimm(machine)


@fault("missing-device", "missing-memory")
def dead_dimm(machine, _):
    _lose_dimm(machine)


@fault("uncorrected-errors")
def dimm_errors(machine, n):
    _write(machine, "edac/mc/mc0", {f"dimm{n % 4}/dimm_ue_count": 1, "ue_count": 1})


@fault("narrow-port")
def port_on_one_lane(machine, _):
    _write(machine, _port(machine), {"rate": "100 Gb/sec (1X NDR)"})


@fault("port-down")
def port_without_subnet_manager(machine, _):
    _write(machine, _port(machine), {"state": "2: INIT"})


@fault("port-down", shows=Shows.BESIDE_PEERS)
def port_without_link(machine, _):
    files = {"state": "1: DOWN", "phys_state": "2: Polling", "rate": "10 Gb/sec (4X SDR)"}
    _write(machine, _port(machine), files)


@fault("degraded", "outlier", shows=Shows.BESIDE_PEERS)
def port_at_a_lower_rate(machine, _):
    _write(machine, _port(machine), {"rate": "200 Gb/sec (4X HDR)"})


@fault("missing-device", shows=Shows.BESIDE_PEERS)
def adapter_is_gone(machine, _):
    del machine.nics[1]


@fault("missing-device", shows=Shows.BESIDE_PEERS)
def drive_is_gone(machine, _):
    del machine.disks[0]


@fault("no-driver")
def driver_gave_an_adapter_up(machine, n):
    machine.nics[n % 2].driver = None


@fault("slow-port")
def port_at_sdr(machine, _):
    _write(machine, _port(machine), {"rate": "10 Gb/sec (4X SDR)"})


@fault("disk-failed")
def drive_is_dead(machine, _):
    _write(machine, f"{machine.disks[0].address}/nvme/*", {"state": "dead"})


@fault("port-flaps", shows=Shows.ONCE_IT_RISES)
def port_flaps(machine, _):
    _write(machine, _port(machine), {"counters/link_downed": 40, "counters/symbol_error": 65535})


@fault("pcie-errors", shows=Shows.ONCE_IT_RISES)
def errors_on_a_root_port(machine, n):
    counts = "Undefined 0\nDLP 0\nSDES 0\nTLP 0\nFCP 0\nCmpltTO 3\nUnsupReq 0\nTOTAL_ERR_NONFATAL 3"
    _write(machine, _gpu(machine, n).bridges[0], {"aer_dev_nonfatal": counts})


@fault("gpu-fault", build=machines.h100)
def gpu_is_lost(machine, n):
    _gpu(machine, n).nvml = {"*": nvml.LOST}


@fault("missing-link", build=machines.h100)
def nvlinks_down(machine, n):
    _gpu(machine, n).nvlinks_down = 2


@fault("uncorrected-errors", build=machines.h100)
def double_bit_error(machine, n):
    _gpu(machine, n).nvml = {"uncorrected": 3, "volatile": 1, "remapped": "0 3 1 0"}
