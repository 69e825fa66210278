"""The NVLink fabric between whole GPUs, direct or through switches."""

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
    results = {gpu.pci_address: DeviceResults(evidence, gpu.pci_address).raw("NvLinkState") for gpu in gpus}
    ends = {address: _ends(lines, switches) for address, lines in results.items() if lines is not None}
    links = []
    for a, b in combinations(sorted(ends), 2):
        count = min(ends[a][b], ends[b][a]) + min(ends[a][SWITCH], ends[b][SWITCH])
        links += [Link(source=a, target=b, type="nvlink", count=count)] if count else []

    def completed(gpu: Gpu) -> Gpu:
        own, capable = ends[gpu.pci_address], results[gpu.pci_address] != NOT_SUPPORTED
        return replace(
            gpu,
            nvlinks=own.total() if capable else ABSENT,
            nvswitch_links=own[SWITCH] if capable else ABSENT,
            nvlink_peers=sum(gpu.pci_address in link.owners() for link in links),
        )

    return [completed(gpu) if gpu.pci_address in ends else gpu for gpu in gpus], links


def _ends(lines: str, switches: Collection[str]) -> Counter[str]:
    """How many of a GPU's links lead to each other GPU, and to any switch."""
    ends: Counter[str] = Counter()
    for kind, remote in re.findall(r"(?m)^\d+ 1 (\S+) (\S+)$", lines):
        address = kernel_address(remote) if re.fullmatch("(?i)" + ADDRESS, remote) else ""
        ends[SWITCH if kind == SWITCH_TYPE or address in switches else address] += 1
    return ends
