"""Every subject and field that inv knows, declared once. Other packages import them from here."""

from collector.schema.facts import ABSENT, MORE, Absent, Fact, Fallback, Kind, Rank, Value, plain
from collector.schema.records import HOST, Device, Entry, FieldRef, R, Record, Ref, Snapshot, records_of
from collector.schema.subjects.agent import Agent
from collector.schema.subjects.bmc import BiosSetting, Bmc, Board, PlatformFirmware, Psu, bmc_of
from collector.schema.subjects.card import Accelerator, Card, NvSwitch
from collector.schema.subjects.compute_specs import ComputeSpecs
from collector.schema.subjects.gpu import Firmware, Gpu, Link
from collector.schema.subjects.host import Host, NumaNode, host_of
from collector.schema.subjects.kfd_detail import Bank, CacheKind, KfdLink, Pool
from collector.schema.subjects.label import Label
from collector.schema.subjects.nic import Nic, Port
from collector.schema.subjects.open_sets import Extra, KernelArgument, Module, Package, Parameter
from collector.schema.subjects.pci import PciDevice
from collector.schema.subjects.scheduler import Scheduler, scheduler_of
from collector.schema.subjects.storage import Dimm, Disk, MemoryErrors
from collector.schema.subjects.sysinfo import Sysinfo

#: What the probe can read on a host.
HOST_SUBJECTS: tuple[type[Record], ...] = (
    Host, Gpu, Firmware, Link, NvSwitch, Accelerator, Nic, Port, Disk, Dimm, MemoryErrors,
    KernelArgument, Module, Parameter, Package, Extra,
    Agent, Bank, Pool, CacheKind, KfdLink, NumaNode, PciDevice,
)  # fmt: skip
BMC_SUBJECTS: tuple[type[Record], ...] = (Bmc, Psu, Board, PlatformFirmware, BiosSetting)
SUBJECTS: tuple[type[Record], ...] = (*HOST_SUBJECTS, Sysinfo, *BMC_SUBJECTS, Scheduler)
SUBJECTS_BY_NAME = {subject.subject: subject for subject in SUBJECTS}
DEVICE_SUBJECTS = [subject for subject in SUBJECTS if issubclass(subject, Device)]
