"""Read the `bmc:` settings of a host."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from collector.errors import InputError
from collector.inventory import settings
from collector.inventory.document import Item
from collector.urls import refuse_plain_http


@dataclass(frozen=True)
class BmcAccess:
    """How to reach a host's BMC, and how to log in."""

    #: A scheme, a host and perhaps a port.
    address: str
    #: The file of known certificate fingerprints. It is used if there is no `ca_file`.
    known_certificates: str
    user: str | None = None
    password_file: str | None = None
    password_env: str | None = None
    ca_file: str | None = None
    timeout: float = 180.0
    old_ciphers: bool = False
    #: The id of the host's system, on a BMC that has several.
    system: str | None = None

    def of(self, host: str) -> "BmcAccess":
        """Return these settings with every {host} replaced by the host's name."""
        filled_in: dict[str, Any] = {
            key: text.replace("{host}", host) for key, text in vars(self).items() if isinstance(text, str)
        }
        return replace(self, **filled_in)


def _address(text: str) -> str:
    """Parse a BMC's address into "scheme://host[:port]". Errors never quote it, as it may have a password."""
    parts = re.fullmatch(
        r"(?i)(https?://)?((?:\{host\}|[\w.-])+|\[[0-9a-f:.]+\])(:\d{1,5})?(/(redfish(/v1)?/?)?)?",
        text,
        re.ASCII,
    )
    if not parts or (parts[3] and not 0 < int(parts[3].removeprefix(":")) < 65536):
        raise InputError('write the address as "https://{host}-bmc", with no user, password or path')
    scheme, host, port = parts[1] or "https://", parts[2], parts[3] or ""
    address = scheme.lower() + host + port
    refuse_plain_http(address, "password")
    return address


def _variable(text: str) -> str:
    """Check the name of an environment variable."""
    if not re.fullmatch(r"[A-Za-z_]\w*", text, re.ASCII):
        raise InputError("write the name of the variable that has the password, such as BMC_PASSWORD")
    return text


_PATHS = ("password_file", "ca_file", "known_certificates")
_PARSERS: dict[str, Callable[[str], object]] = {
    "address": _address,
    "user": settings.printable,
    "password_env": _variable,
    "timeout": settings.timeout,
    "old_ciphers": settings.switch,
    "system": settings.printable,
    **dict.fromkeys(_PATHS, settings.printable),
}


def read(item: Item) -> dict[str, tuple[Item, object]]:
    """Parse a `bmc:` entry. Return, by key, its place in the file and its value.

    Each key is a separate setting, so that a host's address and its user can come from two places.
    """
    if item.is_scalar:
        if item.node.value.lower() not in ("false", "no", "off", "none"):
            raise item.error(
                'write bmc: {address: "https://{host}-bmc", user: ..., password_file: ...}, or false'
            )
        return {"address": (item, None)}
    entries = item.mapping()
    for key, entry in entries.items():
        if key not in _PARSERS:
            raise entry.error(_unknown_key(key))
    parsed = {key: (entry, entry.parse(_PARSERS[key])) for key, entry in entries.items()}
    password_keys = {"password_file", "password_env"}
    if password_keys <= parsed.keys():
        raise item.error("give either password_file or password_env under bmc, not both")
    if password_keys & parsed.keys():
        # Clear the other of the two keys, so that it is not inherited from a group or the defaults.
        for key in password_keys:
            parsed.setdefault(key, (item, None))
    return parsed


def _unknown_key(key: str) -> str:
    """Return the message for an unknown key. It does not quote the key, which may be a mistyped password."""
    name = re.split(r"\W", key)[0]
    if name in _PARSERS:
        return f'write a colon and a space after "{name}"'
    if name.lower() in ("password", "passwd", "pass", "pwd", "pw"):
        return "a password must not be in the inventory; use password_file or password_env"
    return f"unknown key under bmc (known here: {', '.join(_PARSERS)})"


def access(chosen: Mapping[str, Any], folder: Path) -> BmcAccess | None:
    """Build a host's BmcAccess from its settings, or return None if they have no address.

    Relative paths are resolved against `folder`.
    """
    if not chosen.get("address"):
        return None
    values: dict[str, Any] = {"known_certificates": "known_bmcs"}
    values |= {key: value for key, value in chosen.items() if value is not None}
    for key in values.keys() & _PATHS:
        values[key] = os.path.abspath(folder / os.path.expanduser(values[key]))
    return BmcAccess(**values)
