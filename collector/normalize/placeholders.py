"""Fill in the names in braces in the paths that a field is read from.

`Fact.read_from` is a list of globs over a capture's paths and calls, separated by "; ". After a "#", keys
separated by "|" choose `key: value` lines. A `{name}` that is not listed here is an attribute of the record.
"""

from collections.abc import Mapping

from collector.capture import NOT_COLLECTED, Evidence
from collector.normalize.amd import rocm
from collector.probe import host, kfd, nvidia, pci, rdc
from collector.schema import Agent, Bank, CacheKind, Pool, Record, Snapshot, records_of

#: This table goes into the field reference.
MEANINGS = """\
| name | stands for |
| --- | --- |
| `{pci}` | the device's folder in `/sys/bus/pci/devices` |
| `{hop}` | that folder, and those of the bridges above it |
| `{nvml}` | NVML's calls for this GPU |
| `{nvidia}` | its `information` file in `/proc/driver/nvidia/gpus` |
| `{nodes}`, `{node}` | `/sys/class/kfd/kfd/topology/nodes`, and the folders of its agents there |
| `{cpus}`, `{numa}` | `/sys/devices/system/cpu` and `/sys/devices/system/node` |
| `{rocm}` | `$ROCM_PATH` or `/opt/rocm`; from ROCm 7.14 on, the default `core` folder in it |
| `{hsa}`, `{smi}`, `{rdc}` | its number in HSA, in AMD SMI or ROCm SMI, and in RDC |
| `{component}`, `{part}` | the record's first and second key |
| `{cpu_only}`, `{gsp_only}` | no text: the path applies only to a CPU agent, or only to GSP firmware |
"""


def of_record(record: Record, sections: Mapping[str, Evidence], facts: Snapshot) -> dict[str, list[str]]:
    """Return what each name in braces means for one record, in the paths that its fields are read from.

    For a GPU, "pci" in "{pci}/vbios_version" gives its folder in sysfs. If a name has an empty list, a path
    that uses it does not apply to the record.
    """
    _, component, part = record.ref
    agents = _agents_of(record, facts)
    bridges = pci.bridges_above(sections.get("pci", NOT_COLLECTED).links.get(f"{pci.DEVICES}/{component}"))
    rdc_index = getattr(facts.get(record.ref), "rdc_index", None)
    return {
        "component": [component],
        "part": [part],
        "cpus": [host.CPUS],
        "numa": [host.NUMA],
        "rocm": [rocm.default_folder(sections.get("rocm", NOT_COLLECTED))],
        "pci": [f"{pci.DEVICES}/{component}"],
        "hop": [f"{pci.DEVICES}/{address}" for address in (*bridges, component)],
        "nvidia": [f"{nvidia.GPUS}/{component}/information"],
        "nvml": [f"{nvidia.NVML}/{component}"],
        "nodes": [kfd.NODES],
        "node": [f"{kfd.NODES}/{agent.node}" for agent in agents],
        "cpu_only": [""] if component.startswith("cpu") else [],
        "hsa": [str(agent.hsa_index) for agent in agents],
        "smi": [str(agent.smi_index) for agent in agents],
        "rdc": [f"{rdc.VALUE}/{rdc_index}"],
    }


def _agents_of(record: Record, facts: Snapshot) -> list[Agent]:
    """Return the KFD agents (CPU sockets, GPUs or GPU partitions) that a record is about.

    A record of one partition has one agent, and a record of a whole GPU has all of that GPU's.
    """
    _, component, part = record.ref
    agents = [agent for agent in records_of(Agent, facts) if agent.component == component]
    if isinstance(record, Agent | Bank | CacheKind | Pool):
        partition = part.partition("/")[0]
        return [agent for agent in agents if str(agent.partition) == partition]
    return agents
