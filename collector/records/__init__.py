"""Every fact that inv knows, declared once."""

from collector.facts import Record
from collector.records.agent import Agent
from collector.records.card import Accelerator, Card, NvSwitch
from collector.records.entries import Extra, KernelArgument, Module, Package, Parameter
from collector.records.gpu import Firmware, Gpu, Link
from collector.records.host import Host, NumaNode
from collector.records.kfd_detail import Bank, CacheKind, KfdLink
from collector.records.nic import Nic, Port
from collector.records.pci import PciDevice
from collector.records.profile import Profile
from collector.records.storage import Dimm, Disk

__all__ = [
    "SUBJECTS",
    "Accelerator",
    "Agent",
    "Bank",
    "CacheKind",
    "Card",
    "Dimm",
    "Disk",
    "Extra",
    "Firmware",
    "Gpu",
    "Host",
    "KernelArgument",
    "KfdLink",
    "Link",
    "Module",
    "Nic",
    "NumaNode",
    "NvSwitch",
    "Package",
    "Parameter",
    "PciDevice",
    "Port",
    "Profile",
]

SUBJECTS: tuple[type[Record], ...] = (
    *(Host, Gpu, Firmware, Link, NvSwitch, Accelerator, Nic, Port, Disk, Dimm),
    *(KernelArgument, Module, Parameter, Package, Extra),
    *(Agent, Bank, CacheKind, KfdLink, NumaNode, PciDevice, Profile),
)
