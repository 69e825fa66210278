"""Simulated machines, and the things that happen to machines."""

import random
import re
import zlib
from dataclasses import dataclass, field

BUSES = [0x05, 0x27, 0x47, 0x65, 0x85, 0xA7, 0xC7, 0xE5]
PARTITIONS = {"SPX": 1, "DPX": 2, "QPX": 4, "CPX": 8}
#: How a serial starts that was drawn at random.
DRAWN = "6922"
FIRMWARE = {"mec": 0xB1, "rlc": 0x40, "sdma": 0x18, "smc": 0x557400, "sos": 0x360129, "vcn": 0x8117001}


@dataclass(frozen=True)
class Chip:
    """An AMD GPU as KFD describes it when it is not partitioned."""

    target: int
    compute_units: int
    arrays: int
    cus_per_array: int
    waves_per_simd: int
    xcds: int
    l1_kib: int
    l2_kib: int
    sclk: int
    mclk: int
    vram: int
    sdma_xgmi_engines: int = 6


CHIPS = {
    "738c": Chip(90008, 120, 8, 16, 10, 1, 16, 8192, 1502, 1200, 34_342_961_152),
    "740f": Chip(90010, 104, 8, 14, 8, 1, 16, 8192, 1700, 1600, 68_702_699_520),
    "74a0": Chip(90402, 228, 24, 10, 8, 6, 32, 24576, 2100, 1300, 101_266_227_200, 10),
    "74a1": Chip(90402, 304, 32, 10, 8, 8, 32, 4096, 2100, 1300, 206_141_652_992, 14),
    "75a0": Chip(90500, 256, 32, 9, 8, 8, 32, 4096, 2200, 1900, 270_566_162_432, 14),
}


@dataclass
class Gpu:
    """An AMD or NVIDIA GPU. By default it is healthy."""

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
    memory_partition: str = "NPS1"
    slot_width: int = 16
    bound: bool = True
    asleep: bool = False
    responding: bool = True
    missing_partitions: int = 0
    capability: int = 0x2C77A280
    domain: int = 0
    bridged: bool = True
    #: GPUs with one number are one hive.
    hive: int = 0
    ecc_corrected: int = 0
    ecc_uncorrected: int = 0
    #: NVIDIA's volatile count, if it is not the lifetime count.
    ecc_since_reset: int | None = None
    ecc_deferred: int = 0
    #: Whether amdgpu names its counts aca_BLOCK.
    aca: bool = False
    #: The uncorrected and corrected errors of amdgpu's other blocks.
    ras: dict = field(default_factory=lambda: {"gfx": (0, 0), "xgmi_wafl": (0, 0)})
    #: A flag for each bad page: R, P or F.
    bad_pages: str = ""
    pcie_replays: int = 0
    #: AER's correctable, non-fatal and fatal errors.
    aer: tuple = (0, 0, 0)
    slot_speed: float = 32.0
    xgmi_links_down: int = 0
    metrics_revision: int = 7
    acs: bool = False
    nvlinks_down: int = 0
    mig: list = field(default_factory=list)
    #: Whatever NVML is to say otherwise than for a healthy H100: see standins/nvml.py.
    nvml: dict = field(default_factory=dict)

    @property
    def bridges(self):
        """The addresses of the bridges above it, from the root port down."""
        return [f"0000:{self.bus - 2:02x}:01.1", f"0000:{self.bus - 1:02x}:00.0"] if self.bridged else []

    @property
    def uuid(self):
        digits = f"{self.unique_id:016x}"
        return f"GPU-{digits[:8]}-{digits[8:12]}-{digits[12:]}-0000-000000000000"

    @property
    def address(self):
        return f"{self.domain:04x}:{self.bus:02x}:00.0"

    @property
    def folder(self):
        return f"/sys/bus/pci/devices/{self.address}"


@dataclass
class Nic:
    """A ConnectX-7 with one InfiniBand port."""

    bus: int
    numa_node: int
    guid: int
    firmware: str = "28.39.1002"
    device_id: str = "1021"
    driver: str | None = "mlx5_core"
    up: bool = True
    rate: int = 400
    mtu: int = 4092
    width: int = 16
    speed: float = 32.0
    responding: bool = True
    in_container: bool = False
    lanes: int = 4
    #: The counters that are not 0, by the name of their file.
    counters: dict = field(default_factory=dict)
    aer: tuple = (0, 0, 0)
    max_read_request: int = 4096

    @property
    def address(self):
        return f"0000:{self.bus:02x}:00.0"


@dataclass
class Disk:
    """An NVMe drive if it has a bus, else a SATA one."""

    bus: int | None
    serial: str
    model: str = "SAMSUNG MZQL23T8HCLS-00A07"
    firmware: str = "GDC5602Q"
    driver: str | None = "nvme"
    width: int = 4
    state: str | None = None

    @property
    def address(self):
        return f"0000:{self.bus:02x}:00.0"


@dataclass
class Dimm:
    """A memory module."""

    serial: str
    gib: int = 512
    part_number: str = "M321RBJA0M22-CQK"
    speed: int = 4800


@dataclass
class Machine:
    """A host. `tests.lab.roots` turns it into the files that its kernel would show."""

    name: str
    product: str
    gpus: list = field(default_factory=list)
    driver_version: str | None = None  # None is the kernel's own driver.
    driver_loaded: bool = True
    ids_for_partitions: bool = False
    rocm: str | None = None
    kernel: str = "5.15.0-119-generic"
    distro: str = "Ubuntu 22.04.4 LTS"
    bios_vendor: str = "Simulated"
    bios: str = "2.4.1"
    cpu_model: str = "AMD EPYC 9554 64-Core Processor"
    sockets: int = 2
    threads_per_socket: int = 8
    memory_kib: int = 2_113_929_216
    #: Set if another driver has been installed since the boot.
    driver_on_disk: str | None = None
    #: Set if it is not of the driver's release.
    fabric_manager: str | None = None
    nvswitches: list = field(default_factory=list)
    cmdline: str = "ro iommu=pt"
    bmc: str = "7.10"
    microcode: str = "0xa101148"
    governor: str = "performance"
    numa_balancing: int = 0
    huge_pages: int = 0
    surplus_pages: int = 0
    ofed: str = "24.04-0.7.0.0"
    packages: dict = field(default_factory=dict)
    modules: dict = field(default_factory=lambda: {"mlx5_ib": {}, "mlx5_core": {"prof_sel": 2}})
    as_root: bool = True
    virtual_functions: int = 0
    veths: int = 0
    loops: int = 0
    nics: list = None
    disks: list = None
    #: By slot; None for an empty one.
    dimms: dict = None
    #: EDAC's corrected and uncorrected errors, by slot.
    memory_errors: dict = field(default_factory=dict)
    cut_links: set = field(default_factory=set)
    #: Files that are laid over all others, such as those of `tests.lab.parts`. `*/END` names one by its end.
    files: dict = field(default_factory=dict)
    #: Globs of the paths that are not there.
    left_out: set = field(default_factory=set)
    #: Paths whose reads fail, or never return.
    unreadable: set = field(default_factory=set)
    hanging: set = field(default_factory=set)
    #: The records of /dev/kmsg in this boot, each as its seconds since the boot and its text.
    kmsg: list = field(default_factory=list)
    #: Seconds, if a test cares.
    uptime: float | None = None
    boots: int = 0
    moments: int = 0

    def __post_init__(self):
        self.serial = _identity(self.name, self.name, 15)[0]
        ids = [_identity(f"{self.name} part {number}", self.name, 8 + number) for number in range(4)]
        self.nics = [Nic(bus, node, ids[node][1]) for node, bus in enumerate([0x11, 0x91])]
        self.disks = [
            Disk(0x31, f"S64H{ids[0][0]}"),
            Disk(None, f"BTYF{ids[1][0]}", "INTEL SSDSC2KB48", "XCV10132"),
        ]
        self.dimms = {f"DIMM_{slot}1": Dimm(f"{ids[n][1]:016X}"[8:]) for n, slot in enumerate("ABCD")} | {
            "DIMM_A2": None
        }

    def idle(self):
        """Let time pass: every clock and counter moves."""
        self.moments += 1

    def reboot(self):
        """Renumber cards, KFD nodes and hwmons, move MemTotal by a few kB, and change every clock."""
        self.boots += 1
        self.kmsg = []
        self.idle()

    def upgrade_driver(self, version):
        """Install a version of the GPUs' driver, and reboot."""
        self.driver_version, self.driver_on_disk = version, None
        self.reboot()

    def partition(self, mode):
        """Put all GPUs in a compute partition mode, such as "DPX"."""
        for gpu in self.gpus:
            gpu.compute_partition = mode

    def renumber_buses(self, by):
        """Add `by` to each GPU's bus number."""
        for gpu in self.gpus:
            gpu.bus += by

    def lose_dimm(self, slot):
        """Take the DIMM out of a slot, and reboot."""
        self.memory_kib -= self.dimms[slot].gib << 20
        self.dimms[slot] = None
        self.reboot()

    def replace_gpu(self, index):
        """Give a GPU a new serial and a new id, and reboot."""
        gpu = self.gpus[index]
        serial, gpu.unique_id = _drawn(f"spare for {gpu.serial}")
        gpu.serial = serial if gpu.serial.startswith(DRAWN) else str(int(gpu.serial) + 10**10)
        self.reboot()


def _drawn(seed):
    """Return a random serial and id, which are the same for the same seed."""
    generator = random.Random(seed)
    return f"{DRAWN}{generator.randrange(10**8):08d}", generator.getrandbits(64) | 1 << 63


def _identity(seed, host, part):
    """Return a serial and an id for one of a host's 16 parts.

    Random ones would collide in a large fleet, so from a series' hundredth host on they are counted.
    Those before it are in the fixtures and the docs.
    """
    serial, unique_id = _drawn(seed)
    series, number = re.fullmatch(r"(.*?)(\d*)\D*", host).groups()
    if int(number or 0) < 100:
        return serial, unique_id
    count = (zlib.crc32(series.encode()) + 16 * int(number) + part) % 2**32
    return f"70{count:010d}", unique_id >> 32 << 32 | count


def _gpus(name, vendor, vbios, device_id, model):
    """Return eight equal GPUs for a host."""
    return [
        Gpu(vendor, bus, index // 4, *_identity(f"{name} {index}", name, index), vbios, device_id, model)
        for index, bus in enumerate(BUSES)
    ]


def mi300x(name, mode="SPX"):
    """Return a machine with eight MI300X in a compute partition mode."""
    gpus = _gpus(name, "amd", "113-M3000100-102", "74a1", "AMD Instinct MI300X OAM")
    machine = Machine(name, "Simulated 8 x MI300X", gpus, driver_version="6.8.5", rocm="6.2.0-66")
    machine.partition(mode)
    return machine


def instinct(name, device_id, model):
    """Return a machine with two Instinct GPUs of a model that has no partitions."""
    gpus = _gpus(name, "amd", "113-SIMULATED", device_id, model)[3:5]
    return Machine(name, f"Simulated 2 x {model}", gpus, driver_version="6.3.6", rocm="6.0.2-115")


def mi300a(name):
    """Return a machine with four MI300A, each of which is a CPU and a GPU."""
    gpus = _gpus(name, "amd", "N/A", "74a0", "")[:4]
    for socket, gpu in enumerate(gpus):
        gpu.domain, gpu.bus, gpu.numa_node, gpu.bridged = socket, 1, socket, False
    cpu = "AMD Instinct MI300A Accelerator"
    return Machine(
        name, "Simulated 4 x MI300A", gpus, "6.7.0", cpu_model=cpu, sockets=4, threads_per_socket=48
    )


def h100(name):
    """Return a machine with eight H100 and two NVSwitches."""
    gpus = _gpus(name, "nvidia", "96.00.74.00.0d", "2330", "NVIDIA H100 80GB HBM3")
    return Machine(name, "Simulated 8 x H100", gpus, driver_version="550.90.07", nvswitches=[0xF1, 0xF2])


def cpu_only(name):
    """Return a machine without GPUs."""
    machine = Machine(name, "Simulated CPU node", memory_kib=263_855_104)
    for dimm in filter(None, machine.dimms.values()):
        dimm.gib, dimm.part_number = 64, "M321R8GA0BB0-CQK"
    return machine
