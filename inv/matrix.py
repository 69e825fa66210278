"""A host's topology, laid out for `inv topo`."""

from inv import output
from inv.options import Format
from reports.rows import Table
from reports.topology import Path, Topology

NAMES = {"xgmi": "XGMI", "pcie": "PCIe", "qpi": "QPI", "hypertransport": "HT"}


def print_topology(topology: Topology) -> None:
    gpus = topology.gpus
    if not gpus:
        output.note("no GPU is known")
        return
    cells = {frozenset((path.source, path.target)): _cell(path) for path in topology.paths}
    cells |= {frozenset([gpu.pci_address]): "." for gpu in gpus}
    output.print_columns(
        ([a.name, *(cells.get(frozenset((a.pci_address, b.pci_address)), "-") for b in gpus)] for a in gpus),
        ["", *(gpu.name for gpu in gpus)],
        wrap=False,
    )
    print(
        "Type and weight: lower is nearer. * is over one hop, and - is none known.\n"
        "GPUs are numbered by PCI address; `inv show --env` has the ordinals of a job.\n"
    )
    columns = ["name", "pci_address", "model", "partitions", "numa_node", "cpus"]
    output.print_table(Table(columns, [vars(gpu) for gpu in gpus]), Format.TEXT)
    print()
    for hive, members in topology.hives().items():
        print(f"hive {hive}: {' '.join(gpu.name for gpu in members)}")


def _cell(path: Path) -> str:
    return f"{NAMES.get(path.type, path.type)}{path.weight or ''}{'' if path.direct else '*'}"
