"""A module for each kind of thing in a host. This one has what their declarations share."""

from collector.schema.facts import Tolerance

# The kernel's reserved memory varies by megabytes between boots. A lost DIMM is always more than this: over
# 1% of a host's memory, or over 2 GiB.
MEMORY_JITTER = Tolerance(share=0.01, amount=2 << 30)
MEMORY_JITTER_KIB = Tolerance(MEMORY_JITTER.share, MEMORY_JITTER.amount >> 10)

PARTITIONING = ("gpu.compute_partition", "gpu.memory_partition", "gpu.partitions")
DRIVER_BINDING = ("host.gpu_modules", "gpu.driver_state", "gpu.driver")
NVIDIA_RELEASE = ("gpu.driver_version", "gpu.driver_on_disk")
GPUS_CAME_OR_WENT = ("gpu added", "gpu removed")
CPU_COUNT = ("host.cpu_threads", "host.smt", "host.cmdline.nosmt")
HOST_MEMORY = ("host.memory_bytes", "dimm added", "dimm removed", "dimm.size_bytes")

CARDS = ("gpu", "nic", "disk", "nvswitch", "accelerator")
MOVED = tuple(f"{card} moved" for card in CARDS)

#: A new driver may describe the same hardware differently.
KFD_RELEASE = ("gpu.driver_version", "host.kernel")

#: These fields depend on the distribution, so the audit compares them only within one release.
SOFTWARE = (
    "host.kernel", "host.cmdline.*", "module.*", "parameter.*", "package.*", "extra.*", "*.driver*",
    "host.rocm_*", "host.cuda_*", "host.nvml_*", "host.ofed_version", "host.*_modules", "gpu.firmware.*",
    "host.cpu_microcode", "host.cpu_governor", "host.iommu", "host.numa_balancing", "host.*huge_pages",
)  # fmt: skip
#: These fields match SOFTWARE, but are in the device's own flash memory.
NOT_SOFTWARE = ("gpu.firmware.inforom*",)
#: A new release of any software or firmware may bring other values of these.
WITH_A_RELEASE = (
    "package.*", "module.*", "parameter.*", "gpu.firmware.*", "*.driver_*",
    "host.rocm_*", "host.cuda_*", "host.nvml_*", "host.*_modules",
)  # fmt: skip

HIVES = "host.xgmi_hives"


def card_fields(*attributes: str) -> tuple[str, ...]:
    """Return the names of these fields on every kind of card: "gpu.driver", "nic.driver" and so on."""
    return tuple(f"{card}.{attribute}" for card in CARDS for attribute in attributes)
