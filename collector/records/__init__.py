"""Every fact that inv knows, declared once."""

from collector.facts import Record
from collector.records.agent import Agent
from collector.records.gpu import Firmware, Gpu, Link
from collector.records.host import Host, NumaNode
from collector.records.pci import PciDevice

__all__ = ["SUBJECTS", "Agent", "Firmware", "Gpu", "Host", "Link", "NumaNode", "PciDevice"]

SUBJECTS: tuple[type[Record], ...] = (Host, Gpu, Firmware, Link, Agent, NumaNode, PciDevice)
