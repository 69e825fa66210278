"""Find the order in which AMD SMI, or the older ROCm SMI, numbers GPUs and their partitions."""

from collections.abc import Sequence

from collector.capture import Evidence
from collector.normalize.amd.kfd import Place, slot_name
from collector.normalize.values import integer, search, text
from collector.probe import amd_smi, rocm_smi
from collector.schema import Agent

MAX_DEVICES = 1024


def pci_ids(amd_smi_evidence: Evidence, rocm_smi_evidence: Evidence) -> list[str | None]:
    """Return each device's PCI id in hex, from the library that gave more of them.

    AMD SMI wins a tie, since today's RDC numbers its devices through that library.
    """
    newer = _pci_ids(amd_smi_evidence, amd_smi.COUNT, amd_smi.PCI_ID)
    older = _pci_ids(rocm_smi_evidence, rocm_smi.COUNT, rocm_smi.PCI_ID)
    return max(newer, older, key=lambda ids: len(ids) - ids.count(None))


def _pci_ids(evidence: Evidence, count_call: str, id_call: str) -> list[str | None]:
    """Return the PCI id of each device of one library, given the names of its two calls."""
    count = min(integer(text(evidence, count_call)) or 0, MAX_DEVICES)
    return [search(r"^([0-9a-f]{16})$", evidence.files.get(f"{id_call}/{index}")) for index in range(count)]


def places(ids: Sequence[str | None], agents: Sequence[Agent]) -> list[Place | None]:
    """Return the GPU and the partition of each PCI id."""
    addresses = {agent.component for agent in agents}
    return [_place(int(digits, 16), addresses) if digits else None for digits in ids]


def _place(pci_id: int, addresses: set[str]) -> Place:
    """Decode a PCI id from AMD's SMI library into the GPU's PCI address and the partition's number.

    The partition is in bits 28-31, or replaces the PCI function. `addresses` has the addresses of the known
    GPUs.
    """
    slot = slot_name(pci_id >> 32, pci_id)
    partition, function = pci_id >> 28 & 0xF, pci_id & 7
    if f"{slot}.{function}" in addresses:
        return Place(f"{slot}.{function}", partition)
    return Place(f"{slot}.0", partition or function)
