"""A host's topology, laid out for `inv topo`."""

from inv.options import Format
from inv.render import output
from reports.rows import Table
from reports.topology import Path, Topology, TopologyGpu

NAMES = {"xgmi": "XGMI", "nvlink": "NV", "pcie": "PCIe", "qpi": "QPI", "hypertransport": "HT"}


def print_topology(topology: Topology) -> None:
    """Print the matrix of paths between GPUs, a table of the GPUs, one of the NICs, and the hives."""
    if not topology.gpus:
        output.note("no GPU is known on this host")
        _print_nics(topology)
        return
    _print_matrix(topology)
    columns = ["name", "pci_address", "model", "partitions", "numa_node", "cpus", "nearest_nic"]
    rows = [vars(gpu) | {"nearest_nic": _nearest(gpu)} for gpu in topology.gpus]
    output.print_table(Table(columns, rows), Format.TEXT)
    if topology.nics:
        print()
        _print_nics(topology)
    print()
    for hive, members in topology.hives().items():
        print(f"hive {hive}: {' '.join(gpu.name for gpu in members)}")


def _print_matrix(topology: Topology) -> None:
    """Print how each GPU reaches each other one, and a legend."""
    cells = {frozenset((path.source, path.target)): _cell(path) for path in topology.paths}
    rows = []
    for gpu in topology.gpus:
        cells[frozenset([gpu.pci_address])] = "."
        ends = [frozenset((gpu.pci_address, other.pci_address)) for other in topology.gpus]
        rows.append([gpu.name, *(cells.get(pair, "-") for pair in ends)])
    output.print_columns(rows, ["", *(gpu.name for gpu in topology.gpus)])
    if any(path.count for path in topology.paths):
        print("NV4 means 4 NVLinks, direct or through switches. A dash means no known link.")
    else:
        print("A cell has the link's type and weight. A lower weight is nearer.")
        print("* marks a path that is not direct. A dash means no known link.")
    print("GPUs are numbered by PCI address. `inv show --env` shows a job's numbers.\n")


def _nearest(gpu: TopologyGpu) -> str | None:
    return f"{' '.join(gpu.nics)} ({gpu.nics_through})" if gpu.nics else None


def _print_nics(topology: Topology) -> None:
    rows = [vars(nic) | {"nic": nic.name, "ports": ", ".join(nic.ports) or None} for nic in topology.nics]
    output.print_table(Table(["nic", "pci_address", "numa_node", "ports"], rows), Format.TEXT)


def _cell(path: Path) -> str:
    """Return a path's cell in the matrix, such as "XGMI15" or "NV4".

    A star marks a path that is not direct.
    """
    return f"{NAMES.get(path.type, path.type)}{path.weight or path.count or ''}{'' if path.direct else '*'}"
