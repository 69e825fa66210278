"""Parse the host's name, distribution, kernel and BIOS."""

import re
from typing import Any

from collector.capture import NOT_COLLECTED, Evidence
from collector.normalize.values import first_path, first_text, integer, meaningful, search, text
from collector.probe import kernel_log
from collector.probe.host import DMI_FOLDERS, VISIBILITY_VARIABLES
from collector.schema import ABSENT, Absent, Host
from collector.text import one_line


def host(system: Evidence, dmi: Evidence) -> Host:
    """Return the host's name, distribution and kernel, and what DMI says about its BIOS and board."""
    date = _dmi(dmi, "bios_date")
    return Host(
        hostname=hostname(system),
        distro=_distro(system),
        kernel=kernel(system),
        bios_vendor=_dmi(dmi, "bios_vendor"),
        bios_version=_dmi(dmi, "bios_version"),
        system_vendor=_dmi(dmi, "sys_vendor"),
        system_product=_dmi(dmi, "product_name"),
        board_vendor=_dmi(dmi, "board_vendor"),
        board_name=_dmi(dmi, "board_name"),
        bios_date=re.sub(r"^(\d\d)/(\d\d)/(\d{4})$", r"\3-\1-\2", date) if isinstance(date, str) else None,
    )


def kernel(system: Evidence) -> str | None:
    """Return the release of the running kernel."""
    banner = system.files.get("/proc/version")
    return text(system, "/proc/sys/kernel/osrelease") or search(r"^Linux version (\S+)", banner)


def hostname(system: Evidence) -> str | None:
    """Return the kernel's hostname, or else the one in /etc/hostname."""
    path = first_path(system, "/proc/sys/kernel/hostname", "/etc/hostname")
    return search(r"^[ \t]*([^#\s].*)", system.files.get(path or ""))


def visibility(evidence: Evidence) -> Host:
    """Read the *_VISIBLE_DEVICES variables. An empty one differs from an unset one: it hides every GPU."""
    if "$" not in evidence.dirs:
        return Host()
    variables = {name.lower(): evidence.files.get(f"${name}") for name in VISIBILITY_VARIABLES}
    values: dict[str, Any] = {
        name: ABSENT if raw is None else one_line(raw, 4096) for name, raw in variables.items()
    }
    return Host(**values)


def log_state(evidence: Evidence) -> Host:
    """Return whether the probe could read the kernel's log, as the field `kernel_log`."""
    if evidence is NOT_COLLECTED:
        return Host()
    return Host(kernel_log=text(evidence, kernel_log.STATE) or kernel_log.UNREADABLE)


def readings(evidence: Evidence) -> Host:
    """Return the host's uptime."""
    return Host(uptime_seconds=integer(search(r"^(\d+)", evidence.files.get("/proc/uptime"))))


def _distro(system: Evidence) -> str | None:
    """Return the name and version of the distribution, from os-release."""
    release = system.files.get(first_path(system, "/etc/os-release", "/usr/lib/os-release") or "")

    def value(name: str) -> str:
        quoted = search(rf"^\ufeff?{name}=(.*)", release) or ""
        return re.sub(r"\\(.)", r"\1", re.sub(r"""^(["'])(.*)\1$""", r"\2", quoted))

    return value("PRETTY_NAME") or f"{value('NAME')} {value('VERSION_ID')}".strip() or None


def _dmi(dmi: Evidence, name: str) -> str | Absent | None:
    """Return a DMI value: ABSENT if it is a placeholder, and None if it could not be read."""
    value = first_text(dmi, *(f"{folder}/{name}" for folder in DMI_FOLDERS))
    return value and (meaningful(value) or ABSENT)
