"""NVIDIA's GPUs: the driver's files in procfs, and NVML."""
