"""Keep a secret from crossing a network in the clear."""

import ipaddress
from urllib.parse import urlsplit

from collector.errors import InputError


def refuse_plain_http(url: str, secret: str) -> None:
    """`secret` is the word for what would be sent, such as "password"."""
    if url.startswith("http:") and not _is_loopback(urlsplit(url).hostname or ""):
        raise InputError(
            f"plain HTTP would send the {secret} in the clear, and is only for a tunnel on loopback"
        )


def _is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"
