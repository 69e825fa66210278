"""The settings of a host, and a parser for each."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from collector.errors import InputError, unknown
from collector.probe.run import LIBRARIES
from collector.schema.conditions import TRUTHS

TRANSPORTS = ("ssh", "openssh", "local")
LIBRARY_KEYS = [f"{name}_library" for name in LIBRARIES]
MAX_TIMEOUT = 86400


def _transport(text: str) -> str:
    if text not in TRANSPORTS:
        raise InputError(unknown("transport", text, TRANSPORTS, "use ssh, openssh or local"))
    return text


def _port(text: str) -> int:
    if not re.fullmatch("[0-9]{1,5}", text) or not 0 < int(text) < 65536:
        raise InputError(f'port must be a number from 1 to 65535, not "{text}"')
    return int(text)


def timeout(text: str) -> float:
    """Parse a timeout in seconds."""
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", text) or not 0 < float(text) <= MAX_TIMEOUT:
        raise InputError(f'timeout must be a number of seconds, over 0 and up to {MAX_TIMEOUT}, not "{text}"')
    return float(text)


def switch(text: str) -> bool:
    """Parse true or false, in any of their usual spellings."""
    if text.lower() not in TRUTHS:
        raise InputError(f'expected true or false here, not "{text}"')
    return TRUTHS[text.lower()]


def _retries(text: str) -> int:
    if not re.fullmatch("[0-9]", text):
        raise InputError(f'retries must be a number from 0 to 9, not "{text}"')
    return int(text)


def _safe_word_parser(noun: str, pattern: str) -> Callable[[str], str]:
    """Make a parser for a value that goes to ssh or a shell, and so may hold no special characters."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise InputError(f'"{text}" is not a valid {noun}: use no spaces, symbols or leading "-"')
        return text

    return check


ADDRESS = r"[\w:][\w.:%+-]*"
address = _safe_word_parser("address", ADDRESS)


def printable(text: str) -> str:
    """Return the text, or raise InputError if it has control characters."""
    if not text.isprintable():
        raise InputError("this value may not contain control characters")
    return text


PARSERS: dict[str, Callable[[str], object]] = {
    "transport": _transport,
    "address": address,
    "port": _port,
    "user": _safe_word_parser("user name", r"\w[\w.@+\\-]*"),
    "identity_file": printable,
    "known_hosts": printable,
    "ssh_config": printable,
    "root": printable,
    "timeout": timeout,
    "retries": _retries,
    "python": _safe_word_parser("program", r"[\w/][\w./+-]*"),
    "sudo": switch,
    "nvml": switch,
    **dict.fromkeys(LIBRARY_KEYS, printable),
}


def anchored(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Resolve local paths against the inventory's folder, since cron has another working directory."""
    path_keys = ["identity_file", "known_hosts", "ssh_config"]
    if settings.get("transport") == "local":
        path_keys += ["root", *LIBRARY_KEYS]
    return settings | {
        key: os.path.abspath(folder / os.path.expanduser(settings[key]))
        for key in settings.keys() & path_keys
    }
