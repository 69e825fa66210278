"""The saved output of nvidia-smi, which covers the GPUs that NVIDIA's driver has."""

from collector.sources.source import Source
from collector.sources.tools import nvidia_smi

NVIDIA_SMI = Source(
    name=nvidia_smi.SECTION,
    parse=lambda sections: nvidia_smi.records(sections[nvidia_smi.SECTION]),
    covers={"gpu", "firmware", "host.gpu_count", "host.cuda_version", "host.nvml_mismatch", "host.virtual"},
    find_lines=lambda sections, *cell: nvidia_smi.lines(sections[nvidia_smi.SECTION], *cell),
)
