"""The memory banks, memory pools, caches and links of KFD agents."""

import re
from typing import Any, ClassVar

from collector.schema.facts import Kind, fact, key, reading
from collector.schema.records import Record, Snapshot, pci_addresses, record, records_of
from collector.schema.subjects import (
    DRIVER_BINDING,
    HIVES,
    HOST_MEMORY,
    KFD_RELEASE,
    MEMORY_JITTER,
    PARTITIONING,
)
from collector.schema.subjects.agent import Agent

_BANK = "{node}/mem_banks/*/properties"
_CACHE = "{node}/caches/*/properties"
_LINK = "{node}/*_links/*/properties"
_POOL = "hsa_amd_memory_pool_get_info/{hsa}/*/HSA_AMD_MEMORY_POOL_INFO_"

_MEMORY_SIZES = ("gpu.memory_bytes", *HOST_MEMORY, "numa.memory_bytes", "agent.memory_bytes")


def _line(help: str, file: str, name: str, **traits: Any) -> Any:
    """Declare a field that copies the line `name` of a `properties` file."""
    return fact(help, f"{file}#{name}", copy_of=name, **traits)


def leads_to(target: str, path: str, text: str, facts: Snapshot) -> bool:
    """Return False if a file is that of a KFD link that does not end at `target`, and otherwise True."""
    nodes = (agent.node for agent in records_of(Agent, facts) if agent.component == target)
    return "_links/" not in path or any(_has_line(text, "node_to", node) for node in nodes)


def _has_line(text: str, name: str, number: int | None) -> bool:
    return bool(re.search(rf"(?m)^{name} {number}$", text))


@record
class KfdDetail(Record):
    """A detail of a KFD agent. Most of its changes are consequences of a GPU's or the host's."""

    owner_keys: ClassVar = 1
    detail: ClassVar = True
    among_peers: ClassVar = False

    component: str = key("PCI address of the GPU, or cpu0, cpu1 ...", "{node}/properties#location_id|domain")

    def describe(self) -> str:
        return f"{self.subject} {self.ref.part}"

    def owners(self) -> tuple[str, ...]:
        return pci_addresses(*Record.owners(self))

    def explained_by(self) -> tuple[str, ...]:
        gpu_causes = ("gpu.device_id", "gpu.compute_units", "gpu.numa_node", *PARTITIONING, *DRIVER_BINDING)
        host_causes = ("host.numa_nodes", "host.kfd_agents", *KFD_RELEASE)
        return (*gpu_causes, *host_causes) if self.owners() else (*host_causes, "host.gpu_modules", "gpu")


@record
class Bank(KfdDetail):
    subject: ClassVar = "bank"
    table: ClassVar = "banks"
    total: ClassVar = "kfd_banks"

    bank: str = key("Partition and bank number, as 0/0", _BANK)
    heap_type: int | None = _line("0 for system memory, 1 and 2 for VRAM", _BANK, "heap_type")
    size_bytes: int | None = _line(
        "Size",
        _BANK,
        "size_in_bytes",
        unit="bytes",
        tolerance=MEMORY_JITTER,
        follows=_MEMORY_SIZES,
    )
    flags: int | None = _line("Flag bits", _BANK, "flags")
    width: int | None = _line("Width of its bus", _BANK, "width", unit="bits")
    clock_mhz: int | None = _line(
        "Highest clock",
        _BANK,
        "mem_clk_max",
        unit="MHz",
        follows=("gpu.max_mclk_mhz", "gpu.memory_clock_mhz"),
    )

    def is_read_from(self, path: str, text: str, facts: Snapshot) -> bool:
        return "/mem_banks/" not in path or path.split("/")[-2] == self.bank.partition("/")[2]


@record
class Pool(KfdDetail):
    """A memory pool that the HSA runtime offers on an agent. Several pools can be views of one memory."""

    subject: ClassVar = "pool"
    table: ClassVar = "pools"
    total: ClassVar = "hsa_pools"

    pool: str = key("Partition and pool number, as 0/0", "hsa_amd_agent_iterate_memory_pools/{hsa}")
    kind: str | None = fact(
        "group, private, readonly, or global and its grain, as in global fine-grained",
        f"{_POOL}SEGMENT; {_POOL}GLOBAL_FLAGS",
        formula="segments 0 to 3 are global, readonly, private and group;"
        " flags 2, 4 and 8 are fine-grained, coarse-grained and extended fine-grained",
    )
    size_bytes: int | None = fact(
        "Size", _POOL + "SIZE", unit="bytes", tolerance=MEMORY_JITTER, follows=_MEMORY_SIZES
    )
    kernarg: bool | None = fact(
        "Whether it can hold a kernel's arguments",
        f"{_POOL}SEGMENT; {_POOL}GLOBAL_FLAGS",
        formula="flag 1 of a global pool",
    )

    def explained_by(self) -> tuple[str, ...]:
        return (*KfdDetail.explained_by(self), "host.rocm_version", "agent.in_hsa")

    def is_read_from(self, path: str, text: str, facts: Snapshot) -> bool:
        return "_POOL_INFO_" not in path or path.split("/")[-2] == self.pool.partition("/")[2]


@record
class CacheKind(KfdDetail):
    """One kind of cache. An agent has hundreds of caches, but only a few kinds."""

    subject: ClassVar = "cache"
    table: ClassVar = "caches"
    total: ClassVar = "kfd_caches"

    cache: str = key("Partition, level, type and size, as 0/L1/9/32", _CACHE + "#level|type|size")
    level: int | None = _line("Level", _CACHE, "level")
    type: int | None = _line("Bits: 1 data, 2 instruction, 4 CPU, 8 GPU", _CACHE, "type")
    size_kib: int | None = _line("Size of one such cache", _CACHE, "size", unit="KiB")
    line_bytes: int | None = _line("Size of a line", _CACHE, "cache_line_size", unit="B")
    lines_per_tag: int | None = _line("Lines for a tag", _CACHE, "cache_lines_per_tag")
    association: int | None = _line("Associativity", _CACHE, "association")
    latency: int | None = _line("Latency", _CACHE, "latency", unit="ns")
    count: int | None = reading(
        "Number of such caches; it depends on which compute units the chip has disabled", "{node}/caches"
    )
    processor_id_low: int | None = reading(
        "Id of the first CPU thread or compute unit that has such a cache",
        _CACHE + "#processor_id_low",
        formula="the lowest among the caches of this kind",
    )

    def explained_by(self) -> tuple[str, ...]:
        return (*KfdDetail.explained_by(self), "gpu.l1_kib", "gpu.l2_kib")

    def is_read_from(self, path: str, text: str, facts: Snapshot) -> bool:
        lines = {"level": self.level, "type": self.type, "size": self.size_kib}
        return "/caches/" not in path or all(_has_line(text, *line) for line in lines.items())


@record
class KfdLink(KfdDetail):
    """The nearest of the links from one GPU or CPU to another. 64 partitions have 4,000 links in all."""

    subject: ClassVar = "kfd_link"
    table: ClassVar = "kfd_links"
    total: ClassVar = "kfd_links"
    owner_keys: ClassVar = 2
    noun: ClassVar = "KFD link"

    target: str = key(
        "The GPU or CPU that it leads to; the same GPU for links between its partitions", _LINK + "#node_to"
    )
    direct: bool | None = fact(
        "Whether it is a direct link: in io_links, and not in p2p_links", "{node}/*_links"
    )
    type: int | None = _line("1 HyperTransport, 2 PCIe, 5 QPI, 11 XGMI", _LINK, "type")
    version_major: int | None = _line("Major version", _LINK, "version_major")
    version_minor: int | None = _line("Minor version", _LINK, "version_minor")
    weight: int | None = _line("Distance; lower is nearer", _LINK, "weight")
    min_latency: int | None = _line("Lowest latency", _LINK, "min_latency", unit="ns")
    max_latency: int | None = _line("Highest latency", _LINK, "max_latency", unit="ns")
    min_bandwidth: int | None = _line("Lowest bandwidth", _LINK, "min_bandwidth", unit="MB/s")
    max_bandwidth: int | None = _line("Highest bandwidth", _LINK, "max_bandwidth", unit="MB/s")
    transfer_size: int | None = _line(
        "Recommended transfer size", _LINK, "recommended_transfer_size", unit="B"
    )
    flags: int | None = _line("Flag bits", _LINK, "flags")
    sdma_engines: int | None = _line(
        "Mask of recommended SDMA engines", _LINK, "recommended_sdma_engine_id_mask", kind=Kind.READING
    )
    count: int | None = reading("Links between agents that this stands for", "{node}/*_links")

    def describe(self) -> str:
        return f"link to {self.target}"

    def is_read_from(self, path: str, text: str, facts: Snapshot) -> bool:
        return leads_to(self.target, path, text, facts)

    def explained_by(self) -> tuple[str, ...]:
        fabric = (HIVES, "link", "link.weight", "gpu.pcie_width", "agent.nearest_cpu")
        return (*KfdDetail.explained_by(self), *fabric)
