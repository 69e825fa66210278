"""Network adapters and their ports."""

from typing import Any, ClassVar

from collector.schema.facts import (
    MORE,
    Absent,
    Rank,
    counter,
    fact,
    identity,
    key,
    reading,
    setting,
    software,
)
from collector.schema.records import Record, record
from collector.schema.subjects.card import Card

_NET = "/sys/class/net/{interface}"
_RDMA = "/sys/class/infiniband/{rdma_name}"
_PORT = _RDMA + "/ports/{part}"


def _counter(help: str, file: str, bits: int) -> Any:
    """Declare an InfiniBand port counter that has this many bits, and stops at its highest value."""
    return counter(help, f"{_PORT}/counters/{file}", ceiling=2**bits - 1)


@record
class Nic(Card):
    """One function of an adapter. SR-IOV's virtual ones come and go with guests, and are left out."""

    subject: ClassVar = "nic"
    table: ClassVar = "nics"
    noun: ClassVar = "NIC"
    ids: ClassVar = ("guid", "mac")
    total: ClassVar = "nic_count"
    # An adapter that has been reseated may come back without its cable.
    remembered: ClassVar = ("nic", "port")

    component: str = key("Its PCI address, or its name if it has none", f"{{pci}}; {_NET}; {_RDMA}/fw_ver")
    name: str | None = reading(
        "Its RDMA device, else its first interface", f"{_NET}; {_RDMA}; {_RDMA}/fw_ver"
    )
    pci_address: str | None = reading("PCI address", "{pci}", detail=True)
    chip: str | None = fact("Chip, as its RDMA driver names it", _RDMA + "/hca_type", name_for="board_id")
    board_id: str | None = fact(
        "Board and firmware build (PSID)", f"{_RDMA}/board_id; ETHTOOL_GDRVINFO/{{interface}}/fw_version"
    )
    firmware: str | None = software(
        "Firmware version",
        f"{_RDMA}/fw_ver; ETHTOOL_GDRVINFO/{{interface}}/fw_version",
        formula="fw_ver; for Ethernet, other than Mellanox's, what ethtool would show",
    )
    guid: str | None = identity("Node GUID", _RDMA + "/node_guid")
    mac: str | None = identity(
        "Permanent MAC address of its first port", f"{_NET}/bonding_slave/perm_hwaddr; {_NET}/address"
    )
    interface: str | None = reading("Its first network interface", _NET, detail=True)
    rdma_name: str | None = reading("Its RDMA device", f"{_RDMA}; {_RDMA}/fw_ver", detail=True)

    def describe(self) -> str:
        ids = ":".join(filter(None, (self.vendor_id, self.device_id)))
        firmware = self.firmware and f"firmware {self.firmware}"
        return " ".join(filter(None, (self.chip or ids, self.guid or self.mac, firmware))) or self.component

    def board(self) -> tuple[object, ...]:
        return self.model_key(), self.subsystem_id, self.board_id

    def model_key(self) -> object:
        return self.device_id or self.chip

    def is_placed(self) -> bool:
        return self.pci_address is not None


@record
class Port(Record):
    """A NIC's port. A container can hide a port, so a port is added or removed only with its NIC."""

    subject: ClassVar = "port"
    table: ClassVar = "ports"
    owner_keys: ClassVar = 1
    belongs_to: ClassVar = "nic"
    varies_by_board: ClassVar = False

    component: str = key("Its NIC", f"{_NET}; {_PORT}/state")
    port: int = key("Its number on its NIC, from 1", f"{_NET}; {_PORT}/state")
    interface: str | None = reading("Its network interface", _NET)
    rdma_name: str | None = reading("Its NIC's RDMA device", _PORT + "/state", detail=True)
    link_layer: str | None = setting(
        "InfiniBand or Ethernet",
        f"{_PORT}/link_layer; {_NET}/type",
        choices=("InfiniBand", "Ethernet", "other"),
    )
    state: str | None = fact(
        "up or down; for InfiniBand also init or armed, while it waits for the subnet manager",
        f"{_PORT}/state; {_NET}/operstate",
        rank=Rank.DEVICE,
        follows=("nic.responding",),
        better="up",
        choices=("up", "down", "init", "armed"),
    )
    rate: float | None = fact(
        "Rate of the link when it was last up",
        f"{_PORT}/rate; {_NET}/speed",
        unit="Gb/s",
        comes_with=("port.state", "nic.device_id"),
        better=MORE,
    )
    lanes: int | None = fact(
        "Lanes of an InfiniBand link when it was last up",
        _PORT + "/rate",
        better=MORE,
        follows=("port.rate",),
    )
    physical_state: str | None = reading(
        "Physical state of an InfiniBand port: LinkUp, Polling, Disabled ...", _PORT + "/phys_state"
    )
    link_downed: int | Absent | None = _counter("Times that the link went down", "link_downed", 8)
    link_recoveries: int | Absent | None = _counter(
        "Times that the link was retrained", "link_error_recovery", 8
    )
    symbol_errors: int | Absent | None = _counter("Errors on its lanes", "symbol_error", 16)
    receive_errors: int | Absent | None = _counter("Packets that arrived damaged", "port_rcv_errors", 16)
    integrity_errors: int | Absent | None = _counter(
        "Times that the link had too many local errors", "local_link_integrity_errors", 4
    )
    buffer_overruns: int | Absent | None = _counter(
        "Times that its receive buffer overflowed", "excessive_buffer_overrun_errors", 4
    )
    carrier_losses: int | None = counter(
        "Times that an Ethernet link went down since its driver loaded; setting it up takes a few",
        _NET + "/carrier_*",
        formula="carrier_down_count, else half of carrier_changes",
    )
    roce_gids: str | Absent | None = setting(
        "The kinds of entry in a RoCE port's GID table, by index",
        f"{_PORT}/gid_attrs/types/*; {_PORT}/gids/*",
        follows=("port.state", "port.link_layer"),
    )
    mtu: int | None = setting(
        "MTU of its interface",
        _NET + "/mtu",
        unit="B",
        follows=("port.link_layer",),
        comes_with=("port.state",),
    )
    guid: str | None = identity(
        "Port GUID, as the fabric knows it",
        _PORT + "/gids/0",
        formula="the low half of its first GID",
        follows=("nic replaced", "nic.guid"),
    )
    mac: str | None = identity(
        "Permanent MAC address",
        f"{_NET}/bonding_slave/perm_hwaddr; {_NET}/address",
        follows=("nic replaced", "nic.mac"),
    )
    switch: str | None = identity(
        "The switch that it was last seen cabled to: its name, or else its GUID or chassis id",
        "lldp/*",
        formula="for InfiniBand, from the last walk of its fabric that listed its GUID",
    )
    switch_port: str | None = identity(
        "The port of the switch that it was last seen cabled to",
        "lldp/*",
        formula="for InfiniBand, from the last walk of its fabric that listed its GUID",
    )

    def describe(self) -> str:
        return f"port {self.port}"

    def label(self) -> str | None:
        return self.describe() if self.port > 1 else None

    def place(self) -> str | None:
        """Return where the port is cabled to, as in "on leaf01 port 17", or None if that is unknown."""
        if self.switch is None:
            return None
        return f"on {self.switch} port {self.switch_port}" if self.switch_port else f"on {self.switch}"
