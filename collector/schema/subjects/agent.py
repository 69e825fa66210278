"""KFD agents: CPU sockets, GPUs and partitions of GPUs."""

from typing import Any, ClassVar

from collector.schema.facts import Kind, Rank, fact, key, reading, setting
from collector.schema.records import HOST, FieldRef, Ref, pci_addresses, record
from collector.schema.subjects import CPU_COUNT, HOST_MEMORY, KFD_RELEASE, MEMORY_JITTER, PARTITIONING
from collector.schema.subjects.compute_specs import ComputeSpecs

READING = Kind.READING

_SMI_PCI_ID = "amdsmi_get_gpu_bdf_id/{smi}; rsmi_dev_pci_id_get/{smi}"


def _property(help: str, name: str, **traits: Any) -> Any:
    """Declare a field that copies a line of the node's `properties` file."""
    return fact(help, f"{{node}}/properties#{name}", copy_of=name, **{"follows": KFD_RELEASE} | traits)


def _hsa(help: str, attribute: str, **traits: Any) -> Any:
    """Declare a field that is an attribute of the agent in HSA."""
    read_from = f"hsa_agent_get_info/{{hsa}}/{attribute}"
    return fact(f"{help}, by HSA", read_from, follows=("host.rocm_version", *KFD_RELEASE), **traits)


@record
class Agent(ComputeSpecs):
    subject: ClassVar = "agent"
    table: ClassVar = "agents"
    owner_keys: ClassVar = 1
    belongs_to: ClassVar = "gpu"
    detail: ClassVar = True
    among_peers: ClassVar = False  # An agent only repeats its GPU's values.

    component: str = key("PCI address of the GPU, or cpu0, cpu1 ...", "{node}/properties#location_id|domain")
    partition: int = key("Partition number within the GPU", "{node}/properties#location_id")
    type: str | None = fact(
        "cpu or gpu",
        "{node}/properties#cpu_cores_count|simd_count",
        formula="cpu with cores, gpu with SIMDs",
        choices=("cpu", "gpu"),
    )
    name: str | None = fact(
        "A GPU's instruction set, or a CPU's model",
        "{node}/properties#gfx_target_version|cpu_core_id_base; {cpu_only}/proc/cpuinfo#model name",
        follows=("gpu.arch", "host.cpu_model"),
        formula="for a CPU, from the cpuinfo entry whose apicid is cpu_core_id_base",
    )
    family: int | None = fact(
        "CPU family, or libdrm's family of the GPU",
        "{node}/properties#gfx_target_version; {cpu_only}/proc/cpuinfo#cpu family",
        follows=("gpu.arch", "host.cpu_model"),
        formula="for a GPU, by its instruction set: 141 on every Instinct",
    )
    compute_units: int | None = fact(
        "Compute units, or a CPU agent's threads",
        "{node}/properties#simd_count|simd_per_cu|cpu_cores_count",
        formula="simd_count / simd_per_cu; for a CPU, cpu_cores_count",
    )
    cus_per_engine: int | None = fact(
        "Compute units in a shader engine",
        "{node}/properties#simd_count|simd_per_cu|array_count|simd_arrays_per_engine",
        formula="compute units / engines, rounded down",
    )
    memory_bytes: int | None = fact(
        "Sum of its memory banks",
        "{node}/mem_banks/*/properties#size_in_bytes",
        unit="bytes",
        tolerance=MEMORY_JITTER,
        follows=("gpu.memory_bytes", *HOST_MEMORY, "numa.memory_bytes"),
    )
    nearest_cpu: str | None = setting(
        "The CPU agent nearest to a GPU",
        "{node}/*_links/*/properties#node_to|weight",
        follows=("gpu.numa_node", "host.numa_nodes"),
        formula="the CPU agent at the lowest weight",
    )
    grid_max_size: int | None = fact(
        "Threads in a grid, overall and in each dimension",
        "{node}/properties#simd_count",
        formula="2^32 - 1 for any GPU agent, as rocprofiler has it; sysfs does not say",
    )

    cpu_cores: int | None = _property("CPU threads", "cpu_cores_count", follows=("agent.compute_units",))
    simds: int | None = _property("SIMDs", "simd_count")
    waves_per_simd: int | None = _property("Wavefronts that a SIMD holds", "max_waves_per_simd")
    lds_kib: int | None = _property("Local data share", "lds_size_in_kb", unit="KiB")
    gds_kib: int | None = _property("Global data share", "gds_size_in_kb", unit="KiB")
    gws: int | None = _property("Global wave sync resources", "num_gws")
    arrays: int | None = _property("Shader arrays", "array_count")
    arrays_per_engine: int | None = _property("Shader arrays in an engine", "simd_arrays_per_engine")
    cus_per_array: int | None = _property("Most compute units in an array", "cu_per_simd_array")
    scratch_slots_per_cu: int | None = _property("Scratch slots of a compute unit", "max_slots_scratch_cu")
    gfx_target_version: int | None = _property("Instruction set, packed", "gfx_target_version")
    vendor_id: int | None = _property("PCI vendor id", "vendor_id")
    device_id: int | None = _property("PCI device id", "device_id")
    sdma_engines: int | None = _property("SDMA engines", "num_sdma_engines")
    sdma_xgmi_engines: int | None = _property("SDMA engines for XGMI", "num_sdma_xgmi_engines")
    sdma_queues_per_engine: int | None = _property("Queues of an SDMA engine", "num_sdma_queues_per_engine")
    cp_queues: int | None = _property("Compute queues", "num_cp_queues")
    local_memory_bytes: int | None = _property("Always 0; see memory_bytes", "local_mem_size")
    capability: int | None = _property("Capability bits", "capability", rank=Rank.FIRMWARE)
    capability2: int | None = _property("More capability bits", "capability2", rank=Rank.FIRMWARE)
    debug_properties: int | None = _property("Debugging bits", "debug_prop", rank=Rank.FIRMWARE)
    fw_version: int | None = _property(
        "Compute firmware", "fw_version", rank=Rank.FIRMWARE, follows=("gpu.firmware.mec",)
    )
    sdma_fw_version: int | None = _property(
        "SDMA firmware", "sdma_fw_version", rank=Rank.FIRMWARE, follows=("gpu.firmware.sdma",)
    )

    location_id: int | None = _property("PCI bus, device and partition, packed", "location_id", kind=READING)
    domain: int | None = _property("PCI domain", "domain", kind=READING)
    render_minor: int | None = _property("Minor of its render node", "drm_render_minor", kind=READING)
    cpu_core_id_base: int | None = _property("APIC id of its first thread", "cpu_core_id_base", kind=READING)
    simd_id_base: int | None = _property("Id of its first SIMD", "simd_id_base", kind=READING)
    hive_id: str | None = reading("XGMI hive, in hex; 0 for none", "{node}/properties#hive_id", per_host=True)
    uuid: str | None = reading(
        "Id as ROCm shows it; this depends on the driver's version",
        "{node}/properties#unique_id",
        per_host=True,
    )
    kfd_name: str | None = reading("KFD's name for the chip; this is not the model", "{node}/name")
    gpu_id: int | None = reading("KFD's handle", "{node}/gpu_id", per_host=True)
    node: int | None = reading("KFD node number", "{nodes}")
    logical_id: int | None = reading("Its position among the readable nodes", "{nodes}")
    logical_type_id: int | None = reading("Its position among the agents of its type", "{nodes}")
    cpu_clock_limit_mhz: int | None = reading(
        "Frequency limit of CPU 0", "{node}/properties#max_engine_clk_ccompute", unit="MHz", volatile=True
    )

    in_hsa: bool | None = fact(
        "Whether the HSA runtime lists this agent",
        "hsa_iterate_agents; hsa_agent_get_info/*/HSA_AMD_AGENT_INFO_DRIVER_NODE_ID",
        rank=Rank.DEVICE,
        formula="matched by PCI address and driver node id",
    )
    hsa_name: str | None = _hsa("Name", "HSA_AGENT_INFO_NAME")
    hsa_version: str | None = _hsa("Version of the specification", "HSA_AGENT_INFO_VERSION_M*")
    hsa_wave_size: int | None = _hsa("Threads in a wavefront", "HSA_AGENT_INFO_WAVEFRONT_SIZE")
    hsa_workgroup_max_size: int | None = _hsa("Threads in a workgroup", "HSA_AGENT_INFO_WORKGROUP_MAX_SIZE")
    hsa_workgroup_max_dim: str | None = _hsa(
        "Largest workgroup, as x y z", "HSA_AGENT_INFO_WORKGROUP_MAX_DIM"
    )
    hsa_grid_max_size: int | None = _hsa("Threads in a grid", "HSA_AGENT_INFO_GRID_MAX_SIZE")
    hsa_grid_max_dim: str | None = _hsa("Largest grid, as x y z", "HSA_AGENT_INFO_GRID_MAX_DIM")
    hsa_compute_units: int | None = _hsa("Compute units", "HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT")
    hsa_simds_per_cu: int | None = _hsa("SIMDs in a compute unit", "HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU")
    hsa_waves_per_cu: int | None = _hsa("Wavefronts of a compute unit", "HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU")
    hsa_queue_max_size: int | None = _hsa("Packets in a queue", "HSA_AGENT_INFO_QUEUE_MAX_SIZE")
    hsa_shared_memory_bytes: int | None = fact(
        "Shared memory of a workgroup, by HSA",
        "hsa_amd_memory_pool_get_info/{hsa}/HSA_AMD_SEGMENT_GROUP",
        unit="bytes",
    )
    hsa_numa_node: int | None = _hsa("NUMA node of a CPU agent", "HSA_AGENT_INFO_NODE")
    hsa_index: int | None = reading("Its position among HSA's agents", "hsa_iterate_agents")
    hsa_handle: str | None = reading(
        "HSA's handle in the probe's process", "hsa_iterate_agents/{hsa}", volatile=True
    )
    smi_index: int | None = reading("Its number in AMD SMI, or else in ROCm SMI", _SMI_PCI_ID)
    smi_pci_id: str | None = reading("Its PCI id in AMD SMI or ROCm SMI, in hex", _SMI_PCI_ID)

    def describe(self) -> str:
        return f"partition {self.partition}" if self.owners() else "CPU agent"

    def owners(self) -> tuple[str, ...]:
        return pci_addresses(self.component)

    def counted_by(self) -> tuple[FieldRef, ...]:
        """Return the count field that shows whether a missing agent is really gone, or was only not read.

        That is the GPU's number of partitions, or for a CPU the host's number of agents.
        """
        if self.owners():
            return ((Ref("gpu", self.component), "partitions"),)
        return ((HOST, "kfd_agents"),)

    def explained_by(self) -> tuple[str, ...]:
        """Return the fields that can explain a change in this agent, such as its GPU's partition mode."""
        if not self.owners():
            return (*CPU_COUNT, "host.numa_nodes", "host.kfd_agents", "host.gpu_modules", "gpu")
        shared = (f"gpu.{name}" for name in ComputeSpecs.stored())
        return (*PARTITIONING, "gpu.device_id", "gpu.compute_units", *shared)
