"""The CPUs that are online."""

import re
from collections.abc import Hashable, Sequence

from collector.capture import Evidence
from collector.normalize.values import clean, first_text, integer, listing, number_list, text
from collector.probe.host import CPUS
from collector.schema import Host

MAX_CPUS = 16384

# Arm has no model name, only implementer and part.
ARM_PARTS = {
    ("0x41", "0xd0c"): "Neoverse-N1",
    ("0x41", "0xd40"): "Neoverse-V1",
    ("0x41", "0xd49"): "Neoverse-N2",
    ("0x41", "0xd4f"): "Neoverse-V2",
    ("0x46", "0x001"): "A64FX",
    ("0x48", "0xd01"): "Kunpeng-920",
}


def host(evidence: Evidence) -> Host:
    entries = _cpuinfo(evidence.files.get("/proc/cpuinfo", ""))
    processors = [entry for entry in entries if "processor" in entry]
    online = _online(evidence)
    if online is None and not evidence.failed(f"{CPUS}/online"):
        online = {
            int(entry["processor"]) for entry in processors if re.fullmatch("[0-9]{1,5}", entry["processor"])
        }
    sockets, cores = _topology(evidence, sorted(online or ()))
    if not evidence.unread and not any("/topology/" in path for path in evidence.files):
        numbers = set(map(str, online or ()))
        running = [entry for entry in processors if entry["processor"] in numbers]
        sockets = [entry.get("physical id") for entry in running]
        cores = [_pair(entry.get("physical id"), entry.get("core id")) for entry in running]
    return Host(
        cpu_model=clean(" + ".join(sorted({model for entry in entries if (model := _model(entry))}))),
        cpu_microcode=clean(" ".join(sorted({entry.get("microcode", "") for entry in processors}))),
        cpu_sockets=_distinct(sockets),
        cpu_cores=_distinct(cores),
        cpu_threads=len(online) if online else None,
    )


def by_apic_id(evidence: Evidence) -> dict[int, tuple[str | None, int | None]]:
    """Each thread's model and family."""
    return {
        apic_id: (clean(_model(entry)), integer(entry.get("cpu family")))
        for entry in _cpuinfo(evidence.files.get("/proc/cpuinfo", ""))
        if (apic_id := integer(entry.get("apicid"))) is not None
    }


def _online(evidence: Evidence) -> set[int] | None:
    if f"{CPUS}/online" in evidence.files or evidence.failed(f"{CPUS}/online"):
        return number_list(_full_text(evidence, f"{CPUS}/online"), below=MAX_CPUS)
    names = listing(evidence, CPUS, r"cpu\d{1,5}")
    if any(evidence.failed(f"{CPUS}/{name}/online") for name in names):
        return set()
    return {int(name[3:]) for name in names if text(evidence, f"{CPUS}/{name}/online") != "0"} or None


def _topology(evidence: Evidence, online: list[int]) -> tuple[list[str | None], list[str | None]]:
    """A socket id and a core id for each online CPU."""
    # Core ids repeat between the clusters of one Arm socket; the lists of siblings do not.
    by_siblings = any("/thread_siblings" in path for path in [*evidence.files, *evidence.unread])
    sockets, cores = [], []
    for number in online:
        folder = f"{CPUS}/cpu{number}/topology/"
        socket = text(evidence, folder + "physical_package_id")
        if socket == "-1":  # POWER partitions and older Arm kernels give no package id.
            socket = first_text(evidence, folder + "core_siblings_list", folder + "core_siblings")
        sockets.append(socket)
        if by_siblings:
            siblings = folder + "thread_siblings"
            cores.append(_full_text(evidence, siblings + "_list") or _full_text(evidence, siblings))
        else:
            cores.append(_pair(socket, text(evidence, folder + "core_id")))
    return sockets, cores


def _full_text(evidence: Evidence, path: str) -> str | None:
    """A file's text uncut, since a list or mask of CPUs can be long."""
    return evidence.files.get(path, "").strip("\0\n ") or None


def _pair(socket: str | None, core: str | None) -> str | None:
    return socket and core and f"{socket}/{core}"


def _distinct(names: Sequence[Hashable]) -> int | None:
    return len(set(names)) if names and all(names) else None


def _cpuinfo(raw: str) -> list[dict[str, str]]:
    entries = []
    for block in re.split(r"\n\s*\n|\n(?=processor\s*:)", raw):
        lines = (line.partition(":") for line in block.splitlines())
        entries.append({name.strip(): value.strip() for name, _, value in lines})
    return entries


def _model(entry: dict[str, str]) -> str | None:
    if "CPU part" in entry:  # This is tried before `model name`, which on Arm says only "ARMv8 Processor".
        implementer, part = entry.get("CPU implementer", ""), entry["CPU part"]
        return ARM_PARTS.get((implementer, part), f"Arm implementer {implementer} part {part}")
    name = entry.get("model name") or entry.get("cpu model") or entry.get("uarch") or entry.get("cpu", "")
    return name.removesuffix(", altivec supported") or None
