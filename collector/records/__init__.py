"""Every fact that inv knows, declared once."""

from collector.facts import Record
from collector.records.agent import Agent
from collector.records.gpu import Firmware, Gpu, Link
from collector.records.host import Host, NumaNode
from collector.records.kfd_detail import Bank, CacheKind, KfdLink
from collector.records.pci import PciDevice
from collector.records.profile import Profile

__all__ = [
    "SUBJECTS",
    "Agent",
    "Bank",
    "CacheKind",
    "Firmware",
    "Gpu",
    "Host",
    "KfdLink",
    "Link",
    "NumaNode",
    "PciDevice",
    "Profile",
]

SUBJECTS: tuple[type[Record], ...] = (
    Host,
    Gpu,
    Firmware,
    Link,
    Agent,
    Bank,
    CacheKind,
    KfdLink,
    NumaNode,
    PciDevice,
    Profile,
)
