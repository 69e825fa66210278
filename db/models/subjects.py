"""A versioned table for each subject. `collector.records` says what each column holds."""

from sqlalchemy.orm import Mapped

from db.models.history import Facts


class ComputeSpecsRow(Facts):
    __abstract__ = True

    simds_per_cu: Mapped[int | None]
    shader_engines: Mapped[int | None]
    wave_size: Mapped[int | None]
    waves_per_cu: Mapped[int | None]
    workgroup_max_size: Mapped[int | None]
    xcds: Mapped[int | None]
    l1_kib: Mapped[int | None]
    l2_kib: Mapped[int | None]
    l2_channels: Mapped[int | None]
    lds_banks_per_cu: Mapped[int | None]
    sqcs: Mapped[int | None]
    pipes: Mapped[int | None]
    engine_clock_mhz: Mapped[int | None]
    memory_clock_mhz: Mapped[int | None]
    hbm_bandwidth: Mapped[float | None]


class HostRow(Facts):
    __tablename__ = "hosts"

    hostname: Mapped[str | None]
    distro: Mapped[str | None]
    kernel: Mapped[str | None]
    cpu_model: Mapped[str | None]
    cpu_sockets: Mapped[int | None]
    cpu_cores: Mapped[int | None]
    cpu_threads: Mapped[int | None]
    numa_nodes: Mapped[int | None]
    memory_bytes: Mapped[int | None]
    bios_vendor: Mapped[str | None]
    bios_version: Mapped[str | None]
    system_vendor: Mapped[str | None]
    system_product: Mapped[str | None]
    rocm_version: Mapped[str | None]
    rocm_installed: Mapped[str | None]
    gpu_modules: Mapped[str | None]
    gpu_count: Mapped[int | None]
    pci_devices: Mapped[int | None]
    kfd_agents: Mapped[int | None]
    kfd_banks: Mapped[int | None]
    kfd_caches: Mapped[int | None]
    kfd_links: Mapped[int | None]
    xgmi_hives: Mapped[str | None]
    hsa_gpus: Mapped[int | None]
    hsa_status: Mapped[str | None]
    rocm_smi_status: Mapped[str | None]
    rdc_status: Mapped[str | None]
    rocr_visible_devices: Mapped[str | None]
    hip_visible_devices: Mapped[str | None]
    cuda_visible_devices: Mapped[str | None]
    gpu_device_ordinal: Mapped[str | None]
    probed: Mapped[bool | None]


class GpuRow(ComputeSpecsRow):
    __tablename__ = "gpus"

    pci_address: Mapped[str]
    vendor: Mapped[str | None]
    device_id: Mapped[str | None]
    model: Mapped[str | None]
    profiler_model: Mapped[str | None]
    arch: Mapped[str | None]
    compute_units: Mapped[int | None]
    memory_bytes: Mapped[int | None]
    vbios: Mapped[str | None]
    driver: Mapped[str | None]
    driver_state: Mapped[str | None]
    driver_version: Mapped[str | None]
    serial: Mapped[str | None]
    uuid: Mapped[str | None]
    numa_node: Mapped[int | None]
    partitions: Mapped[int | None]
    compute_partition: Mapped[str | None]
    memory_partition: Mapped[str | None]
    hive_id: Mapped[str | None]
    hive: Mapped[int | None]
    pcie_width: Mapped[int | None]
    responding: Mapped[bool | None]
    xgmi_links: Mapped[int | None]
    pci_class: Mapped[str | None]
    revision: Mapped[str | None]
    subsystem_id: Mapped[str | None]
    part_number: Mapped[str | None]
    memory_vendor: Mapped[str | None]
    max_sclk_mhz: Mapped[int | None]
    max_mclk_mhz: Mapped[int | None]
    performance_level: Mapped[str | None]
    power_cap_watts: Mapped[int | None]


class FirmwareRow(Facts):
    __tablename__ = "firmware"

    component: Mapped[str]
    name: Mapped[str]
    version: Mapped[str | None]


class LinkRow(Facts):
    __tablename__ = "links"

    source: Mapped[str]
    target: Mapped[str]
    type: Mapped[str | None]
    weight: Mapped[int | None]


class AgentRow(ComputeSpecsRow):
    __tablename__ = "agents"

    component: Mapped[str]
    partition: Mapped[int]
    type: Mapped[str | None]
    name: Mapped[str | None]
    family: Mapped[int | None]
    compute_units: Mapped[int | None]
    cus_per_engine: Mapped[int | None]
    memory_bytes: Mapped[int | None]
    nearest_cpu: Mapped[str | None]
    grid_max_size: Mapped[int | None]
    cpu_cores: Mapped[int | None]
    simds: Mapped[int | None]
    waves_per_simd: Mapped[int | None]
    lds_kib: Mapped[int | None]
    gds_kib: Mapped[int | None]
    gws: Mapped[int | None]
    arrays: Mapped[int | None]
    arrays_per_engine: Mapped[int | None]
    cus_per_array: Mapped[int | None]
    scratch_slots_per_cu: Mapped[int | None]
    gfx_target_version: Mapped[int | None]
    vendor_id: Mapped[int | None]
    device_id: Mapped[int | None]
    sdma_engines: Mapped[int | None]
    sdma_xgmi_engines: Mapped[int | None]
    sdma_queues_per_engine: Mapped[int | None]
    cp_queues: Mapped[int | None]
    local_memory_bytes: Mapped[int | None]
    capability: Mapped[int | None]
    capability2: Mapped[int | None]
    debug_properties: Mapped[int | None]
    fw_version: Mapped[int | None]
    sdma_fw_version: Mapped[int | None]
    location_id: Mapped[int | None]
    domain: Mapped[int | None]
    render_minor: Mapped[int | None]
    cpu_core_id_base: Mapped[int | None]
    simd_id_base: Mapped[int | None]
    hive_id: Mapped[str | None]
    uuid: Mapped[str | None]
    kfd_name: Mapped[str | None]
    gpu_id: Mapped[int | None]
    node: Mapped[int | None]
    logical_id: Mapped[int | None]
    logical_type_id: Mapped[int | None]
    in_hsa: Mapped[bool | None]
    hsa_name: Mapped[str | None]
    hsa_version: Mapped[str | None]
    hsa_wave_size: Mapped[int | None]
    hsa_workgroup_max_size: Mapped[int | None]
    hsa_workgroup_max_dim: Mapped[str | None]
    hsa_grid_max_size: Mapped[int | None]
    hsa_grid_max_dim: Mapped[str | None]
    hsa_compute_units: Mapped[int | None]
    hsa_simds_per_cu: Mapped[int | None]
    hsa_waves_per_cu: Mapped[int | None]
    hsa_queue_max_size: Mapped[int | None]
    hsa_shared_memory_bytes: Mapped[int | None]
    hsa_index: Mapped[int | None]
    smi_index: Mapped[int | None]
    smi_pci_id: Mapped[str | None]


class BankRow(Facts):
    __tablename__ = "banks"

    bank: Mapped[str]
    component: Mapped[str]
    heap_type: Mapped[int | None]
    size_bytes: Mapped[int | None]
    flags: Mapped[int | None]
    width: Mapped[int | None]
    clock_mhz: Mapped[int | None]


class CacheRow(Facts):
    __tablename__ = "caches"

    cache: Mapped[str]
    component: Mapped[str]
    level: Mapped[int | None]
    type: Mapped[int | None]
    size_kib: Mapped[int | None]
    line_bytes: Mapped[int | None]
    lines_per_tag: Mapped[int | None]
    association: Mapped[int | None]
    latency: Mapped[int | None]
    count: Mapped[int | None]


class KfdLinkRow(Facts):
    __tablename__ = "kfd_links"

    target: Mapped[str]
    component: Mapped[str]
    direct: Mapped[bool | None]
    type: Mapped[int | None]
    version_major: Mapped[int | None]
    version_minor: Mapped[int | None]
    weight: Mapped[int | None]
    min_latency: Mapped[int | None]
    max_latency: Mapped[int | None]
    min_bandwidth: Mapped[int | None]
    max_bandwidth: Mapped[int | None]
    transfer_size: Mapped[int | None]
    flags: Mapped[int | None]
    sdma_engines: Mapped[int | None]
    count: Mapped[int | None]


class NumaRow(Facts):
    __tablename__ = "numa"

    node: Mapped[str]
    cpus: Mapped[str | None]
    memory_bytes: Mapped[int | None]


class PciRow(Facts):
    __tablename__ = "pci"

    pci_address: Mapped[str]
    vendor_id: Mapped[str | None]
    device_id: Mapped[str | None]
    pci_class: Mapped[str | None]
    revision: Mapped[str | None]
    subsystem_id: Mapped[str | None]
    driver: Mapped[str | None]
    numa_node: Mapped[int | None]
    gpu: Mapped[str | None]


class ProfileRow(Facts):
    __tablename__ = "profiles"

    timestamp: Mapped[str | None]
    hostname: Mapped[str | None]
    cpu_model: Mapped[str | None]
    sbios: Mapped[str | None]
    linux_distro: Mapped[str | None]
    linux_kernel_version: Mapped[str | None]
    amd_gpu_kernel_version: Mapped[str | None]
    cpu_memory: Mapped[int | None]
    gpu_memory: Mapped[int | None]
    rocm_version: Mapped[str | None]
    vbios: Mapped[str | None]
    compute_partition: Mapped[str | None]
    memory_partition: Mapped[str | None]
    gpu_model: Mapped[str | None]
    gpu_arch: Mapped[str | None]
    gpu_l1: Mapped[int | None]
    gpu_l2: Mapped[int | None]
    cu_per_gpu: Mapped[int | None]
    simd_per_cu: Mapped[int | None]
    se_per_gpu: Mapped[int | None]
    wave_size: Mapped[int | None]
    workgroup_max_size: Mapped[int | None]
    max_waves_per_cu: Mapped[int | None]
    max_sclk: Mapped[int | None]
    max_mclk: Mapped[int | None]
    cur_sclk: Mapped[int | None]
    cur_mclk: Mapped[int | None]
    total_l2_chan: Mapped[int | None]
    lds_banks_per_cu: Mapped[int | None]
    sqc_per_gpu: Mapped[int | None]
    pipes_per_gpu: Mapped[int | None]
    hbm_bw: Mapped[float | None]
    num_xcd: Mapped[int | None]
