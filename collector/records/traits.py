"""What the declarations of several subjects share."""

from collector.facts import Tolerance

# Reserved memory moves by megabytes between boots. No DIMM is under 1% of a host and under 2 GiB.
MEMORY_JITTER = Tolerance(share=0.01, amount=2 << 30)

PARTITIONING = ("gpu.compute_partition", "gpu.memory_partition", "gpu.partitions")
DRIVER_BINDING = ("host.gpu_modules", "gpu.driver_state", "gpu.driver")
