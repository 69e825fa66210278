"""The history: what the record means. All of it can be derived again.

`collector.records` says what each column holds.
"""

from datetime import datetime

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, declared_attr, mapped_column

from db.models.base import Base


class Versioned(Base):
    """A row holds from `valid_from` up to but not at `valid_to`, which is null while it still does."""

    __abstract__ = True

    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-1)
    host_id: Mapped[int] = mapped_column(ForeignKey("host_names.id"), sort_order=-1)
    valid_from: Mapped[datetime] = mapped_column(sort_order=-1)
    valid_to: Mapped[datetime | None] = mapped_column(sort_order=-1)

    @declared_attr.directive
    def __table_args__(cls) -> tuple[Index]:
        return (Index(None, "host_id", "valid_to"),)


class Facts(Versioned):
    __abstract__ = True

    #: The columns whose null means "known not to be there". Any other null is unknown.
    absent: Mapped[str | None] = mapped_column(sort_order=1)


class HostRow(Facts):
    __tablename__ = "hosts"

    hostname: Mapped[str | None]
    distro: Mapped[str | None]
    kernel: Mapped[str | None]
    cpu_model: Mapped[str | None]
    cpu_sockets: Mapped[int | None]
    cpu_cores: Mapped[int | None]
    cpu_threads: Mapped[int | None]
    numa_nodes: Mapped[int | None]
    memory_bytes: Mapped[int | None]
    bios_vendor: Mapped[str | None]
    bios_version: Mapped[str | None]
    system_vendor: Mapped[str | None]
    system_product: Mapped[str | None]
    rocm_version: Mapped[str | None]
    rocm_installed: Mapped[str | None]
    gpu_modules: Mapped[str | None]
    gpu_count: Mapped[int | None]
    pci_devices: Mapped[int | None]
    kfd_agents: Mapped[int | None]


class GpuRow(Facts):
    __tablename__ = "gpus"

    pci_address: Mapped[str]
    vendor: Mapped[str | None]
    device_id: Mapped[str | None]
    model: Mapped[str | None]
    arch: Mapped[str | None]
    compute_units: Mapped[int | None]
    memory_bytes: Mapped[int | None]
    vbios: Mapped[str | None]
    driver: Mapped[str | None]
    driver_state: Mapped[str | None]
    driver_version: Mapped[str | None]
    serial: Mapped[str | None]
    uuid: Mapped[str | None]
    numa_node: Mapped[int | None]
    partitions: Mapped[int | None]
    compute_partition: Mapped[str | None]
    memory_partition: Mapped[str | None]
    hive_id: Mapped[str | None]
    pcie_width: Mapped[int | None]
    responding: Mapped[bool | None]
    xgmi_links: Mapped[int | None]
    pci_class: Mapped[str | None]
    revision: Mapped[str | None]
    subsystem_id: Mapped[str | None]
    part_number: Mapped[str | None]
    memory_vendor: Mapped[str | None]
    max_sclk_mhz: Mapped[int | None]
    max_mclk_mhz: Mapped[int | None]
    performance_level: Mapped[str | None]
    power_cap_watts: Mapped[int | None]


class FirmwareRow(Facts):
    __tablename__ = "firmware"

    component: Mapped[str]
    name: Mapped[str]
    version: Mapped[str | None]


class LinkRow(Facts):
    __tablename__ = "links"

    source: Mapped[str]
    target: Mapped[str]
    type: Mapped[str | None]
    weight: Mapped[int | None]


class AgentRow(Facts):
    __tablename__ = "agents"

    component: Mapped[str]
    partition: Mapped[int]
    type: Mapped[str | None]
    compute_units: Mapped[int | None]
    memory_bytes: Mapped[int | None]
    max_clock_mhz: Mapped[int | None]
    fw_version: Mapped[int | None]
    sdma_fw_version: Mapped[int | None]
    uuid: Mapped[str | None]
    node: Mapped[int | None]
    gpu_id: Mapped[int | None]
    render_minor: Mapped[int | None]


class NumaRow(Facts):
    __tablename__ = "numa"

    node: Mapped[str]
    cpus: Mapped[str | None]
    memory_bytes: Mapped[int | None]


class PciRow(Facts):
    __tablename__ = "pci"

    pci_address: Mapped[str]
    vendor_id: Mapped[str | None]
    device_id: Mapped[str | None]
    pci_class: Mapped[str | None]
    revision: Mapped[str | None]
    subsystem_id: Mapped[str | None]
    driver: Mapped[str | None]
    numa_node: Mapped[int | None]
    gpu: Mapped[str | None]


class StaleRow(Versioned):
    """Columns of one record that hold their last known values, and when those were read."""

    __tablename__ = "stale"

    subject: Mapped[str]
    component: Mapped[str]
    part: Mapped[str]
    columns: Mapped[str]
    last_read: Mapped[datetime]


class ChangeRow(Base):
    """It happened after `last_seen_old` and by `first_seen`. Values are text; null is not there."""

    __tablename__ = "changes"
    __table_args__ = (Index(None, "host_id", "first_seen"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    host_id: Mapped[int] = mapped_column(ForeignKey("host_names.id"))
    observation_id: Mapped[int] = mapped_column(ForeignKey("observations.id"), index=True)
    last_seen_old: Mapped[datetime]
    first_seen: Mapped[datetime] = mapped_column(index=True)
    field: Mapped[str]
    kind: Mapped[str]
    component: Mapped[str | None]
    part: Mapped[str | None]
    old: Mapped[str | None]
    new: Mapped[str | None]
    cause: Mapped[str | None]
