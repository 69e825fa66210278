"""What the amdgpu driver says of a PCI device."""

import re

from collector.capture import Evidence
from collector.normalize.values import identifier, integer, listing, meaningful, search, text
from collector.probe.pci import DEVICES
from collector.schema import Firmware, Gpu


def gpu(evidence: Evidence, power: Evidence, address: str) -> Gpu:
    folder = f"{DEVICES}/{address}"

    def read(name: str) -> str | None:
        return meaningful(text(evidence, f"{folder}/{name}"))

    vbios, unique_id = read("vbios_version"), _unique_id(read("unique_id"))
    serial = identifier(read("serial_number"))
    # After a failed read of the board's EEPROM, the serial file holds the unique id instead.
    if unique_id and _unique_id(serial) == unique_id:
        serial = None
    if evidence.failed(f"{folder}/unique_id") and re.fullmatch("[0-9a-f]{16}", serial or ""):
        serial = None
    return Gpu(
        pci_address=address,
        driver="amdgpu" if vbios else None,
        model=read("product_name"),
        vbios=vbios,
        serial=serial,
        uuid=unique_id and f"GPU-{unique_id}",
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


def errors(evidence: Evidence, address: str) -> Gpu:
    counts = evidence.files.get(f"{DEVICES}/{address}/ras/umc_err_count")
    return Gpu(
        pci_address=address,
        ecc_corrected=integer(search(r"^ce: (\d+)$", counts)),
        ecc_uncorrected=integer(search(r"^ue: (\d+)$", counts)),
    )


def has_no_memory_size(evidence: Evidence, address: str) -> bool:
    """Whether the driver reports no memory size, as opposed to a failed read. KFD's size is then used."""
    path = f"{DEVICES}/{address}/mem_info_vram_total"
    return text(evidence, path) == "0" or not (path in evidence.files or evidence.failed(path))


def may_be_idle_width(power: Evidence, address: str, width: int | None) -> bool:
    """Whether power management could have narrowed the link to this, as Radeons do when idle."""
    path = f"{DEVICES}/{address}/pp_dpm_pcie"
    widths = {int(lanes) for lanes in re.findall(r"x([0-9]{1,2})\b", power.files.get(path, ""))}
    return (width in widths and width != max(widths)) or (power.failed(path) and width == 1)


def firmware(evidence: Evidence, address: str) -> list[Firmware]:
    return [
        Firmware(
            component=address,
            name=name.removesuffix("_fw_version"),
            version=text(evidence, f"{DEVICES}/{address}/fw_version/{name}"),
        )
        for name in listing(evidence, f"{DEVICES}/{address}/fw_version", r"\w{1,64}")
    ]


def readings(evidence: Evidence, address: str) -> Gpu:
    starred = r"(?i)\b(\d{1,6}) ?mhz *\*"
    return Gpu(
        pci_address=address,
        sclk_mhz=_megahertz(starred, evidence, f"{DEVICES}/{address}/pp_dpm_sclk"),
        mclk_mhz=_megahertz(starred, evidence, f"{DEVICES}/{address}/pp_dpm_mclk"),
    )


def _unique_id(value: str | None) -> str | None:
    digits = search(r"(?i)^(?:0x)?([0-9a-f]{1,16})$", identifier(value))
    return digits and digits.lower().zfill(16)


def _megahertz(pattern: str, evidence: Evidence, path: str) -> int | None:
    return integer(search(pattern, evidence.files.get(path)))


def _power_cap(power: Evidence, folder: str) -> int | None:
    for hwmon in listing(power, f"{folder}/hwmon", r"hwmon\d+"):
        # The second die of an MI250 says 0: the first one's cap covers both.
        if microwatts := integer(text(power, f"{folder}/hwmon/{hwmon}/power1_cap")):
            return microwatts // 1_000_000
    return None
