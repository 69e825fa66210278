"""Take a site's names and a device's ids out of a capture, so that it can go in a bug report."""

import re
from collections.abc import Mapping
from dataclasses import replace

from collector import sources
from collector.capture import NOT_COLLECTED, Capture, Evidence
from collector.normalize import system
from collector.normalize.values import identifier
from collector.probe import kernel_log, sudo
from collector.probe.masking import split_command_line
from collector.redaction import bmc, hardware
from collector.schema import fields
from collector.schema.subjects.open_sets import PER_HOST

HOST = "redacted-host"
#: The sections for which every path has been checked for private data. Any other section is left out.
DECLARED = {
    "system", "cpu", "memory", "dmi", "smbios", "bmc",
    "cmdline", "settings", "iommu", "visibility", "sudo",
    "pci", "pci.slots", "pci.errors", "pci.links", "pci.acs", "pci.control", "edac.errors", "names",
    "drivers", "modules", "modules.disk", "rocm", "releases", "packages", kernel_log.LINES,
    "kfd", "kfd.links", "kfd.caches", "amdgpu", "amdgpu.power", "amdgpu.errors", "amdgpu.xgmi",
    "hsa", "amd_smi", "rocm_smi", "rdc", "nvidia", "nvml", "intel",
    "nvme", "nvme.errors", "disks", "net", "net.errors", "rdma", "rdma.ports", "rdma.errors",
    "bundle", "lspci", "dmidecode", "nvidia-smi", "nvlink-status", "amd-smi", "sysinfo", *bmc.SECTIONS,
}  # fmt: skip
_READINGS = re.compile(r"/sys/|/proc/uptime$|(nvml|nvidia-smi|rdc|rocm_smi|hsa)\b")
ADDRESSES = re.compile(
    r"\b(?:[0-9a-f]{2}:){5,}[0-9a-f]{2}\b"  # MAC
    r"|\b(?:[0-9a-f]{1,4}:){3,7}[0-9a-f]{1,4}\b|\b[0-9a-f]{1,4}(?::[0-9a-f]{1,4})*::[0-9a-f:]*"  # IPv6, GUID
    r"|(?<![\w.-])(?:\d{1,3}\.){3}\d{1,3}(?![\w.-])",  # IPv4
    re.IGNORECASE,
)


def redact(capture: Capture, host: str) -> Capture:
    """Redact a capture. Equal ids stay equal, in hex and in decimal, so that it parses the same way."""
    source, sections = sources.of(capture.digests), capture.evidence()
    redactor = _Redactor(host, sections)
    redacted = {
        name: redactor.section(name, evidence) for name, evidence in sections.items() if name in DECLARED
    }
    redacted.setdefault(source.name if source.name in sections else "system", NOT_COLLECTED)
    readings = {path: text for path, text in capture.readings.items() if _READINGS.match(path)}
    return replace(Capture.of_sections(redacted, capture.taken_at), readings=readings)


def _without_private_paths(text: str) -> str:
    """Return a text in which each path outside the system's folders keeps only its last name."""
    return re.sub(
        r"(?<![\w./-])/(?!(?:sys|proc|dev|etc|usr|var/lib|lib|lib64|redacted)/|opt/rocm)[^\s:]+/",
        "/redacted/",
        text,
    )


def _without_unsafe_files(name: str, evidence: Evidence) -> Evidence:
    """Return a section without the files that cannot be redacted, because they could hold anything."""
    if name == kernel_log.LINES:
        safe_paths = {kernel_log.STATE}
    elif any(source.provisional and source.name == name for source in sources.SOURCES):
        safe_paths = {
            glob for field in fields.all_fields().values() for glob in field.fact.read_from.split("; ")
        }
    else:
        return evidence
    return replace(
        evidence, files={path: text for path, text in evidence.files.items() if path in safe_paths}
    )


class _Redactor:
    """Replaces the names and ids of one capture. Equal ids get equal replacements."""

    def __init__(self, host: str, sections: Mapping[str, Evidence]) -> None:
        """Collect what must be hidden: the host's names, the BMC's serials, and a private ROCm path."""
        self._numbers: dict[object, int] = {}
        reported_name = system.hostname(sections.get("system", NOT_COLLECTED)) or host
        names = {form for name in (host, reported_name) for form in (name, name.partition(".")[0]) if form}
        alternatives = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        self._names = re.compile(rf"(?<![^\W_])(?:{alternatives})(?![^\W_])")
        self._bmc_ids = bmc.ids(evidence for name, evidence in sections.items() if name in bmc.SECTIONS)
        # A private ROCm is often in someone's home.
        self._rocm_path = sections.get("rocm", NOT_COLLECTED).files.get("$ROCM_PATH", "")

    def section(self, name: str, evidence: Evidence) -> Evidence:
        """Return a redacted copy of one section."""
        evidence = _without_unsafe_files(name, evidence)
        if name in bmc.SECTIONS:
            return bmc.redact(evidence, self._bmc_ids, self._stand_in, self._redact_text)
        if name == sudo.STATUS and evidence.unread:  # sudo's error message names the user and the host.
            return Evidence("denied", "refused", unread={"/": "denied: refused"})
        return Evidence(
            evidence.status,
            evidence.reason and self._redact_text(evidence.reason),
            files={
                self._redact_path(path): self._redact_file(name, path, text)
                for path, text in evidence.files.items()
            },
            links={
                self._redact_path(path): _without_private_paths(self._redact_path(target))
                for path, target in evidence.links.items()
            },
            dirs={path: list(map(self._redact_path, names)) for path, names in evidence.dirs.items()},
            unread={self._redact_path(path): self._redact_text(why) for path, why in evidence.unread.items()},
        )

    def _redact_file(self, section: str, path: str, text: str) -> str:
        """Return the redacted text of one file."""
        name = path.rpartition("/")[2]
        if name in ("hostname", "host_name"):
            return HOST + "\n"
        if name == "$ROCM_PATH":
            return self._redact_path(text)
        if name in ("serial_number", "unique_id") and identifier(value := text.strip()):
            # The serial file can hold the unique id, and must still do so afterwards.
            is_id = name == "unique_id" or re.fullmatch("[0-9a-f]{16}", value)
            return (
                f"{self._replacement_id(value):016x}\n" if is_id else f"SERIAL{self._stand_in(value):06d}\n"
            )
        if section == "cmdline":
            return " ".join(map(self._redact_argument, split_command_line(text))) + "\n"
        text = hardware.redact(path, text, self._stand_in)
        text = re.sub(r"(?m)^(unique_id|hive_id) ([1-9][0-9]{0,19})$", self._redact_kfd_id, text)
        text = re.sub(r"(?i)GPU-[0-9a-f][0-9a-f-]*", self._redact_uuid, text)
        if name in ("version", "osrelease", "os-release") or section in ("visibility", "amd-smi"):
            # Hide the user@host that built the kernel or driver. Skip ADDRESSES: 1.2.3.4 may be a version.
            text = self._names.sub(HOST, re.sub(r"[\w.-]+@[\w.-]+", "user@" + HOST, text))
        return text

    def _redact_argument(self, word: str) -> str:
        """Return one redacted word of the kernel's command line."""
        name, _, value = word.partition("=")
        if value and (
            PER_HOST.match(name)
            or re.search(r"(?i)://|@|^nfs4?:|uuid|[0-9a-f]{8}-[0-9a-f]{4}-|([0-9a-f]{2}-){5}", value)
        ):
            return f"{name}=redacted"
        return f'"{self._redact_text(word)}"' if " " in word else self._redact_text(word)

    def _redact_text(self, text: str) -> str:
        """Return free text without the host's names, private paths and network addresses."""
        return ADDRESSES.sub(
            "redacted-address", self._names.sub(HOST, _without_private_paths(self._redact_path(text)))
        )

    def _redact_path(self, text: str) -> str:
        """Return a path without the ids and names that can be part of one."""
        text = re.sub(r"(?i)GPU-[0-9a-f]{8}[0-9a-f-]*", self._redact_uuid, text)
        if "/lib/modules/" in text:  # A kernel's release can have the host's name.
            text = self._names.sub(HOST, text)
        # An interface can be named after its MAC address.
        text = re.sub(r"\benx([0-9a-f]{12})\b", lambda match: f"enx{self._stand_in(match[1]):012x}", text)
        private = len(self._rocm_path) > 1 and not self._rocm_path.startswith("/opt/rocm")
        return text.replace(self._rocm_path, "/redacted/rocm") if private else text

    def _redact_kfd_id(self, match: re.Match[str]) -> str:
        """Return a `unique_id` or `hive_id` line of KFD with its id replaced."""
        return f"{match[1]} {self._replacement_id(f'{int(match[2]):x}')}"

    def _redact_uuid(self, match: re.Match[str]) -> str:
        """Return a replacement for a GPU's UUID, in the same format."""
        digits = match[0][len("GPU-") :]
        if not identifier(digits):
            return match[0]
        if "-" in digits:
            return f"GPU-00000000-0000-0000-0000-{self._stand_in(digits.lower()):012x}"
        return f"GPU-{self._replacement_id(digits):016x}"

    def _replacement_id(self, hex_digits: str) -> int:
        """Return a replacement for a 64-bit id."""
        return 1 << 60 | self._stand_in(hex_digits.lower().removeprefix("0x").lstrip("0"))

    def _stand_in(self, value: str) -> int:
        """Return a number that stands for a value. A hash would not do: a serial can be guessed from it."""
        return self._numbers.setdefault(value, len(self._numbers) + 1)
