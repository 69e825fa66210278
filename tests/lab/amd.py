"""What amdgpu shows of simulated MI300X GPUs: each device's files, and the KFD topology."""

from tests.lab.machines import PARTITIONS

NODES = "/sys/class/kfd/kfd/topology/nodes"
VRAM = 206_141_652_992
SIMDS = 1216


def device(gpu, card, moment):
    files = {
        "vbios_version": gpu.vbios,
        "product_name": gpu.model,
        "product_number": "102-G30211-0C",
        "serial_number": gpu.serial,
        "unique_id": f"{gpu.unique_id:016x}",
        "mem_info_vram_total": VRAM,
        "mem_info_vram_used": moment.randrange(VRAM),
        "current_compute_partition": gpu.compute_partition,
        "current_memory_partition": "NPS1",
        "power_dpm_force_performance_level": "auto",
        f"hwmon/hwmon{card + 2}/power1_cap": 750_000_000,
        "pp_dpm_sclk": moment.choice(
            [
                f"S: {moment.randrange(90, 140)}Mhz *\n0: 500Mhz\n1: 2100Mhz",
                f"0: 500Mhz\n1: {moment.randrange(20, 2200)}Mhz *\n2: 2100Mhz",
                "0: 500Mhz\n1: 2100Mhz *",
            ]
        ),
    }
    current = moment.randrange(4)
    files["pp_dpm_mclk"] = "\n".join(
        f"{level}: {mhz}Mhz {'*' if level == current else ''}"
        for level, mhz in enumerate([900, 1100, 1200, 1300])
    )
    return files | {f"fw_version/{name}_fw_version": f"0x{value:08x}" for name, value in gpu.firmware.items()}


def topology(machine, gpus, boot, moment):
    """Two CPU nodes, then each GPU's partitions in the order in which the driver found the GPUs."""
    files = {}

    def put(path, **properties):
        files[f"{NODES}/{path}/properties"] = "\n".join(f"{key} {value}" for key, value in properties.items())

    cpu_limit = {"max_engine_clk_ccompute": moment.choice([1500, 3100, 3750])}
    for node in (0, 1):
        put(node, cpu_cores_count=8, simd_count=0, cpu_core_id_base=node * 128, location_id=0, **cpu_limit)
        put(
            f"{node}/mem_banks/0",
            heap_type=0,
            size_in_bytes=machine.memory_kib * 512 - boot.randrange(300) * 4096,
        )
        put(f"{node}/io_links/0", type=1, node_from=node, node_to=1 - node, weight=32)

    agents = [
        (gpu, partition)
        for gpu in gpus
        for partition in range(PARTITIONS[gpu.compute_partition] - gpu.missing_partitions)
    ]
    hive = max(gpu.unique_id for gpu in machine.gpus) ^ 0x5A5A
    for node, (gpu, partition) in enumerate(agents, 2):
        shares = PARTITIONS[gpu.compute_partition]
        put(
            node,
            cpu_cores_count=0,
            simd_count=SIMDS // shares,
            simd_per_cu=4,
            gfx_target_version=90402,
            vendor_id=0x1002,
            device_id=int(gpu.device_id, 16),
            location_id=gpu.bus << 8 | partition,
            domain=0,
            drm_render_minor=126 + node,
            hive_id=hive,
            max_engine_clk_fcompute=2100,
            fw_version=gpu.firmware["mec"],
            sdma_fw_version=gpu.firmware["sdma"],
            unique_id=gpu.unique_id ^ (partition + 1 << 8 if machine.ids_for_partitions else 0),
            num_xcc=8 // shares,
            **cpu_limit,
        )
        files[f"{NODES}/{node}/name"] = "ip discovery"
        files[f"{NODES}/{node}/gpu_id"] = boot.randrange(1000, 65000)
        put(f"{node}/mem_banks/0", heap_type=1, size_in_bytes=VRAM // shares, width=8192, mem_clk_max=1300)
        put(f"{node}/caches/0", level=1, size=32, type=9)
        put(f"{node}/caches/1", level=2, size=4096, type=9)
        put(f"{node}/io_links/0", type=2, node_from=node, node_to=gpu.numa_node, weight=20)
        peers = [
            (other, peer)
            for other, (peer, _) in enumerate(agents, 2)
            if other != node and frozenset([gpu.address, peer.address]) not in machine.cut_links
        ]
        for number, (other, peer) in enumerate(peers, 1):
            put(
                f"{node}/io_links/{number}",
                type=11,
                node_from=node,
                node_to=other,
                weight=13 if peer is gpu else 15,
            )
    return files
