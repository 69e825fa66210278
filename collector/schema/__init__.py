"""Every fact that inv knows, declared once."""

from collector.schema.declarations import Record
from collector.schema.subjects.agent import Agent
from collector.schema.subjects.card import Accelerator, Card, NvSwitch
from collector.schema.subjects.gpu import Firmware, Gpu, Link
from collector.schema.subjects.host import Host, NumaNode
from collector.schema.subjects.kfd_detail import Bank, CacheKind, KfdLink
from collector.schema.subjects.nic import Nic, Port
from collector.schema.subjects.open_sets import Extra, KernelArgument, Module, Package, Parameter
from collector.schema.subjects.pci import PciDevice
from collector.schema.subjects.storage import Dimm, Disk
from collector.schema.subjects.sysinfo import Sysinfo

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
    "Sysinfo",
]

SUBJECTS: tuple[type[Record], ...] = (
    *(Host, Gpu, Firmware, Link, NvSwitch, Accelerator, Nic, Port, Disk, Dimm),
    *(KernelArgument, Module, Parameter, Package, Extra),
    *(Agent, Bank, CacheKind, KfdLink, NumaNode, PciDevice, Sysinfo),
)
