"""Parse an adapter's node description, which the host or else the factory has written."""

import re
from typing import NamedTuple

from collector import hostsets

#: The name that any machine uses until it has its own.
NAMELESS_HOST = "localhost"

_HOST_AND_DEVICE = re.compile(r"(\S+)\s+(\S+)")
_OLDER_DEVICE_NAME = re.compile(r"HCA-(\d{1,3})")


class DescribedAdapter(NamedTuple):
    host: str
    device: str


def described(description: str) -> DescribedAdapter | None:
    """Return the host and the device of a description such as "gpu017 mlx5_4", or None for other text."""
    words = _HOST_AND_DEVICE.fullmatch(description)
    if words is None or not hostsets.NAME.fullmatch(words[1]):
        return None
    host, device = words.groups()
    # Mellanox's start-up script numbers devices from 1, and the kernel numbers them from 0.
    if older_name := _OLDER_DEVICE_NAME.fullmatch(device):
        device = f"mlx5_{int(older_name[1]) - 1}"
    return DescribedAdapter(host, device)
