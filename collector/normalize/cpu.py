"""Parse the model and the topology of the CPUs that are online."""

import re
from collections.abc import Hashable, Sequence

from collector.capture import Evidence
from collector.normalize.values import clean, first_text, integer, listing, number_list, text
from collector.probe.host import CPUS
from collector.schema import Host

MAX_CPUS = 16384

# Arm has no model name, only implementer and part.
ARM_PARTS = {
    "0x41": {
        "0xd03": "Cortex-A53", "0xd04": "Cortex-A35", "0xd05": "Cortex-A55", "0xd07": "Cortex-A57",
        "0xd08": "Cortex-A72", "0xd09": "Cortex-A73", "0xd0a": "Cortex-A75", "0xd0b": "Cortex-A76",
        "0xd0c": "Neoverse-N1", "0xd0d": "Cortex-A77", "0xd40": "Neoverse-V1", "0xd41": "Cortex-A78",
        "0xd42": "Cortex-A78AE", "0xd44": "Cortex-X1", "0xd46": "Cortex-A510", "0xd47": "Cortex-A710",
        "0xd48": "Cortex-X2", "0xd49": "Neoverse-N2", "0xd4a": "Neoverse-E1", "0xd4b": "Cortex-A78C",
        "0xd4c": "Cortex-X1C", "0xd4d": "Cortex-A715", "0xd4e": "Cortex-X3", "0xd4f": "Neoverse-V2",
        "0xd80": "Cortex-A520", "0xd81": "Cortex-A720", "0xd82": "Cortex-X4", "0xd83": "Neoverse-V3AE",
        "0xd84": "Neoverse-V3", "0xd85": "Cortex-X925", "0xd87": "Cortex-A725", "0xd88": "Cortex-A520AE",
        "0xd89": "Cortex-A720AE", "0xd8e": "Neoverse-N3",
    },
    "0x42": {"0x516": "ThunderX2"},
    "0x43": {"0x0a1": "ThunderX-88XX", "0x0af": "ThunderX2-99xx", "0x0b8": "ThunderX3-T110"},
    "0x46": {"0x001": "A64FX", "0x003": "MONAKA"},
    "0x48": {"0xd01": "Kunpeng-920", "0xd02": "TaiShan-v120"},
    "0x4e": {"0x003": "Denver-2", "0x004": "Carmel", "0x010": "Olympus"},
    "0x50": {"0x000": "X-Gene"},
    "0x51": {"0x001": "Oryon", "0xc00": "Falkor"},
    "0x6d": {"0xd49": "Azure-Cobalt-100"},
    "0x70": {"0x662": "FTC662", "0x663": "FTC663", "0x664": "FTC664", "0x862": "FTC862"},
    "0xc0": {"0xac3": "Ampere-1", "0xac4": "Ampere-1a"},
}  # fmt: skip
#: x86 has the first of these lines; then come LoongArch, MIPS, RISC-V and POWER.
MODEL_LINES = ("model name", "Model Name", "cpu model", "uarch", "cpu")


def host(evidence: Evidence) -> Host:
    """Return the CPU model and microcode, and the numbers of sockets, cores and threads."""
    entries = _parse_cpuinfo(evidence.files.get("/proc/cpuinfo", ""))
    processors = [entry for entry in entries if "processor" in entry]
    online = _online(evidence)
    if online is None and not evidence.failed(f"{CPUS}/online"):
        online = {
            int(entry["processor"]) for entry in processors if re.fullmatch("[0-9]{1,5}", entry["processor"])
        }
    if evidence.unread or any("/topology/" in path for path in evidence.files):
        sockets, cores = _topology_from_sysfs(evidence, sorted(online or ()))
    else:
        sockets, cores = _topology_from_cpuinfo(processors, online or set())
    models = set(filter(None, map(_model, entries)))
    microcodes = {entry.get("microcode", "") for entry in processors}
    return Host(
        cpu_model=clean(" + ".join(sorted(models))),
        cpu_microcode=clean(" ".join(sorted(microcodes))),
        cpu_sockets=_count_distinct(sockets),
        cpu_cores=_count_distinct(cores),
        cpu_threads=len(online) if online else None,
    )


def _topology_from_cpuinfo(
    processors: list[dict[str, str]], online: set[int]
) -> tuple[list[str | None], list[str | None]]:
    """Return a socket id and a core id for each online CPU, from its entry in /proc/cpuinfo."""
    numbers = set(map(str, online))
    running = [entry for entry in processors if entry["processor"] in numbers]
    sockets = [entry.get("physical id") for entry in running]
    cores = [_core_key(entry.get("physical id"), entry.get("core id")) for entry in running]
    return sockets, cores


def by_apic_id(evidence: Evidence) -> dict[int, tuple[str | None, int | None]]:
    """Return each thread's model and family, by its APIC id."""
    return {
        apic_id: (clean(_model(entry)), integer(entry.get("cpu family")))
        for entry in _parse_cpuinfo(evidence.files.get("/proc/cpuinfo", ""))
        if (apic_id := integer(entry.get("apicid"))) is not None
    }


def _online(evidence: Evidence) -> set[int] | None:
    """Return the numbers of the online CPUs, according to sysfs. Return an empty set or None if unknown."""
    if f"{CPUS}/online" in evidence.files or evidence.failed(f"{CPUS}/online"):
        return number_list(_full_text(evidence, f"{CPUS}/online"), below=MAX_CPUS)
    names = listing(evidence, CPUS, r"cpu\d{1,5}")
    if any(evidence.failed(f"{CPUS}/{name}/online") for name in names):
        return set()
    return {
        int(name.removeprefix("cpu")) for name in names if text(evidence, f"{CPUS}/{name}/online") != "0"
    } or None


def _topology_from_sysfs(evidence: Evidence, online: list[int]) -> tuple[list[str | None], list[str | None]]:
    """Return a socket id and a core id for each online CPU, from sysfs."""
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
            cores.append(_core_key(socket, text(evidence, folder + "core_id")))
    return sockets, cores


def _full_text(evidence: Evidence, path: str) -> str | None:
    """Return a file's text without shortening it, since a list or mask of CPUs can be long."""
    return evidence.files.get(path, "").strip("\0\n ") or None


def _core_key(socket: str | None, core: str | None) -> str | None:
    return socket and core and f"{socket}/{core}"


def _count_distinct(names: Sequence[Hashable]) -> int | None:
    """Return the number of different names, or None if there are none or one is unknown."""
    return len(set(names)) if names and all(names) else None


def _parse_cpuinfo(raw: str) -> list[dict[str, str]]:
    """Parse /proc/cpuinfo into one dictionary for each paragraph."""
    entries = []
    for block in re.split(r"\n\s*\n|\n(?=processor\s*:)", raw):
        lines = (line.partition(":") for line in block.splitlines())
        entries.append({name.strip(): value.strip() for name, _, value in lines})
    return entries


def _model(entry: dict[str, str]) -> str | None:
    """Return the CPU model in one paragraph of /proc/cpuinfo."""
    if "CPU part" in entry:  # This is tried before `model name`, which on Arm says only "ARMv8 Processor".
        implementer, part = entry.get("CPU implementer", ""), entry["CPU part"]
        return ARM_PARTS.get(implementer, {}).get(part, f"Arm implementer {implementer} part {part}")
    name = next(filter(None, map(entry.get, MODEL_LINES)), "")
    return name.removesuffix(", altivec supported") or None
