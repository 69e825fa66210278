"""Make records of network adapters and their ports, from the bus, the interfaces and the RDMA devices."""

import re
from collections import defaultdict
from dataclasses import replace

from collector.capture import Evidence
from collector.normalize import attachments
from collector.normalize.cards import Cards
from collector.normalize.values import decimal, identifier, integer, listing, meaningful, merge, search, text
from collector.probe.network import DRIVER_INFO, INTERFACES, RDMA
from collector.probe.pci import NIC_CLASSES, addresses_in
from collector.schema import Host, Nic, Port

NAME = r"[!-.0-~]{1,64}"
LINK_LAYERS = {"1": "Ethernet", "32": "InfiniBand"}  # ARPHRD_ETHER and ARPHRD_INFINIBAND
RDMA_STATES = {"ACTIVE": "up", "DOWN": "down", "INIT": "init", "ARMED": "armed"}
# The states `testing` and `unknown` are left out, since they say nothing about the link.
INTERFACE_STATES = {"up": "up", "down": "down", "lowerlayerdown": "down", "dormant": "down"}


def derive(net: Evidence, rdma: Evidence, cards: Cards) -> list[Nic | Port | Host]:
    """Return the adapters, their ports, and a Host with the counts of adapters and of ports that are up."""
    on_bus = cards.with_class(*NIC_CLASSES)
    interfaces, devices = _by_adapter(net, INTERFACES, cards), _by_adapter(rdma, RDMA, cards)
    nics, ports = [], []
    for component in sorted({*on_bus, *interfaces, *devices}):
        # Take the RDMA device with the fewest ports: a sub-device has one for each plane of its parent's.
        device = min(
            devices.get(component, ()), key=lambda name: len(_rdma_port_numbers(rdma, name)), default=None
        )
        nic_ports = _ports(component, net, interfaces.get(component, []), rdma, device)
        nic = _nic(component, net, rdma, device, nic_ports)
        if addresses_in(component):
            nic = merge(replace(nic, pci_address=component), cards.at(component))
        nics.append(nic)
        ports += nic_ports
    listed = INTERFACES in net.dirs or RDMA in rdma.dirs
    is_complete = listed and not (net.unread or rdma.unread or cards.bus.failed or cards.bus.doubtful)
    is_complete = is_complete and all(device.pci_class for device in cards.bus.physical())
    ports_up = _ports_up(nics, ports) if is_complete and cards.bus.listed else None
    return [*nics, *ports, Host(nic_count=len(nics) if is_complete else None, ports_up=ports_up)]


def _ports_up(nics: list[Nic], ports: list[Port]) -> int | None:
    """Return how many ports are up, or None if some port's state is unknown.

    An adapter that has a driver and no port may have given its ports to a container, so that counts as
    unknown too.
    """
    states, with_ports = [port.state for port in ports], {port.component for port in ports}
    is_hidden = any(nic.has_driver() and nic.component not in with_ports for nic in nics)
    return None if is_hidden or None in states else states.count("up")


def _by_adapter(evidence: Evidence, folder: str, cards: Cards) -> dict[str, list[str]]:
    """Group the network interfaces or RDMA devices in a sysfs folder by the PCI address of their adapter.

    One that has no PCI address is put under its own name.
    """
    names, adapters = defaultdict(list), set(cards.with_class(*NIC_CLASSES))
    for name in listing(evidence, folder, NAME):
        sysfs_path = evidence.links.get(f"{folder}/{name}", "")
        if attachments.is_synthetic(sysfs_path):
            continue
        addresses = addresses_in(sysfs_path)
        device = cards.bus.devices.get(addresses[-1]) if addresses else None
        # Skip the interface of a coprocessor, of a modem, or of what may be a virtual function.
        if device is None or device.pci_address in adapters:
            names[addresses[-1] if addresses else name].append(name)
    return names


def _nic(component: str, net: Evidence, rdma: Evidence, device: str | None, ports: list[Port]) -> Nic:
    """Return an adapter's names, ids and firmware. `device` is the name of its RDMA device, if it has one."""

    def read(name: str) -> str | None:
        return meaningful(text(rdma, f"{RDMA}/{device}/{name}"))

    interface = next((port.interface for port in ports if port.interface), None)
    layers = {port.link_layer for port in ports}
    firmware = board = chip = guid = None
    if "Ethernet" in layers:
        firmware, board = _firmware_from_ethtool(net, interface)
    # On other makers' Ethernet adapters, the RDMA driver may load late or never. It also spells the version
    # in its own way, and derives the GUID from the interface's address, which bonding changes.
    is_mellanox = (read("hca_type") or "").startswith("MT") or (device or "").startswith("mlx")
    if is_mellanox or (layers and not layers & {"Ethernet", None}):
        chip, guid = read("hca_type"), _guid(read("node_guid"))
        if device:
            firmware = identifier(read("fw_ver"))
    return Nic(
        component=component,
        name=device or interface,
        chip=chip,
        board_id=read("board_id") or board,
        firmware=firmware,
        guid=guid,
        mac=ports[0].mac if ports and ports[0].port == 1 else None,
        interface=interface,
        rdma_name=device,
    )


def _firmware_from_ethtool(net: Evidence, interface: str | None) -> tuple[str | None, str | None]:
    """Return an interface's firmware version, and the board id that Mellanox's driver appends to it."""
    version = meaningful(text(net, f"{DRIVER_INFO}/{interface}/fw_version"))
    if mellanox := re.fullmatch(r"(\d+\.\d+\.\d{4}) \((\w+)\)", version or ""):
        return mellanox[1], mellanox[2]
    return version, None


def _rdma_port_numbers(rdma: Evidence, device: str | None) -> list[int]:
    return list(map(int, listing(rdma, f"{RDMA}/{device}/ports", r"\d{1,3}")))


def _interfaces_by_port(component: str, net: Evidence, interfaces: list[str]) -> dict[int, str]:
    """Return an adapter's interfaces by port number, counted from 1. Return none if a number is unread."""
    if any(net.failed(f"{INTERFACES}/{name}/dev_port") for name in interfaces):
        return {}
    dev_ports = {name: integer(text(net, f"{INTERFACES}/{name}/dev_port")) or 0 for name in interfaces}
    # Some drivers number ports across the card, so that the only port of a second function says 1.
    if component.endswith(".0") and len(set(dev_ports.values())) == len(dev_ports):
        return {dev_port + 1: name for name, dev_port in dev_ports.items()}
    return dict(enumerate(sorted(dev_ports, key=dev_ports.__getitem__), 1))


def _ports(
    component: str, net: Evidence, interfaces: list[str], rdma: Evidence, device: str | None
) -> list[Port]:
    """Return an adapter's ports, each merged from its interface and its RDMA port."""
    numbers, by_number = _rdma_port_numbers(rdma, device), _interfaces_by_port(component, net, interfaces)
    # In switchdev mode the RDMA device has a port for each virtual function too.
    numbers = [number for number in numbers if len(numbers) <= 2 or number in (1, *by_number)]
    ports = []
    for number in sorted({*numbers, *by_number}):
        blank = Port(component=component, port=number)
        by_rdma = _rdma_port(blank, rdma, device) if number in numbers else blank
        by_net = _interface_port(blank, net, by_number[number]) if number in by_number else blank
        # An Ethernet port's state and rate come from its interface, and from RDMA only if there are no
        # interfaces: the RDMA device may be a bond's, and its rate is rounded to an InfiniBand rate.
        if "Ethernet" in (by_net.link_layer, by_rdma.link_layer) and net.status != "absent":
            by_rdma = replace(by_rdma, state=None, rate=None)
        ports.append(merge(by_net, by_rdma))
    return ports


def _rdma_port(port: Port, rdma: Evidence, device: str | None) -> Port:
    """Return `port` with the values of the RDMA port of the same number."""
    folder = f"{RDMA}/{device}/ports/{port.port}"
    state = RDMA_STATES.get(search(r"^\d: (\w+)\s", rdma.files.get(f"{folder}/state")) or "")
    rate = decimal(search(r"^([\d.]+) Gb/sec", rdma.files.get(f"{folder}/rate")))
    layer = text(rdma, f"{folder}/link_layer")
    if layer and layer not in LINK_LAYERS.values():
        layer = "other"  # AWS's EFA is neither Ethernet nor InfiniBand.
    return replace(
        port,
        rdma_name=device,
        link_layer=layer,
        state=state,
        rate=rate if rate and state not in (None, "down") else None,
        guid=_guid(search(r"^(?:\w{4}:){4}(.*)", rdma.files.get(f"{folder}/gids/0"))),
    )


def _interface_port(port: Port, net: Evidence, name: str) -> Port:
    """Return `port` with the values of the network interface `name`."""

    def read(file: str) -> str | None:
        return text(net, f"{INTERFACES}/{name}/{file}")

    port = replace(
        port, interface=name, link_layer=LINK_LAYERS.get(read("type") or ""), mtu=integer(read("mtu"))
    )
    if port.link_layer != "Ethernet":  # An IPoIB interface is down until someone configures it.
        return port
    megabits = integer(read("speed")) or 0
    # Drivers give an unknown speed as -1, sometimes as an unsigned number of 16 or 32 bits.
    has_speed = 0 < megabits < 2**31 and megabits != 65535
    mac = read("bonding_slave/perm_hwaddr")
    if read("addr_assign_type") == "0" and not net.failed(f"{INTERFACES}/{name}/bonding_slave/perm_hwaddr"):
        mac = mac or read("address")  # With another addr_assign_type, the address is random or set by hand.
    return replace(
        port,
        state=INTERFACE_STATES.get(read("operstate") or ""),
        rate=megabits / 1000 if has_speed else None,
        mac=identifier(search(r"^((?:[0-9a-f]{2}:){5}[0-9a-f]{2})$", mac)),
    )


def _guid(value: str | None) -> str | None:
    """Format a GUID as ibstat and the subnet manager write it."""
    digits = search(r"^([0-9a-f]{16})$", (value or "").replace(":", ""))
    return identifier(digits and f"0x{digits}")
