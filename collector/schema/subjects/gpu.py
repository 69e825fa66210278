"""GPUs, their firmware, and the links between them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Self

from collector.schema.facts import (
    ABSENT,
    MORE,
    Absent,
    Fact,
    Rank,
    counter,
    fact,
    identity,
    key,
    reading,
    setting,
    software,
)
from collector.schema.records import HOST, FieldRef, PairedBy, Record, Ref, Snapshot, record
from collector.schema.subjects import GPUS_CAME_OR_WENT, HIVES, MEMORY_JITTER, PARTITIONING
from collector.schema.subjects.card import Card
from collector.schema.subjects.compute_specs import ComputeSpecs
from collector.schema.subjects.kfd_detail import leads_to
from collector.schema.subjects.nvidia import NvidiaFacts

#: NVIDIA's firmware blocks, each with its call after nvmlDeviceGet.
NVML_FIRMWARE = {
    "gsp": "GspFirmwareVersion",
    "inforom_image": "InforomImageVersion",
    "inforom_oem": "InforomVersion/0",
    "inforom_ecc": "InforomVersion/1",
    "inforom_power": "InforomVersion/2",
}
#: The device ids of AMD's OAM modules, and of their virtual functions.
OAM_MODULES = {
    "7408",  # MI250X
    "740c",  # MI250X and MI250
    "74a1",  # MI300X
    "74a9",
    "74b5",
    "74bd",
    "74a2",  # MI308X
    "74a8",
    "74b6",
    "74bc",
    "74a5",  # MI325X
    "74b9",
    "75a0",  # MI350X
    "75b0",
    "75a3",  # MI355X
    "75b3",
}
_BAD_PAGES = "{pci}/ras/gpu_vram_bad_pages"
_NVLINKS = "{nvml}/nvmlDeviceGetNvLinkState"

#: The first numbers of AMD's driver versions, such as 6.10.5, and of NVIDIA's, such as 550.90.07.
DRIVER_NUMBERINGS = (range(3, 200), range(200, 10_000))


@record
class Gpu(ComputeSpecs, NvidiaFacts, Card):
    subject: ClassVar = "gpu"
    table: ClassVar = "gpus"
    noun: ClassVar = "GPU"
    ids: ClassVar = ("serial", "uuid")
    shares_first_id: ClassVar = True
    total: ClassVar = "gpu_count"
    paired_by: ClassVar = PairedBy.ORDER
    host_wide: ClassVar = True
    # A repair spans several scans, and the GPU may come back with other firmware.
    remembered: ClassVar = ("gpu", "firmware")
    not_remembered: ClassVar = (
        "partitions", "xgmi_links", "nvlink_peers", "hive_id", "xgmi_links_down", "xgmi_links_up",
        "module_id", "fabric_cluster", "fabric_clique", "chassis_serial", "tray",
    )  # fmt: skip

    pci_address: str = key(
        "PCI address", "{pci}; {node}/properties#location_id|domain; {nvidia}#Bus Location"
    )
    vendor: str | None = fact(
        "amd, nvidia or intel",
        "{pci}/vendor; {pci}/uevent#PCI_ID; {node}/properties#vendor_id",
        choices=("amd", "nvidia", "intel"),
    )
    device_id: str | None = fact(
        "PCI device id", "{pci}/device; {pci}/uevent#PCI_ID; {node}/properties#device_id"
    )
    model: str | None = fact(
        "Model name; the device id is what is compared",
        "{pci}/product_name; {nvidia}#Model; {nvml}/nvmlDeviceGetName; {pci}/device;"
        " {node}/properties#device_id; *.ids",
        formula="the driver's name for it, else that of its device id",
        name_for="device_id",
    )
    profiler_model: str | None = fact(
        "The name that rocprofiler-compute gives it",
        "{node}/properties#gfx_target_version|device_id; {pci}/device",
        name_for="device_id",
        follows=("gpu.device_id",),
        formula="by instruction set; on gfx942 and gfx950, by device id",
    )
    arch: str | None = fact(
        "AMD's instruction set, or NVIDIA's architecture",
        "{node}/properties#gfx_target_version; {pci}/device; {nvml}/nvmlDeviceGetArchitecture",
        formula="v // 10000, v // 100 % 100, and v % 100 in hex; without KFD, from the device id",
    )
    compute_units: int | None = fact(
        "Compute units, over all partitions",
        "{node}/properties#simd_count|simd_per_cu",
        formula="the sum of simd_count / simd_per_cu",
        comes_with=("gpu.partitions",),
    )
    memory_bytes: int | None = fact(
        "Video memory",
        "{pci}/mem_info_vram_total; {node}/mem_banks/*/properties#size_in_bytes;"
        " {nvml}/nvmlDeviceGetMemoryInfo; {pci}/*physical_vram_size_bytes; {pci}/*lmem_total_bytes",
        formula="for AMD, mem_info_vram_total, else the sum of the banks",
        follows=("gpu.ecc_mode",),
        comes_with=("gpu.partitions",),
        unit="bytes",
        tolerance=MEMORY_JITTER,
    )
    vbios: str | None = software(
        "Video BIOS version", "{pci}/vbios_version; {nvidia}#Video BIOS; {nvml}/nvmlDeviceGetVbiosVersion"
    )
    driver: str | Absent | None = software(
        "Kernel driver that is bound",
        "{pci}/driver; {pci}/uevent#DRIVER",
        follows=("gpu.driver_state", "host.gpu_modules"),
    )
    driver_state: str | None = fact(
        "bound, unbound or missing from KFD; unknown while its driver is not loaded",
        "{pci}/driver; {pci}/uevent#DRIVER; /sys/module; {nodes}",
        rank=Rank.DEVICE,
        choices=("bound", "unbound", "missing from KFD"),
    )
    driver_version: str | None = software(
        "Version of the bound driver, or in-kernel if it is part of the kernel",
        "/sys/module; /sys/module/*/version; /proc/driver/nvidia/version#NVRM version",
        sweeping=True,
        staged_in=("gpu.driver_on_disk", "host.nvml_version"),
        numberings=DRIVER_NUMBERINGS,
    )
    driver_on_disk: str | None = software(
        "Version of the driver that the running kernel would load next",
        "modinfo/*",
        numberings=DRIVER_NUMBERINGS,
        follows=("gpu.driver_version",),
    )
    serial: str | None = identity("Board serial number", "{pci}/serial_number; {nvml}/nvmlDeviceGetSerial")
    uuid: str | None = identity(
        "Unique id of the device", "{pci}/unique_id; {nvidia}#GPU UUID; {nvml}/nvmlDeviceGetUUID"
    )
    partitions: int | None = fact(
        "KFD agents of this GPU",
        "{node}/properties#location_id",
        formula="the nodes at its address",
        follows=("gpu.compute_partition",),
        sweeping=True,
        switched=True,
    )
    compute_partition: str | None = setting(
        "Compute partition mode", "{pci}/current_compute_partition", sweeping=True, switched=True
    )
    memory_partition: str | None = setting(
        "Memory partition mode", "{pci}/current_memory_partition", sweeping=True, switched=True
    )
    hive_id: str | Absent | None = identity(
        "XGMI hive, in hex", "{node}/properties#hive_id", follows=("gpu", HIVES)
    )
    hive: int | None = reading(
        "Number of its hive in host.xgmi_hives, from 0", "{node}/properties#hive_id", detail=True
    )
    pcie_speed: float | None = reading(
        "Speed of the slowest PCIe link up to its root port; an idle GPU slows its own link",
        "{hop}/current_link_speed",
        formula="the least",
        unit="GT/s",
        volatile=True,
    )
    pcie_own_width: int | None = reading(
        "Width of its own PCIe link, which may be more than pcie_width",
        "{pci}/current_link_width",
        unit="lanes",
        detail=True,
    )
    xgmi_links: int | None = fact(
        "GPUs that it has an XGMI link to",
        "{node}/io_links/*/properties#type|node_to",
        counts="link",
        follows=("gpu", "gpu.driver_state", "gpu.driver", "host.kfd_agents"),
        comes_with=(HIVES,),
        better=MORE,
    )
    pci_class: str | None = fact("PCI class code", "{pci}/class; {pci}/uevent#PCI_CLASS")
    part_number: str | None = fact(
        "Board part number", "{pci}/product_number; {nvml}/nvmlDeviceGetBoardPartNumber", among_peers=False
    )
    memory_vendor: str | None = identity(
        "Maker of the memory, which varies within one build", "{pci}/mem_info_vram_vendor"
    )
    max_sclk_mhz: int | None = setting(
        "Highest shader clock level",
        "{pci}/pp_dpm_sclk; {nvml}/nvmlDeviceGetMaxClockInfo/0; {pci}/*rp0_freq; {pci}/*RP0_freq_mhz",
        unit="MHz",
        switched=True,
    )
    max_mclk_mhz: int | None = setting(
        "Highest memory clock level",
        "{pci}/pp_dpm_mclk; {nvml}/nvmlDeviceGetMaxClockInfo/2",
        unit="MHz",
        switched=True,
    )
    performance_level: str | None = setting(
        "Clock policy", "{pci}/power_dpm_force_performance_level", switched=True
    )
    power_cap_watts: int | None = setting(
        "Power limit",
        "{pci}/hwmon/*/power1_cap; {pci}/hwmon/*/power?_max; {nvml}/nvmlDeviceGetPowerManagementLimit",
        switched=True,
        formula="from microwatts, or NVML's milliwatts",
        unit="W",
    )
    sclk_mhz: int | None = reading(
        "Current shader clock",
        "{pci}/pp_dpm_sclk; {nvml}/nvmlDeviceGetClockInfo/0",
        formula="for AMD, the starred line",
        unit="MHz",
        volatile=True,
    )
    mclk_mhz: int | None = reading(
        "Current memory clock",
        "{pci}/pp_dpm_mclk; {nvml}/nvmlDeviceGetClockInfo/2",
        formula="for AMD, the starred line",
        unit="MHz",
        volatile=True,
    )
    ecc_corrected: int | Absent | None = counter(
        "Corrected memory errors: over its life for NVIDIA, since the driver loaded for AMD",
        "{nvml}/nvmlDeviceGetTotalEccErrors/0/1; {pci}/ras/*umc*#ce",
    )
    ecc_uncorrected: int | Absent | None = counter(
        "Uncorrected memory errors: over its life for NVIDIA, since the driver loaded for AMD",
        "{nvml}/nvmlDeviceGetTotalEccErrors/1/1; {pci}/ras/*umc*#ue",
    )
    ecc_uncorrected_since_reset: int | Absent | None = counter(
        "Uncorrected memory errors since the driver loaded or the GPU was reset",
        "{nvml}/nvmlDeviceGetTotalEccErrors/1/0; {pci}/ras/*umc*#ue",
    )
    ecc_deferred: int | Absent | None = counter(
        "Errors that left an AMD GPU's memory poisoned, and that no job has read yet", "{pci}/ras/*umc*#de"
    )
    ras_corrected: int | Absent | None = counter(
        "Corrected errors in an AMD GPU's blocks other than memory, such as gfx and xgmi_wafl",
        "{pci}/ras/*#ce",
        formula="the sum, without umc",
    )
    ras_uncorrected: int | Absent | None = counter(
        "Uncorrected and deferred errors in an AMD GPU's blocks other than memory",
        "{pci}/ras/*#ue|de",
        formula="the sum, without umc",
    )
    bad_pages_retired: int | Absent | None = reading("Bad pages that amdgpu has taken out of use", _BAD_PAGES)
    bad_pages_pending: int | Absent | None = reading(
        "Bad pages that amdgpu has yet to take out of use", _BAD_PAGES
    )
    bad_pages_failed: int | Absent | None = reading(
        "Bad pages that amdgpu failed to take out of use", _BAD_PAGES
    )
    pcie_replays: int | Absent | None = counter(
        "PCIe packets that it sent again", "{pci}/pcie_replay_count; {nvml}/nvmlDeviceGetPcieReplayCounter"
    )
    xgmi_links_down: int | Absent | None = fact(
        "XGMI links that are in use and down",
        "{pci}/gpu_metrics*",
        rank=Rank.DEVICE,
        follows=("gpu", "gpu.responding"),
    )
    xgmi_links_up: int | None = fact(
        "XGMI links that are up",
        "{pci}/gpu_metrics*",
        follows=("gpu.xgmi_links_down", "gpu.xgmi_links", "gpu", "gpu.responding"),
        among_peers=False,
        better=MORE,
    )
    ifwi: str | None = software(
        "Build of the flash image that holds an AMD GPU's VBIOS",
        "{pci}/vbios_build",
        follows=("gpu.vbios",),
        among_peers=False,
    )

    def fact_of(self, attribute: str) -> Fact:
        """Return the declaration of one of this GPU's fields, adjusted for how its NVLinks are wired.

        If they lead to NVSwitches, the loss of another GPU is not a possible cause of a lost link.
        """
        declared = self.declared()[attribute]
        # Links that end at a switch stay up when another GPU goes.
        if attribute == "nvlinks" and self.nvswitch_links not in (None, ABSENT, 0):
            return replace(declared, follows=tuple(set(declared.follows) - set(GPUS_CAME_OR_WENT)))
        return declared

    def may_be_renumbered(self, other: Self) -> bool:
        """Return whether one of the two has no driver, and so no ids, while the other has an id."""
        return any(a.driver is ABSENT and (b.serial or b.uuid) for a, b in ((self, other), (other, self)))

    def board(self) -> tuple[object, ...]:
        """Return a key for the board. AMD's OAM modules ignore the part number, since all take one VBIOS."""
        is_oam_module = self.vendor == "amd" and self.device_id in OAM_MODULES
        return self.device_id, self.subsystem_id, "any" if is_oam_module else self.part_number

    def describe(self) -> str:
        model = self.model or " ".join(filter(None, (self.vendor, self.device_id))) or self.noun
        part = self.serial or self.uuid
        return f"{model} {part}" if part else model

    def counted_by(self) -> tuple[FieldRef, ...]:
        """Return the count fields that show whether a missing GPU is really gone, or was only not read.

        That is the host's number of GPUs, and also its number of agents if only AMD's KFD driver lists this
        GPU.
        """
        only_in_kfd = self.vendor == "amd" and self.pci_class is None and self.vendor_id is None
        if only_in_kfd:
            return (HOST, "gpu_count"), (HOST, "kfd_agents")
        return ((HOST, "gpu_count"),)


@record
class Firmware(Record):
    """Drivers differ in which files they show, so a version can change but never come or go."""

    subject: ClassVar = "firmware"
    table: ClassVar = "firmware"
    owner_keys: ClassVar = 1
    belongs_to: ClassVar = "gpu"
    open_prefix: ClassVar = "gpu.firmware"
    noun: ClassVar = "GPU"

    component: str = key("PCI address of the GPU", "{pci}")
    name: str = key("The block of the GPU that runs this firmware", "{pci}/fw_version")
    version: str | Absent | None = software(
        "Firmware version of one block, such as AMD's mec, or NVIDIA's gsp and inforom_image",
        "{pci}/fw_version/{part}_fw_version; {nvml}/nvmlDeviceGet{call}; {gsp_only}{nvidia}#GPU Firmware",
        comes_with=("gpu.vbios",),
    )

    @property
    def call(self) -> str | None:
        """The NVML call that gives this version. It fills in `{call}` in `read_from`."""
        return NVML_FIRMWARE.get(self.name)

    @property
    def gsp_only(self) -> str | None:
        """The text for `{gsp_only}` in `read_from`. None makes the path not apply to other firmware."""
        return "" if self.name == "gsp" else None

    def explained_by(self) -> tuple[str, ...]:
        if self.name == "gsp":  # The GSP firmware comes with the driver.
            return ("gpu.driver_version", "gpu.driver_flavor")
        return ("gpu.firmware.inforom_image",) if self.call and self.name != "inforom_image" else ()

    def describe(self) -> str:
        return f"{self.name} {self.version}"


@record
class Link(Record):
    subject: ClassVar = "link"
    table: ClassVar = "links"
    owner_keys: ClassVar = 2
    detail: ClassVar = True
    among_peers: ClassVar = False  # The audit has a separate rule for missing links.

    source: str = key(
        "The lower PCI address of the two GPUs", "{node}/io_links/*/properties#node_from; " + _NVLINKS
    )
    target: str = key(
        "The higher PCI address of the two GPUs", "{node}/io_links/*/properties#node_to; " + _NVLINKS
    )
    type: str | None = fact(
        "xgmi or nvlink", "{node}/io_links/*/properties#type|node_to; " + _NVLINKS, choices=("xgmi", "nvlink")
    )
    weight: int | None = fact(
        "Distance; lower is nearer", "{node}/io_links/*/properties#node_to|weight", follows=PARTITIONING
    )
    count: int | None = fact(
        "NVLinks that the two GPUs can use to reach each other",
        _NVLINKS,
        formula="their direct links, and those to switches of the GPU that has fewer",
    )

    def describe(self) -> str:
        return f"{self.type} to {self.target}"

    def relocated(self, addresses: Mapping[str, str]) -> Self:
        source, target = sorted(addresses.get(end, end) for end in self.owners())
        return replace(self, source=source, target=target)

    def counted_by(self) -> tuple[FieldRef, ...]:
        count = "nvlink_peers" if self.type == "nvlink" else "xgmi_links"
        return tuple((Ref("gpu", end), count) for end in self.owners())

    def explained_by(self) -> tuple[str, ...]:
        if self.type == "nvlink":
            return ("gpu.nvlinks", "gpu.nvswitch_links", "gpu.mig_mode", "nvswitch")
        return (HIVES,)

    def is_read_from(self, path: str, text: str, facts: Snapshot) -> bool:
        return leads_to(self.target, path, text, facts)
