"""A host's ROCm agents (CPUs and GPUs) in rocprofiler's formats: agent_info.csv, and the older JSON."""

from collector.schema import Agent, Gpu, Ref
from db.changes.history import KnownFacts
from reports.rows import Cell, Row, Table
from reports.selection.state import HostState
from reports.topology import require_agents

#: The Agent field behind each column. Columns with None are computed in `_agent_info`.
COLUMNS = {
    "Node_Id": "node",
    "Logical_Node_Id": "logical_id",
    "Agent_Type": None,
    "Cpu_Cores_Count": "cpu_cores",
    "Simd_Count": "simds",
    "Cpu_Core_Id_Base": "cpu_core_id_base",
    "Simd_Id_Base": "simd_id_base",
    "Max_Waves_Per_Simd": "waves_per_simd",
    "Lds_Size_In_Kb": "lds_kib",
    "Gds_Size_In_Kb": "gds_kib",
    "Num_Gws": "gws",
    "Wave_Front_Size": "wave_size",
    "Num_Xcc": None,
    "Cu_Count": "compute_units",
    "Array_Count": "arrays",
    "Num_Shader_Banks": "shader_engines",
    "Simd_Arrays_Per_Engine": "arrays_per_engine",
    "Cu_Per_Simd_Array": "cus_per_array",
    "Simd_Per_Cu": "simds_per_cu",
    "Max_Slots_Scratch_Cu": "scratch_slots_per_cu",
    "Gfx_Target_Version": "gfx_target_version",
    "Vendor_Id": "vendor_id",
    "Device_Id": "device_id",
    "Location_Id": "location_id",
    "Domain": "domain",
    "Drm_Render_Minor": "render_minor",
    "Num_Sdma_Engines": "sdma_engines",
    "Num_Sdma_Xgmi_Engines": "sdma_xgmi_engines",
    "Num_Sdma_Queues_Per_Engine": "sdma_queues_per_engine",
    "Num_Cp_Queues": "cp_queues",
    "Max_Engine_Clk_Ccompute": None,
    "Max_Engine_Clk_Fcompute": "engine_clock_mhz",
    "Sdma_Fw_Version": None,
    "Fw_Version": None,
    "Capability": "capability",
    "Cu_Per_Engine": "cus_per_engine",
    "Max_Waves_Per_Cu": "waves_per_cu",
    "Family_Id": None,
    "Workgroup_Max_Size": "workgroup_max_size",
    "Grid_Max_Size": "grid_max_size",
    "Local_Mem_Size": "local_memory_bytes",
    "Hive_Id": None,
    "Gpu_Id": "gpu_id",
    **{f"Workgroup_Max_Dim_{axis}": "workgroup_max_size" for axis in "XYZ"},
    **{f"Grid_Max_Dim_{axis}": "grid_max_size" for axis in "XYZ"},
    **dict.fromkeys(["Name", "Vendor_Name", "Product_Name", "Model_Name"]),
}
#: rocprofiler shows only these bits of a firmware version.
FIRMWARE_BITS = 0x3FF


def agent_info(host: HostState) -> Table:
    """Return a host's agents in the columns of rocprofv3's agent_info.csv."""
    return Table(list(COLUMNS), [_agent_info(host.known, agent) for agent in _one_agent_per_node(host)])


def older_listing(host: HostState) -> Table:
    """Return a host's agents with the keys of the older rocprofiler's JSON."""
    rows = [_older(agent) for agent in _one_agent_per_node(host)]
    return Table(list(rows[0]), rows)


def _one_agent_per_node(host: HostState) -> list[Agent]:
    """Return a host's agents as rocprofiler counts them.

    The node of an old APU is both a CPU agent and a GPU agent to inv, but only a CPU agent to rocprofiler.
    """
    agents = require_agents(host)
    cpus = {agent.node for agent in agents if agent.type == "cpu"}
    return [agent for agent in agents if agent.type == "cpu" or agent.node not in cpus]


def _firmware_version(reported: int | None) -> int | None:
    """Return the bits of a firmware's version number that rocprofiler keeps."""
    return None if reported is None else reported & FIRMWARE_BITS


def _agent_info(known: KnownFacts, agent: Agent) -> Row:
    """Return one agent's row of agent_info.csv."""
    is_cpu = agent.type == "cpu"

    def number(value: int | None) -> int | None:
        """Return a value, or 0 for one that does not apply to a CPU, as rocprofiler does."""
        return 0 if value is None and is_cpu else value

    gpu = known.facts.get(Ref("gpu", agent.component))
    row: Row = {column: number(getattr(agent, field)) if field else None for column, field in COLUMNS.items()}
    return row | {
        "Agent_Type": "CPU" if is_cpu else "GPU",
        "Num_Xcc": agent.xcds or 1,
        "Max_Engine_Clk_Ccompute": agent.cpu_clock_limit_mhz,
        "Sdma_Fw_Version": number(_firmware_version(agent.sdma_fw_version)),
        "Fw_Version": number(_firmware_version(agent.fw_version)),
        "Family_Id": agent.family,
        "Hive_Id": int(agent.hive_id or "0", 16),
        "Name": agent.name,
        "Vendor_Name": "CPU" if is_cpu else "AMD",
        "Product_Name": gpu.model if isinstance(gpu, Gpu) else agent.name,
        "Model_Name": agent.kfd_name,
    }


def _older(agent: Agent) -> Row:
    """Return one agent as the older rocprofiler lists it, with every value as text."""
    units, arrays, name = agent.compute_units, agent.arrays, agent.hsa_name or agent.name or ""
    of_gpu: dict[str, Cell] = {
        "MaxWaveSize": agent.wave_size,
        "MaxQueueSize": agent.hsa_queue_max_size,
        "CUCount": units,
        "SimdCountPerCU": agent.simds_per_cu,
        "ShaderEngineCount": agent.shader_engines,
        "ShaderArraysPerSE": agent.arrays_per_engine,
        "MaxWavesPerCU": agent.waves_per_cu,
        "CUCountPerSH": units // arrays if units and arrays else None,
        "WaveSlotsPerSimd": agent.waves_per_simd,
        "PCIDomain": agent.domain,
        "PCILocationID": agent.location_id,
        "XccCount": agent.xcds,
    }
    row: Row = {
        "index": agent.logical_id,
        "type": (agent.type or "").upper(),
        "handle": agent.hsa_handle,
        "name": name,
        "gfxip": name[:-2] if agent.type == "gpu" else "",  # The major version: "gfx9" for "gfx90a".
        **(of_gpu if agent.type == "gpu" else dict.fromkeys(of_gpu, 0)),
    }
    return {key: "" if value is None else str(value) for key, value in row.items()}
