"""Parse the board's ids and the kernel's settings."""

import re
from collections import Counter, defaultdict

from collector.capture import Evidence
from collector.normalize.values import first_text, identifier, integer, listing, search, text, whole_text
from collector.probe import platform as paths
from collector.probe.host import CPUS, DMI_FOLDERS
from collector.probe.masking import split_command_line
from collector.schema import ABSENT, Absent, Host, KernelArgument

SWITCH = {"0": False, "1": True}
IOMMU_MODES = {"identity": "passthrough", "DMA": "translated", "DMA-FQ": "translated"}


def serials(smbios: Evidence) -> Host:
    """Return the serial numbers and the UUID of the system and its board."""

    def read(name: str) -> str | None:
        return identifier(first_text(smbios, *(f"{folder}/{name}" for folder in DMI_FOLDERS)))

    uuid = read("product_uuid")  # The UUID is in upper case before Linux 4.17.
    return Host(
        system_serial=read("product_serial"),
        system_uuid=uuid and uuid.lower(),
        board_serial=read("board_serial"),
    )


def bmc(evidence: Evidence) -> Host:
    """Return the BMC's firmware version, as the kernel's IPMI driver reports it."""
    names = listing(evidence, paths.PLATFORM, r"ipmi_bmc\..*")
    versions = {text(evidence, f"{paths.PLATFORM}/{name}/firmware_revision") for name in names}
    return Host(bmc_firmware=None if None in versions else " ".join(sorted(map(str, versions))) or None)


def settings(evidence: Evidence) -> Host:
    """Return the kernel's settings for SMT, CPU frequency, NUMA balancing and huge pages."""
    governors = {text(evidence, path) for path in evidence.files if path.endswith("/scaling_governor")}
    boost, no_turbo = (
        SWITCH.get(text(evidence, f"{CPUS}/{name}") or "")
        for name in ("cpufreq/boost", "intel_pstate/no_turbo")
    )
    return Host(
        smt=SWITCH.get(text(evidence, f"{CPUS}/smt/active") or ""),
        cpu_governor=None if evidence.unread else " ".join(sorted(filter(None, governors))) or None,
        cpu_boost=boost if no_turbo is None else not no_turbo,
        numa_balancing=integer(text(evidence, paths.NUMA_BALANCING)),
        transparent_huge_pages=search(r"\[(\w+)\]", evidence.files.get(paths.TRANSPARENT_HUGE_PAGES)),
        huge_pages=_huge_pages(evidence),
    )


def _huge_pages(evidence: Evidence) -> str | Absent | None:
    """Return the reserved huge pages, such as "512 x 2 MiB", or ABSENT if there are none."""
    pools = []
    sizes = listing(evidence, paths.HUGE_PAGES, r"hugepages-\d{1,9}kB")
    for size in sizes:
        # Surplus pages come and go with jobs.
        count, surplus = (
            integer(text(evidence, f"{paths.HUGE_PAGES}/{size}/{name}_hugepages"))
            for name in ("nr", "surplus")
        )
        if count is None or surplus is None:
            return None
        if count > surplus:
            kibibytes = int(size.removeprefix("hugepages-").removesuffix("kB"))
            pools.append(f"{count - surplus} x {kibibytes / 1024:g} MiB")
    return (" + ".join(pools) or ABSENT) if sizes else None


def iommu(evidence: Evidence) -> Host:
    """Return the IOMMU's mode: "off", or the mode that most IOMMU groups have."""
    if evidence.dirs.get(paths.IOMMUS) == []:
        return Host(iommu="off")
    modes = Counter(filter(None, (IOMMU_MODES.get(kind.strip()) for kind in evidence.files.values())))
    return Host(iommu=max(sorted(modes), key=modes.__getitem__) if modes and not evidence.unread else None)


def command_line(evidence: Evidence) -> list[KernelArgument | Host]:
    """Return a record for each argument on the kernel's command line, and a Host with their count."""
    words = split_command_line(evidence.files.get(paths.CMDLINE, ""))
    end = words.index("--") if "--" in words else len(words)
    values = defaultdict(list)
    for word in words[:end]:
        name, equals, value = word.partition("=")
        name = re.sub(r"[^\w.+/:,@]", "_", name, flags=re.ASCII)[:64] or "_"
        values[name].append(value if equals else "set")
    if words[end + 1 :]:
        values["init_arguments"] = words[end + 1 :]
    arguments = [
        KernelArgument(name=name, value=whole_text(" ".join(argument_values)))
        for name, argument_values in values.items()
    ]
    return [*arguments, Host(cmdline_count=len(arguments) or None)]
