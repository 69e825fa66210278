"""Simulated machines, and the things that happen to machines."""

import random
from dataclasses import dataclass, field

BUSES = [0x05, 0x27, 0x47, 0x65, 0x85, 0xA7, 0xC7, 0xE5]
PARTITIONS = {"SPX": 1, "DPX": 2, "QPX": 4, "CPX": 8}
FIRMWARE = {"mec": 0xB1, "rlc": 0x40, "sdma": 0x18, "smc": 0x557400, "sos": 0x360129, "vcn": 0x8117001}


@dataclass
class Gpu:
    vendor: str
    bus: int
    numa_node: int
    serial: str
    unique_id: int
    vbios: str
    device_id: str
    model: str
    firmware: dict = field(default_factory=lambda: dict(FIRMWARE))
    compute_partition: str = "SPX"
    slot_width: int = 16
    bound: bool = True
    asleep: bool = False
    responding: bool = True
    missing_partitions: int = 0

    @property
    def address(self):
        return f"0000:{self.bus:02x}:00.0"

    @property
    def folder(self):
        return f"/sys/bus/pci/devices/{self.address}"


@dataclass
class Machine:
    name: str
    product: str
    gpus: list = field(default_factory=list)
    driver_version: str | None = None  # None is the kernel's own driver.
    driver_loaded: bool = True
    ids_for_partitions: bool = False
    rocm: str | None = None
    kernel: str = "5.15.0-119-generic"
    bios: str = "2.4.1"
    memory_kib: int = 2_113_929_216
    nics: list = field(default_factory=lambda: [0x11, 0x91])
    virtual_functions: int = 0
    cut_links: set = field(default_factory=set)
    #: Paths whose reads fail, or never return.
    unreadable: set = field(default_factory=set)
    hanging: set = field(default_factory=set)
    boots: int = 0
    moments: int = 0

    def idle(self):
        """Let time pass: every clock and counter moves."""
        self.moments += 1

    def reboot(self):
        """Renumber cards, KFD nodes and hwmons, move MemTotal by a few kB, and change every clock."""
        self.boots += 1
        self.idle()

    def upgrade_driver(self, version):
        self.driver_version = version
        self.reboot()

    def partition(self, mode):
        for gpu in self.gpus:
            gpu.compute_partition = mode

    def renumber_buses(self, by):
        for gpu in self.gpus:
            gpu.bus += by

    def replace_gpu(self, index):
        gpu = self.gpus[index]
        gpu.serial, gpu.unique_id = _identity(f"spare for {gpu.serial}")
        self.reboot()


def _identity(seed):
    generator = random.Random(seed)
    return f"6922{generator.randrange(10**8):08d}", generator.getrandbits(64) | 1 << 63


def _gpus(name, vendor, vbios, device_id, model):
    return [
        Gpu(vendor, bus, index // 4, *_identity(f"{name} {index}"), vbios, device_id, model)
        for index, bus in enumerate(BUSES)
    ]


def mi300x(name, mode="SPX"):
    gpus = _gpus(name, "amd", "113-M3000100-102", "74a1", "AMD Instinct MI300X OAM")
    machine = Machine(name, "Simulated 8 x MI300X", gpus, driver_version="6.8.5", rocm="6.2.0-66")
    machine.partition(mode)
    return machine


def h100(name):
    gpus = _gpus(name, "nvidia", "96.00.74.00.0d", "2330", "NVIDIA H100 80GB HBM3")
    return Machine(name, "Simulated 8 x H100", gpus, driver_version="550.90.07")


def cpu_only(name):
    return Machine(name, "Simulated CPU node", memory_kib=263_855_104)
