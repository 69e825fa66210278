"""Find the NVLinks between whole GPUs, whether direct or through NVSwitches."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from itertools import combinations

from collector.capture import Evidence
from collector.normalize.nvidia.procfs import kernel_address
from collector.normalize.nvidia.results import DeviceResults
from collector.probe.nvidia import NOT_SUPPORTED
from collector.probe.pci import ADDRESS
from collector.schema import ABSENT, Gpu, Link

SWITCH = "switch"
SWITCH_TYPE = "2"


def derive(evidence: Evidence, gpus: list[Gpu], switches: Collection[str]) -> tuple[list[Gpu], list[Link]]:
    """Return the GPUs with their counts of NVLinks, and a Link for each connected pair of GPUs."""
    states = {gpu.pci_address: DeviceResults(evidence, gpu.pci_address).raw("NvLinkState") for gpu in gpus}
    ends = {
        address: _count_far_ends(lines, switches) for address, lines in states.items() if lines is not None
    }
    links = _links_between(ends)

    def with_counts(gpu: Gpu) -> Gpu:
        """Return the GPU with its numbers of active links, of links to switches, and of peers."""
        address = gpu.pci_address
        if address not in ends:
            return gpu
        peer_count = sum(address in link.owners() for link in links)
        if states[address] == NOT_SUPPORTED:
            return replace(gpu, nvlinks=ABSENT, nvswitch_links=ABSENT, nvlink_peers=peer_count)
        return replace(
            gpu, nvlinks=ends[address].total(), nvswitch_links=ends[address][SWITCH], nvlink_peers=peer_count
        )

    return list(map(with_counts, gpus)), links


def _links_between(ends: dict[str, Counter[str]]) -> list[Link]:
    """Return a Link for each pair of GPUs that are connected, directly or through the switches."""
    links = []
    for a, b in combinations(sorted(ends), 2):
        direct = min(ends[a][b], ends[b][a])
        switched = min(ends[a][SWITCH], ends[b][SWITCH])
        if direct or switched:
            links.append(Link(source=a, target=b, type="nvlink", count=direct + switched))
    return links


def _count_far_ends(lines: str, switches: Collection[str]) -> Counter[str]:
    """Count a GPU's active links by their far end: another GPU's address, or `SWITCH` for any switch."""
    ends: Counter[str] = Counter()
    for kind, remote in re.findall(r"(?m)^\d+ 1 (\S+) (\S+)$", lines):
        address = kernel_address(remote) if re.fullmatch("(?i)" + ADDRESS, remote) else ""
        ends[SWITCH if kind == SWITCH_TYPE or address in switches else address] += 1
    return ends
