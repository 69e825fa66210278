"""KFD agents: CPU sockets, GPUs and partitions of GPUs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from collector.facts import HOST, Cell, Kind, Rank, Record, Ref, fact, key
from collector.records.traits import MEMORY_JITTER, PARTITIONING


@dataclass(frozen=True, slots=True, kw_only=True)
class Agent(Record):
    subject: ClassVar = "agent"
    table: ClassVar = "agents"
    keys: ClassVar = ("component", "partition")

    component: str = key("PCI address of the GPU, or cpu0, cpu1 ...", "KFD location_id")
    partition: int = key("Partition number within the GPU", "KFD location_id")
    type: str | None = fact("cpu or gpu", "KFD cpu_cores_count, simd_count")
    compute_units: int | None = fact(
        "Compute units, or a CPU agent's threads",
        "KFD simd_count / simd_per_cu",
        follows=("gpu.compute_units",),
    )
    memory_bytes: int | None = fact(
        "Sum of its memory banks",
        "KFD mem_banks",
        unit="bytes",
        tolerance=MEMORY_JITTER,
        follows=("gpu.memory_bytes", "host.memory_bytes", "numa.memory_bytes"),
    )
    max_clock_mhz: int | None = fact(
        "Highest engine clock",
        "KFD max_engine_clk_fcompute",
        unit="MHz",
        rank=Rank.SETTING,
        follows=("gpu.max_sclk_mhz",),
    )
    fw_version: int | None = fact(
        "Compute firmware", "KFD fw_version", rank=Rank.FIRMWARE, follows=("gpu.firmware.mec",)
    )
    sdma_fw_version: int | None = fact(
        "SDMA firmware", "KFD sdma_fw_version", rank=Rank.FIRMWARE, follows=("gpu.firmware.sdma",)
    )
    uuid: str | None = fact("Id as ROCm shows it; drivers differ in it", "KFD unique_id", kind=Kind.READING)
    node: int | None = fact("KFD node number", "KFD topology", kind=Kind.READING)
    gpu_id: int | None = fact("KFD's handle", "KFD gpu_id", kind=Kind.READING)
    render_minor: int | None = fact("Minor of its render node", "KFD drm_render_minor", kind=Kind.READING)

    def describe(self) -> str:
        return f"partition {self.partition}" if self.owners() else "CPU agent"

    def owners(self) -> tuple[str, ...]:
        return () if self.type == "cpu" else (self.component,)

    def relocated(self, addresses: Mapping[str, str]) -> Self:
        return replace(self, component=addresses.get(self.component, self.component))

    def counted_by(self) -> tuple[Cell, ...]:
        return ((Ref("gpu", self.component), "partitions") if self.owners() else (HOST, "kfd_agents"),)

    def explained_by(self) -> tuple[str, ...]:
        if self.owners():
            return (*PARTITIONING, "gpu.device_id")
        return ("host.cpu_threads", "host.numa_nodes", "host.kfd_agents")
