"""What amdgpu shows of simulated Instinct GPUs: each device's files, and the KFD topology."""

import struct

from tests.lab.machines import CHIPS, PARTITIONS

NODES = "/sys/class/kfd/kfd/topology/nodes"
APIC_IDS = 64  # Those of one socket.

GPU_ONLY = (
    "simd_count simd_id_base max_waves_per_simd lds_size_in_kb gds_size_in_kb num_gws wave_front_size"
    " array_count simd_arrays_per_engine cu_per_simd_array simd_per_cu max_slots_scratch_cu"
    " gfx_target_version vendor_id device_id location_id domain drm_render_minor num_sdma_engines"
    " num_sdma_xgmi_engines num_sdma_queues_per_engine num_cp_queues"
)


def device(gpu, card, moment):
    """Return the files in a GPU's sysfs folder, by name. `moment` draws the values that move all the time."""
    chip = CHIPS[gpu.device_id]
    files = {
        "vbios_version": gpu.vbios,
        "product_name": gpu.model,
        "product_number": "102-G30211-0C",
        "serial_number": gpu.serial,
        "unique_id": f"{gpu.unique_id:016x}",
        "mem_info_vram_total": chip.vram,
        "mem_info_vram_used": moment.randrange(chip.vram),
        **_errors(gpu),
        "power_dpm_force_performance_level": "auto",
        f"hwmon/hwmon{card + 2}/power1_cap": 750_000_000,
        "pp_dpm_sclk": moment.choice(
            [
                f"S: {moment.randrange(90, 140)}Mhz *\n0: 500Mhz\n1: {chip.sclk}Mhz",
                f"0: 500Mhz\n1: {moment.randrange(20, chip.sclk + 100)}Mhz *\n2: {chip.sclk}Mhz",
                f"0: 500Mhz\n1: {chip.sclk}Mhz *",
            ]
        ),
    }
    if chip.xcds > 1:
        files |= {
            "current_compute_partition": gpu.compute_partition,
            "current_memory_partition": gpu.memory_partition,
        }
        states = [0xFFFF, *[0] * gpu.xgmi_links_down, *[1] * (7 - gpu.xgmi_links_down)]
        files["gpu_metrics"] = metrics(gpu.metrics_revision, states, moment)
    current = moment.randrange(4)
    files["pp_dpm_mclk"] = "\n".join(
        f"{level}: {chip.mclk - below}Mhz {'*' if level == current else ''}"
        for level, below in enumerate([400, 200, 100, 0])
    )
    return files | {f"fw_version/{name}_fw_version": f"0x{value:08x}" for name, value in gpu.firmware.items()}


def _errors(gpu):
    """Return a GPU's files of error counts and bad pages."""
    files = {"pcie_replay_count": gpu.pcie_replays}
    for block, (uncorrected, corrected) in {
        "umc": (gpu.ecc_uncorrected, gpu.ecc_corrected),
        **gpu.ras,
    }.items():
        counts = f"ue: {uncorrected}\nce: {corrected}"
        if block == "umc" or gpu.aca:
            counts += f"\nde: {gpu.ecc_deferred if block == 'umc' else 0}"
        files[f"ras/aca_{block}" if gpu.aca else f"ras/{block}_err_count"] = counts
    pages = (f"0x{page:08x} : 0x00001000 : {flag}\n" for page, flag in enumerate(gpu.bad_pages, 0x1A0))
    return files | {"ras/gpu_vram_bad_pages": "".join(pages).encode()}


def metrics(revision, states, moment):
    """Return the table gpu_metrics 1.`revision`, in which everything but the links' states is random."""
    links = struct.pack("<8H", *states)
    if revision == 9:
        # These are a 16-bit value, three 64-bit ones, and the states.
        entries = [(1, 0, 2, moment.randbytes(2)), (3, 7, 6, moment.randbytes(24)), (8, 31, 2, links)]
        body = struct.pack("<i", len(entries)) + b"".join(
            struct.pack("<Q", count | name << 10 | kind << 20) + values
            for count, name, kind, values in entries
        )
    else:
        body = (moment.randbytes(260) + links).ljust({6: 1664, 7: 2208, 8: 3872}[revision] - 4, b"\xff")
    return struct.pack("<HBB", len(body) + 4, 1, revision) + body


def agents(gpus):
    """Return a pair of a GPU and a partition's number for each partition that KFD lists."""
    return [
        (gpu, partition)
        for gpu in gpus
        for partition in range(PARTITIONS[gpu.compute_partition] - gpu.missing_partitions)
    ]


def topology(machine, gpus, boot, moment):
    """Return KFD's files: the CPU nodes, then each GPU's partitions, in the order of `gpus`."""
    files = {}

    def put(path, **properties):
        files[f"{NODES}/{path}/properties"] = "\n".join(f"{key} {value}" for key, value in properties.items())

    def hive_id(gpu):
        return max(other.unique_id for other in machine.gpus if other.hive == gpu.hive) ^ 0x5A5A

    cpu_limit = {"max_engine_clk_ccompute": moment.choice([1500, 3100, 3750])}
    for node in range(machine.sockets):
        cores = {"cpu_cores_count": machine.threads_per_socket, "cpu_core_id_base": node * APIC_IDS}
        hive = 0 if gpus[0].bridged else hive_id(gpus[0])  # An APU's CPUs are on its fabric.
        put(node, **cores, **dict.fromkeys(GPU_ONLY.split(), 0), hive_id=hive, **cpu_limit)
        size = machine.memory_kib * 1024 // machine.sockets - boot.randrange(300) * 4096
        put(f"{node}/mem_banks/0", heap_type=0, size_in_bytes=size)
        put(f"{node}/io_links/0", type=1, node_from=node, node_to=(node + 1) % machine.sockets, weight=32)

    nodes = dict(enumerate(agents(gpus), machine.sockets))
    for node, (gpu, partition) in nodes.items():
        chip, shares = CHIPS[gpu.device_id], PARTITIONS[gpu.compute_partition]
        unique_id = gpu.unique_id ^ (partition + 1 << 8 if machine.ids_for_partitions else 0)
        numbering = {
            "drm_render_minor": 128 + 8 * gpus.index(gpu) + partition,
            "simd_id_base": 0x80001000 + 40 * (node - machine.sockets),
        }
        put(
            node,
            **_agent(gpu, partition),
            hive_id=hive_id(gpu),
            unique_id=unique_id,
            **numbering,
            **cpu_limit,
        )
        files[f"{NODES}/{node}/name"] = "ip discovery"
        files[f"{NODES}/{node}/gpu_id"] = boot.randrange(1000, 65000)
        put(
            f"{node}/mem_banks/0",
            heap_type=1,
            size_in_bytes=chip.vram // shares,
            width=8192,
            mem_clk_max=chip.mclk,
        )
        # A scalar cache that CUs share comes first, and is not the vector L1.
        caches = [(1, 8, 9), (1, chip.l1_kib, 9), (1, chip.l1_kib, 9), (1, 64, 10), (2, chip.l2_kib, 9)]
        for number, (level, size, kind) in enumerate(caches):
            first = {"processor_id_low": numbering["simd_id_base"] + len(caches) - number}
            put(f"{node}/caches/{number}", **first, level=level, size=size, type=kind, cache_line_size=128)
        put(
            f"{node}/io_links/0",
            type=2,
            node_from=node,
            node_to=gpu.numa_node,
            weight=20,
            max_bandwidth=64000,
        )
        for other, (peer, _) in nodes.items():
            link = {"node_from": node, "node_to": other}
            if peer.hive != gpu.hive:
                put(f"{node}/p2p_links/{other}", type=2, **link, weight=72)
            elif other != node and frozenset([gpu.address, peer.address]) not in machine.cut_links:
                put(f"{node}/io_links/{other}", type=11, **link, weight=13 if peer is gpu else 15)
    return files


def _agent(gpu, partition):
    """Return the KFD properties of one partition."""
    chip, shares = CHIPS[gpu.device_id], PARTITIONS[gpu.compute_partition]
    return {
        "cpu_cores_count": 0,
        "cpu_core_id_base": 0,
        "simd_count": chip.compute_units * 4 // shares,
        "simd_per_cu": 4,
        "max_waves_per_simd": chip.waves_per_simd,
        "lds_size_in_kb": 64,
        "gds_size_in_kb": 0,
        "num_gws": 64,
        "wave_front_size": 64,
        "array_count": chip.arrays // shares,
        "simd_arrays_per_engine": 1,
        "cu_per_simd_array": chip.cus_per_array,
        "max_slots_scratch_cu": 32,
        "gfx_target_version": chip.target,
        "vendor_id": 0x1002,
        "device_id": int(gpu.device_id, 16),
        "location_id": gpu.bus << 8 | partition,
        "domain": gpu.domain,
        "num_sdma_engines": 2,
        "num_sdma_xgmi_engines": chip.sdma_xgmi_engines // shares,
        "num_sdma_queues_per_engine": 8,
        "num_cp_queues": 24,
        "max_engine_clk_fcompute": chip.sclk,
        "local_mem_size": 0,
        "fw_version": gpu.firmware["mec"],
        "sdma_fw_version": gpu.firmware["sdma"],
        "capability": gpu.capability,
        "debug_prop": 1511,
        "num_xcc": chip.xcds // shares,
    }
