"""Which NICs are nearest to a GPU, by the PCIe tree."""

from collector.schema import Card, Gpu, Nic

#: What two cards have to cross to reach each other, the nearest first.
SWITCH, HOST_BRIDGE, NUMA_NODE, SYSTEM = "PCIe switch", "host bridge", "NUMA node", "system"


def nearest(gpu: Gpu, nics: list[Nic]) -> tuple[list[Nic], str | None]:
    """Return the nearest NICs, and what connects them to the GPU.

    If the host has NICs with RDMA, only those count, because the others carry no GPU traffic.
    """
    placed = [nic for nic in nics if nic.pcie_path]
    candidates = [nic for nic in placed if nic.rdma_name] or placed
    if not candidates or not gpu.pcie_path:
        return [], None
    distances = [_distance(gpu, nic) for nic in candidates]
    best = min(distances)
    return [nic for nic, distance in zip(candidates, distances, strict=True) if distance == best], best[1]


def _distance(a: Card, b: Card) -> tuple[int, str]:
    """Return how far apart two cards are, lowest for the nearest, and what connects them."""
    path_a, path_b = (a.pcie_path or "").split(), (b.pcie_path or "").split()
    if shared := len(set(path_a[:-1]) & set(path_b[:-1])):
        return -shared, SWITCH
    if isinstance(a.numa_node, int) and isinstance(b.numa_node, int) and a.numa_node != b.numa_node:
        return 3, SYSTEM
    # The first address of each path is on the bus of its host bridge.
    if path_a[0].rpartition(":")[0] == path_b[0].rpartition(":")[0]:
        return 1, HOST_BRIDGE
    return (2, NUMA_NODE) if a.numa_node == b.numa_node is not None else (3, SYSTEM)
