"""Parse NVML's results for the host and for each GPU."""

import re
from collections import Counter

from collector.capture import Evidence
from collector.normalize.nvidia import health
from collector.normalize.nvidia.results import DeviceResults
from collector.normalize.values import identifier, integer, merge, search, text
from collector.probe.nvidia import NOT_SUPPORTED, NVML
from collector.schema import ABSENT, Absent, Firmware, Gpu, Host
from collector.schema.subjects.gpu import NVML_FIRMWARE

VERSION_MISMATCH = 18
#: The state of a GPU that each of NVML's error codes shows.
STATES = {"15": "lost", "16": "needs reset", "8": "lacks power", "11": "no interrupts"}
#: These errors are a state of the GPU only if they come from getting its handle. From any other call, they
#: mean only that one value is unavailable.
HANDLE_STATES = {"6": "not found", "999": "unknown error"}
ARCHITECTURES = dict(
    enumerate(
        ["Kepler", "Maxwell", "Pascal", "Volta", "Turing", "Ampere", "Ada Lovelace", "Hopper", "Blackwell"], 2
    )
) | {13: "Rubin"}
COMPUTE_MODES = {0: "default", 1: "exclusive", 2: "prohibited", 3: "exclusive"}


def host(evidence: Evidence) -> Host:
    """Return the CUDA and NVML versions, and whether NVML refused to work with the loaded driver."""
    status = integer(text(evidence, f"{NVML}/nvmlInit_v2"))
    cuda = integer(text(evidence, f"{NVML}/nvmlSystemGetCudaDriverVersion_v2"))
    return Host(
        cuda_version=f"{cuda // 1000}.{cuda % 1000 // 10}" if cuda else None,
        nvml_version=search(r"^\d+\.(\d+\.[\d.]+)$", text(evidence, f"{NVML}/nvmlSystemGetNVMLVersion")),
        nvml_mismatch=status == VERSION_MISMATCH if status in (0, VERSION_MISMATCH) else None,
    )


def _state(results: DeviceResults) -> str | None:
    """Return the GPU's state from NVML's error codes, or "ok" if NVML answered its calls."""
    for states, codes in ((STATES, results.error_codes()), (HANDLE_STATES, results.error_codes("GetHandle"))):
        if matching_states := [state for code, state in states.items() if code in codes]:
            return matching_states[0]
    return "ok" if results.raw("NvLinkState") is not None else None


def gpu(evidence: Evidence, address: str) -> Gpu:
    """Return the fields of a GPU that come from NVML."""
    results = DeviceResults(evidence, address)
    vbios, mode = identifier(results.text("VbiosVersion")), results.number("ComputeMode")
    from_nvml = Gpu(
        pci_address=address,
        nvml_state=_state(results),
        model=results.text("Name"),
        arch=ARCHITECTURES.get(results.quantity("Architecture") or 0),
        compute_capability=search(
            r"^(\d+\.\d+)$", (results.text("CudaComputeCapability") or "").replace(" ", ".")
        ),
        cuda_cores=results.quantity("NumGpuCores"),
        memory_bytes=results.quantity("MemoryInfo"),
        vbios=vbios and vbios.upper(),
        part_number=results.text("BoardPartNumber"),
        serial=identifier(results.text("Serial")),
        uuid=identifier(results.text("UUID")),
        max_sclk_mhz=results.quantity("MaxClockInfo/0"),
        max_mclk_mhz=results.quantity("MaxClockInfo/2"),
        application_sclk_mhz=results.number("ApplicationsClock/0"),
        application_mclk_mhz=results.number("ApplicationsClock/2"),
        power_cap_watts=(results.quantity("PowerManagementLimit") or 0) // 1000 or None,
        persistence_mode=results.switch("PersistenceMode"),
        compute_mode=COMPUTE_MODES.get(mode) if isinstance(mode, int) else mode,
        ecc_mode=results.switch("EccMode"),
        ecc_mode_pending=results.switch("EccMode", 1),
        mig_mode=results.switch("MigMode"),
        mig_mode_pending=results.switch("MigMode", 1),
        mig_layout=_mig_layout(results),
        ecc_corrected=results.number("TotalEccErrors/0/1"),
        ecc_uncorrected=results.number("TotalEccErrors/1/1"),
        ecc_uncorrected_since_reset=results.number("TotalEccErrors/1/0"),
        remapped_rows_correctable=results.number("RemappedRows"),
        remapped_rows_uncorrectable=results.number("RemappedRows", 1),
        remap_pending=results.switch("RemappedRows", 2),
        remap_failed=results.switch("RemappedRows", 3),
        minor_number=integer(results.text("MinorNumber")),
    )
    return health.as_mig_allows(merge(from_nvml, health.gpu(results, address)))


def _mig_layout(results: DeviceResults) -> str | Absent | None:
    """Return the GPU's MIG instances, such as "2 x 3g.40gb", or ABSENT if it has none."""
    if results.switch("MigMode") in (False, ABSENT):
        return ABSENT
    lines = results.raw("MigDeviceHandleByIndex")
    if lines is None or lines == NOT_SUPPORTED:
        return None
    # Older drivers leave the profile out of the name.
    profiles = Counter(
        search(r" MIG (\S{1,32})$", name) or (f"{slices}g" if slices == compute else f"{compute}c.{slices}g")
        for slices, compute, name in re.findall(r"(?m)^(\d{1,2}) (\d{1,2}) \d+ (.*)", lines)
    )
    return " + ".join(f"{count} x {profile}" for profile, count in sorted(profiles.items())) or ABSENT


def firmware(evidence: Evidence, address: str, gsp_by_procfs: str | None) -> list[Firmware]:
    """Return a GPU's firmware versions. `gsp_by_procfs` is used if NVML gives no GSP version."""
    results = DeviceResults(evidence, address)
    versions: dict[str, str | Absent | None] = {
        name: results.text(call) for name, call in NVML_FIRMWARE.items()
    }
    is_off = results.raw("GspFirmwareVersion") == NOT_SUPPORTED
    versions["gsp"] = versions["gsp"] or gsp_by_procfs or (ABSENT if is_off else None)
    return [
        Firmware(component=address, name=name, version=value) for name, value in versions.items() if value
    ]


def readings(evidence: Evidence, address: str) -> Gpu:
    """Return a GPU's current clocks."""
    results = DeviceResults(evidence, address)
    return Gpu(
        pci_address=address,
        sclk_mhz=results.quantity("ClockInfo/0"),
        mclk_mhz=results.quantity("ClockInfo/2"),
    )
