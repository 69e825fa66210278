"""Parse the files that the amdgpu driver adds to a PCI device."""

import re
from dataclasses import replace
from typing import Any

from collector.capture import Evidence
from collector.normalize.error_counts import Count, count, total
from collector.normalize.values import identifier, integer, listing, meaningful, search, text
from collector.probe.amdgpu import BAD_PAGES, RAS_COUNTS
from collector.probe.gpu_metrics import LINK_STATES
from collector.probe.pci import DEVICES
from collector.schema import ABSENT, Firmware, Gpu


def gpu(evidence: Evidence, power: Evidence, address: str) -> Gpu:
    """Return the fields of a GPU that come from amdgpu's files."""
    folder = f"{DEVICES}/{address}"

    def read(name: str) -> str | None:
        return meaningful(text(evidence, f"{folder}/{name}"))

    vbios = read("vbios_version")
    serial, uuid = serial_and_uuid(read("serial_number"), read("unique_id"))
    # The serial may really be the unique id (see `serial_and_uuid`), and a failed read hides whether it is.
    if evidence.failed(f"{folder}/unique_id") and re.fullmatch("[0-9a-f]{16}", serial or ""):
        serial = None
    return Gpu(
        pci_address=address,
        driver="amdgpu" if vbios else None,
        model=read("product_name"),
        vbios=vbios,
        ifwi=identifier(read("vbios_build")),
        serial=serial,
        uuid=uuid,
        module_id=integer(read("xgmi_physical_id")),
        part_number=read("product_number"),
        memory_bytes=integer(read("mem_info_vram_total")) or None,
        memory_vendor=read("mem_info_vram_vendor"),
        compute_partition=read("current_compute_partition"),
        memory_partition=read("current_memory_partition"),
        max_sclk_mhz=_megahertz(r"^(\d+)Mhz", power, f"{folder}/pp_dpm_sclk") or None,
        max_mclk_mhz=_megahertz(r"^(\d+)Mhz", power, f"{folder}/pp_dpm_mclk") or None,
        performance_level=meaningful(text(power, f"{folder}/power_dpm_force_performance_level")),
        power_cap_watts=_power_cap(power, folder),
    )


def serial_and_uuid(serial: str | None, unique_id: str | None) -> tuple[str | None, str | None]:
    """Return a GPU's ids, from the driver's serial number and its unique id in hex."""
    digits = _unique_id(unique_id)
    # After a failed read of the board's EEPROM, the driver gives the unique id as the serial.
    if digits and _unique_id(serial) == digits:
        serial = None
    return identifier(serial), digits and f"GPU-{digits}"


def errors(evidence: Evidence, address: str) -> Gpu:
    """Return a GPU's error counters: ECC in its memory, RAS in its other blocks, bad pages and replays."""
    folder = f"{DEVICES}/{address}"
    blocks: dict[str, list[str]] = {"umc": [f"{folder}/ras/umc_err_count", f"{folder}/ras/aca_umc"]}
    for name in listing(evidence, f"{folder}/ras", RAS_COUNTS):
        block = name.removeprefix("aca_").removesuffix("_err_count")
        blocks.setdefault(block, []).append(f"{folder}/ras/{name}")
    memory_paths = blocks.pop("umc")

    def sum_of_other_blocks(*labels: str) -> Count:
        """Return the sum of the labelled counts in all blocks other than memory."""
        if evidence.failed(f"{folder}/ras"):
            return None
        return total(_block_count(evidence, paths, label) for paths in blocks.values() for label in labels)

    uncorrected = _block_count(evidence, memory_paths, "ue:")
    retired, pending, failed = _bad_pages(evidence, f"{folder}/ras/{BAD_PAGES}")
    counters = Gpu(
        pci_address=address,
        ecc_corrected=_block_count(evidence, memory_paths, "ce:"),
        ecc_uncorrected=uncorrected,
        ecc_uncorrected_since_reset=uncorrected,
        ecc_deferred=_block_count(evidence, memory_paths, "de:"),
        ras_corrected=sum_of_other_blocks("ce:"),
        ras_uncorrected=sum_of_other_blocks("ue:", "de:"),
        bad_pages_retired=retired,
        bad_pages_pending=pending,
        bad_pages_failed=failed,
        pcie_replays=count(evidence, f"{folder}/pcie_replay_count"),
    )
    if address in evidence.dirs.get(DEVICES, ()):
        return counters
    # A file may be missing only because amdgpu is not bound, or because an older probe did not look for it.
    absent: dict[str, Any] = {name: None for name, value in counters.known().items() if value is ABSENT}
    return replace(counters, **absent)


def _block_count(evidence: Evidence, paths: list[str], label: str) -> Count:
    """Return one RAS block's count for a label: "ce:" corrected, "ue:" uncorrected or "de:" deferred.

    If the block has both the old and the new file, they count the same errors, so they are not added.
    """
    if label == "de:" and not any(label in evidence.files.get(path, "") for path in paths):
        # Not every block or driver counts deferred errors.
        return None if _block_count(evidence, paths, "ue:") is None else ABSENT
    tried = [path for path in paths if path in evidence.files or path in evidence.unread]
    counts = [count(evidence, path, label) for path in tried or paths]
    if None in counts:
        return None
    return max((number for number in counts if isinstance(number, int)), default=ABSENT)


def _bad_pages(evidence: Evidence, path: str) -> list[Count]:
    """Return how many bad pages are retired, pending and failed, in that order."""
    if path not in evidence.files:
        return [None if evidence.failed(path) else ABSENT] * 3
    lines = filter(None, evidence.files[path].splitlines())
    flags = [search(r"^0x[0-9a-f]+ : 0x[0-9a-f]+ : ([RPF])$", line) for line in lines]
    return [None if None in flags else flags.count(flag) for flag in "RPF"]


def with_link_states(gpu: Gpu, evidence: Evidence) -> Gpu:
    """Return the GPU with its numbers of XGMI links that are up and down.

    A link's state is 0 if it is down, 1 if it is up, 2 if it is hidden from a guest, and 65535 if it is
    unused.
    """
    states = search(r"^(-?\d+(?: -?\d+)*)$", evidence.files.get(f"{DEVICES}/{gpu.pci_address}/{LINK_STATES}"))
    known = [state for state in (states or "").split() if state in ("0", "1")]
    return replace(gpu, xgmi_links_down=known.count("0"), xgmi_links_up=known.count("1")) if known else gpu


def has_no_memory_size(evidence: Evidence, address: str) -> bool:
    """Return whether the driver reports no memory size, as opposed to the read having failed."""
    path = f"{DEVICES}/{address}/mem_info_vram_total"
    return text(evidence, path) == "0" or not (path in evidence.files or evidence.failed(path))


def may_be_idle_width(power: Evidence, address: str, width: int | None) -> bool:
    """Return whether power management may have narrowed the link to `width`, as on an idle Radeon."""
    path = f"{DEVICES}/{address}/pp_dpm_pcie"
    widths = {int(lanes) for lanes in re.findall(r"x([0-9]{1,2})\b", power.files.get(path, ""))}
    return (width in widths and width != max(widths)) or (power.failed(path) and width == 1)


def firmware(evidence: Evidence, address: str) -> list[Firmware]:
    """Return a record for each file in a GPU's `fw_version` folder."""
    return [
        Firmware(
            component=address,
            name=name.removesuffix("_fw_version"),
            version=text(evidence, f"{DEVICES}/{address}/fw_version/{name}"),
        )
        for name in listing(evidence, f"{DEVICES}/{address}/fw_version", r"\w{1,64}")
    ]


def readings(evidence: Evidence, address: str) -> Gpu:
    """Return a GPU's current clocks, which the driver marks with a star."""
    starred = r"(?i)\b(\d{1,6}) ?mhz *\*"
    return Gpu(
        pci_address=address,
        sclk_mhz=_megahertz(starred, evidence, f"{DEVICES}/{address}/pp_dpm_sclk"),
        mclk_mhz=_megahertz(starred, evidence, f"{DEVICES}/{address}/pp_dpm_mclk"),
    )


def _unique_id(value: str | None) -> str | None:
    """Return a unique id as 16 lower-case hex digits, or None if it is not valid."""
    digits = search(r"(?i)^(?:0x)?([0-9a-f]{1,16})$", identifier(value))
    return digits and digits.lower().zfill(16)


def _megahertz(pattern: str, evidence: Evidence, path: str) -> int | None:
    return integer(search(pattern, evidence.files.get(path)))


def _power_cap(power: Evidence, folder: str) -> int | None:
    """Return a GPU's power cap in watts."""
    for hwmon in listing(power, f"{folder}/hwmon", r"hwmon\d+"):
        # The second die of an MI250 reports 0, because the first die's cap covers both.
        if microwatts := integer(text(power, f"{folder}/hwmon/{hwmon}/power1_cap")):
            return microwatts // 1_000_000
    return None
