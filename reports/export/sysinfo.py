"""rocprofiler-compute's sysinfo.csv: one row for each host, which describes its first GPU agent."""

from collections.abc import Sequence
from datetime import UTC

from collector.normalize.amd import specs
from collector.schema import Agent, Gpu, Host, Sysinfo, Value, plain
from collector.sources import sysinfo
from db.changes.history import KnownFacts
from db.queries import Connection, captures
from reports.rows import Row, Table
from reports.selection import state
from reports.topology import agents_in_kfd_order

#: The profiler's own columns stay empty. They are kept for programs that read the columns by position.
COLUMNS = ["workload_name", "command", "ip_blocks", "timestamp", "version", *list(Sysinfo.declared())[1:]]

FROM_AGENT = {
    "gpu_l1": "l1_kib",
    "gpu_l2": "l2_kib",
    "cu_per_gpu": "compute_units",
    "simd_per_cu": "simds_per_cu",
    "se_per_gpu": "shader_engines",
    "wave_size": "wave_size",
    "workgroup_max_size": "workgroup_max_size",
    "max_waves_per_cu": "waves_per_cu",
    "max_sclk": "engine_clock_mhz",
    "max_mclk": "memory_clock_mhz",
    "total_l2_chan": "l2_channels",
    "lds_banks_per_cu": "lds_banks_per_cu",
    "sqc_per_gpu": "sqcs",
    "pipes_per_gpu": "pipes",
    "hbm_bw": "hbm_bandwidth",
    "num_xcd": "xcds",
}


def table(
    connection: Connection, hosts: Sequence[str] | None, at: str | None, only: set[str] | None
) -> Table:
    """Return a row for each chosen host that has an AMD GPU or an imported sysinfo.csv.

    If `only` is not None, it limits the hosts further.
    """
    loaded = state.of_hosts(connection, hosts, at, [Host, Gpu, Agent, Sysinfo], readings=True)
    rows = []
    for name, known in loaded.items():
        row = _imported(connection, name, known) if known.records(Sysinfo) else _scanned(name, known)
        if row and (only is None or name in only):
            rows.append(dict.fromkeys(COLUMNS) | row)
    return Table(COLUMNS, rows)


def _imported(connection: Connection, name: str, known: KnownFacts) -> Row:
    """Return the row of an ingested sysinfo.csv as the file had it, including `N/A`."""
    assert known.seen_at is not None
    cells = sysinfo.cells(captures.as_observed(connection, name, known.seen_at).section(sysinfo.SYSINFO.name))
    return {
        column: cell if (value := sysinfo.typed(column, cell)) is None else value
        for column, cell in cells.items()
    }


def _scanned(name: str, known: KnownFacts) -> Row | None:
    """Return the row that the profiler would write on a host, or None if the host has no AMD GPU."""
    agent, gpu = _first_amd_gpu(known)
    if gpu is None:
        return None
    (host,) = known.records(Host)
    assert known.seen_at is not None
    no_mode = "NA" if gpu.arch and not specs.can_be_partitioned(gpu.arch) else None
    values: dict[str, Value] = {column: getattr(agent, field, None) for column, field in FROM_AGENT.items()}
    values |= {
        "timestamp": known.seen_at.astimezone(UTC).strftime("%a %d %b %Y %I:%M:%S %p  (UTC)"),
        "hostname": host.hostname or name,
        "cpu_model": host.cpu_model,
        "sbios": "".join(part for part in (host.bios_vendor, host.bios_version) if isinstance(part, str))
        or None,
        "linux_distro": host.distro,
        "linux_kernel_version": host.kernel,
        "amd_gpu_kernel_version": gpu.driver_version,
        "cpu_memory": _kibibytes(host.memory_bytes),
        "gpu_memory": _kibibytes(agent.memory_bytes if agent and gpu.partitions != 1 else gpu.memory_bytes),
        "rocm_version": host.rocm_version,
        "vbios": gpu.vbios or "N/A",
        "compute_partition": gpu.compute_partition or no_mode,
        "memory_partition": gpu.memory_partition or no_mode,
        "gpu_model": gpu.profiler_model,
        "gpu_arch": gpu.arch,
        "cur_sclk": gpu.sclk_mhz,
        "cur_mclk": gpu.mclk_mhz,
    }
    return {column: plain(value) for column, value in values.items()}


def _first_amd_gpu(known: KnownFacts) -> tuple[Agent | None, Gpu | None]:
    """Return a host's first GPU agent and its GPU. Without an agent, return its first AMD GPU."""
    agent = next((agent for agent in agents_in_kfd_order(known) if agent.type == "gpu"), None)
    for gpu in known.records(Gpu):
        if gpu.vendor == "amd" and (agent is None or gpu.pci_address == agent.component):
            return agent, gpu
    return agent, None


def _kibibytes(size: int | None) -> int | None:
    return size and size // 1024
