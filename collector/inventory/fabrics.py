"""Read the inventory's `fabrics:`, which names the InfiniBand fabrics that a scan may walk."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import partial

from collector import hostsets
from collector.errors import InputError, unknown
from collector.fabric.walk import check_name
from collector.inventory.document import Item
from collector.inventory.model import FabricAccess

KEYS = ["name", "via", "device", "port"]


def read(
    items: Sequence[Item], groups: Mapping[str, list[str]], hosts: Collection[str]
) -> list[FabricAccess]:
    """Parse the entries of `fabrics:`."""
    fabrics: dict[str, FabricAccess] = {}
    for item in items:
        entries = item.mapping(KEYS)
        if "name" not in entries:
            raise item.error('this fabric has no "name"')
        if "via" not in entries:
            raise item.error('this fabric has no "via", which names the hosts that may run ibnetdiscover')
        name = entries["name"].parse(check_name)
        if name in fabrics:
            raise entries["name"].error(f'there is already a fabric "{name}"')
        device = entries["device"].parse(_device) if "device" in entries else None
        port = entries["port"].parse(_port) if "port" in entries else None
        fabrics[name] = FabricAccess(name, _via(entries["via"], groups, hosts), device, port)
    return list(fabrics.values())


def _via(item: Item, groups: Mapping[str, list[str]], hosts: Collection[str]) -> list[str]:
    """Return the hosts that a fabric's `via` names. Each must be in the inventory."""
    names = []
    for part in item.some():
        names += part.parse(partial(hostsets.expand, groups=groups))
    for name in names:
        if name not in hosts:
            raise item.error(f"{unknown('host', name, hosts)}; `via` must name hosts of the inventory")
    if not names:
        raise item.error("this entry names no host")
    return list(dict.fromkeys(names))


def _device(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", text, re.ASCII):
        raise InputError(f'"{text}" is not the name of an RDMA device, such as mlx5_0')
    return text


def _port(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,2}", text):
        raise InputError(f'"{text}" is not a port number, such as 1')
    return int(text)
