"""Parse the output of `nvidia-smi -q`, as text or as XML.

The evidence has a file for the host and one for each GPU. Their lines are `path/of/names: value`.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from collector.capture import Evidence
from collector.normalize.error_counts import Count, total
from collector.normalize.nvidia import health
from collector.normalize.values import clean, identifier, integer, meaningful, search
from collector.probe.nvidia import NOT_SUPPORTED
from collector.probe.nvidia import NVML as NVML_FOLDER
from collector.schema import ABSENT, Absent, Firmware, Gpu, Host, Record
from collector.schema.subjects.gpu import NVML_FIRMWARE

SECTION = "nvidia-smi"
#: The name of a line that has one of nvidia-smi's own error messages.
MESSAGE = "message"
#: The name of the line that says why nvidia-smi gave up. Only a bundle is stored with one.
FAILURE = "failure"

_REASON = "clocks_(event|throttle)_reasons(/(.*/)?(.*_reason_)?hw_{}slowdown)?"
_ECC = "ecc_errors/{}/([sd]ram_{}.*|{}_bit/total)"
_PLATFORM = "platform_?info/"
_CLOCK = "{}clocks/(graphics|graphics_clock)", "{}clocks/(memory|mem_clock)"
#: The paths that give each value, after `plain_path`. The names differ between text and XML, and between
#: releases. A whole group can be one line that says N/A.
PATHS = {
    "driver_version": "(driver|kmd)_version",
    "cuda_version": "cuda(_umd)?_version",
    "gpu_count": "attached_gpus",
    "nvml_mismatch": MESSAGE,
    "nvml_status": FAILURE,
    "nvml_state": MESSAGE,
    "inforom_corrupt": MESSAGE,
    "virtual": "gpu_virtualization_mode/virtualization_mode",
    "model": "product_name",
    "arch": "product_architecture",
    "serial": "serial(_number)?",
    "uuid": "(gpu_)?uuid",
    "vbios": "vbios_version",
    "part_number": "board_part_number",
    "minor_number": "minor_number",
    "module_id": f"({_PLATFORM}|gpu_)?module_id",
    "chassis_serial": _PLATFORM + "(chassis|rack)_serial_number",
    "tray": _PLATFORM + "(tray|compute_slot)_index",
    "device_id": "pci/(pci_)?device_id",
    "subsystem_id": "pci/(pci_)?sub_system_id",
    "pcie_own_width": "pci/.*/link_widths?/current(_link_width)?",
    "pcie_replays": "pci/(replay_counter|replays_since_reset)",
    "memory_bytes": "(fb_)?memory_usage/total",
    # The probe reads the requested limit. The current one is lower while a BMC caps the node.
    "power_cap_watts": "(gpu_)?power_readings/(gpu_ceiling_power_limit/)?(requested_)?power_limit",
    "max_sclk_mhz": _CLOCK[0].format("max_"),
    "max_mclk_mhz": _CLOCK[1].format("max_"),
    "application_sclk_mhz": _CLOCK[0].format("applications_"),
    "application_mclk_mhz": _CLOCK[1].format("applications_"),
    "sclk_mhz": _CLOCK[0].format(""),
    "mclk_mhz": _CLOCK[1].format(""),
    "persistence_mode": "persistence_mode",
    "compute_mode": "compute_mode",
    "ecc_mode": "ecc_mode/current(_ecc)?",
    "ecc_mode_pending": "ecc_mode/pending(_ecc)?",
    "mig_mode": "mig_mode/current(_mig)?",
    "mig_mode_pending": "mig_mode/pending(_mig)?",
    "ecc_corrected": _ECC.format("aggregate", "correctable", "single"),
    "ecc_uncorrected": _ECC.format("aggregate", "uncorrectable", "double"),
    "ecc_uncorrected_since_reset": _ECC.format("volatile", "uncorrectable", "double"),
    "sram_threshold_exceeded": "ecc_errors/aggregate/sram_threshold_exceeded",
    "repair_pending": "ecc_errors/(channel|tpc)_repair_pending",
    "memory_unrepairable": "ecc_errors/unrepairable_memory",
    "retired_pages_corrected": "retired_pages(/single_bit_ecc|/.*single_bit_retirement/retired_count)?",
    "retired_pages_uncorrected": "retired_pages(/double_bit_ecc|/double_bit_retirement/retired_count)?",
    "retirement_pending": "retired_pages(/pending.*)?",
    "remapped_rows_correctable": "remapped_rows(/correctable_error|/remapped_row_corr)?",
    "remapped_rows_uncorrectable": "remapped_rows(/uncorrectable_error|/remapped_row_unc)?",
    "remap_pending": "remapped_rows(/pending|/remapped_row_pending)?",
    "remap_failed": "remapped_rows(/remapping_failure_occurred|/remapped_row_failure)?",
    "recovery_action": "gpu_recovery_action|gpu_reset_status/.*",
    "hw_slowdown": _REASON.format(""),
    "hw_thermal_slowdown": _REASON.format("thermal_"),
    "power_brake": _REASON.format("power_brake_"),
    "fabric_state": "fabric/stat(e|us)",
    "fabric_health": "fabric/health/.*",
    "fabric_clique": "fabric/clique_?id",
    "fabric_cluster": "fabric/cluster_?uuid",
    "gsp": "gsp_firmware_version",
    "inforom_image": "inforom_version/(image|img)_version",
    "inforom_oem": "inforom_version/oem_object",
    "inforom_ecc": "inforom_version/ecc_object",
    "inforom_power": "inforom_version/(power_management|pwr)_object",
}
_HOST_FIELDS = ("nvml_status", "cuda_version", "gpu_count", "nvml_mismatch", "virtual")
IS_READ = re.compile("|".join(PATHS.values())).fullmatch

_TEXTS = ("model", "arch", "part_number")
_QUANTITIES = ("max_sclk_mhz", "max_mclk_mhz", "power_cap_watts", "pcie_own_width")
_COUNTS = (
    "application_sclk_mhz",
    "application_mclk_mhz",
    "pcie_replays",
    "ecc_corrected",
    "ecc_uncorrected",
    "ecc_uncorrected_since_reset",
    "retired_pages_corrected",
    "retired_pages_uncorrected",
    "remapped_rows_correctable",
    "remapped_rows_uncorrectable",
)
_FLAGS = (
    "persistence_mode",
    "ecc_mode",
    "ecc_mode_pending",
    "mig_mode",
    "mig_mode_pending",
    "remap_pending",
    "remap_failed",
    "retirement_pending",
    "repair_pending",
    "memory_unrepairable",
    "sram_threshold_exceeded",
    "hw_slowdown",
    "hw_thermal_slowdown",
    "power_brake",
)
_TRUTH = dict.fromkeys(["yes", "enabled", "active", "true", "1", "degraded"], True) | dict.fromkeys(
    ["no", "disabled", "not active", "false", "0", "full", "none"], False
)
#: The lines of a fabric's health, in the order of `health.FABRIC_PROBLEMS`.
_FABRIC_PROBLEMS = ("bandwidth", "route_recovery.*", "route_unhealthy", "access_timeout_recovery")

#: nvidia-smi prints the error of a failed call in place of its value. These errors mean that the GPU is
#: faulty.
STATES = {"gpu is lost": "lost", "gpu requires reset": "needs reset"}
_HANDLE_STATES = STATES | {
    "not found": "not found",
    "unknown error": "unknown error",
    "external power": "lacks power",
}
_CORRUPT = re.compile("(?i)corrupted inforom|inforom is corrupted")
_FAILED = re.compile(
    "(?i)unknown error|insufficient permissions|.*not found|.*deprecated|invalid argument|timeout|err!"
    f"|not supported|system is not in ready state|corrupted inforom|{'|'.join(STATES)}"
)


def plain_path(path: str) -> str:
    """Return a path in lower case with underscores, so that it is the same for text and for XML."""
    return re.sub(r"[^a-z0-9/]+", "_", path.lower())


def is_fault(value: str) -> bool:
    """Return whether a value is an error that means that the GPU is faulty."""
    return value.strip("[]").lower() in STATES or bool(_CORRUPT.fullmatch(value))


def _parse_count(value: str) -> Count:
    """Parse a number that may have a unit, such as "700.00 W". N/A gives ABSENT."""
    if value == NOT_SUPPORTED:
        return ABSENT
    return integer(search(r"^(\d+)(?:\.\d+)?(?: ?[A-Za-z]{1,3})?$", value))


class _Lines:
    """One file of the evidence. As from NVML, N/A gives ABSENT, and an error or a missing line gives None."""

    def __init__(self, text: str) -> None:
        pairs = (line.partition(": ") for line in text.splitlines())
        self.pairs = [(plain_path(path), value.strip("[]")) for path, _, value in pairs]

    def all(self, name: str) -> list[str]:
        """Return the values of a name in PATHS. Any other name is used as a pattern for paths."""
        matches = re.compile(PATHS.get(name, name)).fullmatch
        return [value for path, value in self.pairs if matches(path)]

    def text(self, name: str) -> str | None:
        """Return the first value of a name that is not an error message."""
        return next(
            (meaningful(clean(value)) for value in self.all(name) if not _FAILED.fullmatch(value)), None
        )

    def count(self, name: str) -> Count:
        """Return the sum of a name's values, without their unit."""
        counts = list(map(_parse_count, self.all(name)))
        return total(counts) if counts else None

    def number(self, name: str) -> int | None:
        """Return `count()`, but None instead of ABSENT."""
        return count if isinstance(count := self.count(name), int) else None

    def flag(self, name: str) -> health.Flag:
        """Return True if any of a name's values means yes. Otherwise return False, ABSENT or None."""
        flags = [ABSENT if value == NOT_SUPPORTED else _TRUTH.get(value.lower()) for value in self.all(name)]
        return next((flag for flag in (True, False, ABSENT) if flag in flags), None)


def _gpus(evidence: Evidence) -> dict[str, _Lines]:
    """Return the lines of each GPU, by its PCI address."""
    prefix = SECTION + "/"
    return {
        path.removeprefix(prefix): _Lines(text) for path, text in evidence.files.items() if path != SECTION
    }


def records(evidence: Evidence) -> Iterator[Record]:
    """Yield a Host, and each GPU with its firmware versions."""
    host_lines, gpus = _Lines(evidence.files.get(SECTION, "")), _gpus(evidence)
    yield _host(host_lines, gpus)
    driver_version = search(r"^(\d+(?:\.\d+)+)", host_lines.text("driver_version"))
    for address, gpu_lines in gpus.items():
        yield replace(_gpu(address, gpu_lines), driver_version=driver_version)
        for name in NVML_FIRMWARE:
            is_off = name == "gsp" and gpu_lines.all(name) == [NOT_SUPPORTED]
            if version := gpu_lines.text(name) or (ABSENT if is_off else None):
                yield Firmware(component=address, name=name, version=version)


def _host(host_lines: _Lines, gpus: dict[str, _Lines]) -> Host:
    """Return the fields of the host that the report gives."""
    messages, failure = " ".join(host_lines.all(MESSAGE)), host_lines.text(FAILURE)
    modes = {(gpu_lines.text("virtual") or "").lower() for gpu_lines in gpus.values()}
    # With -i, fewer GPUs are listed than are attached. A GPU for which nvidia-smi cannot even give an address
    # counts as gone.
    lists_all = host_lines.number("gpu_count") == len(gpus) + messages.count("device handle")
    has_mismatch = "mismatch" in messages
    return Host(
        cuda_version=search(r"^(\d+\.\d+)", host_lines.text("cuda_version")),
        nvml_mismatch=has_mismatch if has_mismatch or gpus else None,
        nvml_status=failure and f"error: {failure}",
        gpu_count=len(gpus) if lists_all else None,
        virtual=bool(modes & {"pass-through", "vgpu"}) or None,
    )


def _gpu(address: str, gpu_lines: _Lines) -> Gpu:
    """Return the record of one GPU."""
    values = _simple_fields(gpu_lines)
    device, board = _id_pair(gpu_lines, "device_id"), _id_pair(gpu_lines, "subsystem_id")
    vbios, state = identifier(gpu_lines.text("vbios")), _state(gpu_lines)
    memory_mib = gpu_lines.number("memory_bytes")
    gpu = Gpu(
        pci_address=address,
        vendor="nvidia",
        vendor_id="10de",
        driver="nvidia",
        driver_state="bound",
        responding=state == "ok" or None,
        nvml_state=state,
        device_id=device and device[1],
        subsystem_id=board and f"{board[2]}:{board[1]}",
        vbios=vbios and vbios.upper(),
        memory_bytes=memory_mib << 20 if memory_mib else None,
        compute_mode=_compute_mode(gpu_lines),
        mig_layout=ABSENT if values["mig_mode"] in (False, ABSENT) else None,
        tray=gpu_lines.number("tray") if values["chassis_serial"] else None,
        recovery_action=_recovery_action(gpu_lines),
        inforom_corrupt=_is_inforom_corrupt(gpu_lines),
        **values,
        **_fabric(gpu_lines),
    )
    return health.as_mig_allows(gpu)


def _simple_fields(gpu_lines: _Lines) -> dict[str, Any]:
    """Return the fields whose text only has to be converted to their type."""
    values: dict[str, Any] = {name: gpu_lines.text(name) for name in _TEXTS}
    for name in _QUANTITIES:
        values[name] = gpu_lines.number(name) or None
    for name in _COUNTS:
        values[name] = gpu_lines.count(name)
    for name in _FLAGS:
        values[name] = gpu_lines.flag(name)
    for name in ("serial", "uuid", "chassis_serial"):
        values[name] = identifier(gpu_lines.text(name))
    for name in ("minor_number", "module_id"):
        values[name] = gpu_lines.number(name)
    return values


def _id_pair(gpu_lines: _Lines, name: str) -> re.Match[str] | None:
    """Match a value such as 0x233010DE.

    Group 1 is the id of the device or board, and group 2 the vendor id.
    """
    return re.fullmatch("(?:0x)?([0-9a-f]{4})([0-9a-f]{4})", (gpu_lines.text(name) or "").lower())


def _compute_mode(gpu_lines: _Lines) -> str | Absent | None:
    """Return a GPU's compute mode: "default", "exclusive" or "prohibited". N/A gives ABSENT."""
    modes = gpu_lines.all("compute_mode")
    if modes == [NOT_SUPPORTED]:
        return ABSENT
    return search("^(default|exclusive|prohibited)", "".join(modes).lower())


def _is_inforom_corrupt(gpu_lines: _Lines) -> bool | None:
    """Return whether any line reports a corrupt InfoROM, or None if the InfoROM was not read at all."""
    if any(_CORRUPT.search(value) for _, value in gpu_lines.pairs):
        return True
    return False if gpu_lines.text("inforom_image") else None


def _state(gpu_lines: _Lines) -> str | None:
    """Return the fault that nvidia-smi reports for a GPU, such as "lost", or "ok" if it described the GPU."""
    handle = " ".join(message for message in gpu_lines.all(MESSAGE) if "device handle" in message).lower()
    states = [state for words, state in _HANDLE_STATES.items() if words in handle]
    states += [STATES[value.lower()] for _, value in gpu_lines.pairs if value.lower() in STATES]
    if states:
        return states[0]
    return "ok" if gpu_lines.text("model") else None


def _recovery_action(gpu_lines: _Lines) -> str | Absent | None:
    """Return the action that the driver asks for, in the words that the probe uses."""
    by_flags = health.action_by_flags(
        gpu_lines.flag(".*/reset_required"), gpu_lines.flag(".*/drain_and_reset.*")
    )
    printed = plain_path("".join(gpu_lines.all("gpu_recovery_action")))
    if not printed or _FAILED.fullmatch(printed.replace("_", " ")) or printed == plain_path(NOT_SUPPORTED):
        return by_flags or (ABSENT if NOT_SUPPORTED in gpu_lines.all("recovery_action") else None)
    # Releases differ: "Reset", "GPU Reset Required", "GPU_RESET". Try "drain and reset" before "reset".
    actions = sorted(health.RECOVERY_ACTIONS.values(), key=len, reverse=True)
    return next((action for action in actions if plain_path(action) in printed), printed.replace("_", " "))


def _fabric(gpu_lines: _Lines) -> dict[str, Any]:
    """Return the fields for a GPU's state in the NVLink fabric."""
    state = (gpu_lines.text("fabric/state") or "").lower()
    if state not in health.FABRIC_STATES.values():
        is_absent = {NOT_SUPPORTED, "Not Supported"}.intersection(gpu_lines.all("fabric/state"))
        return dict.fromkeys(["fabric_state", "fabric_health"], ABSENT if is_absent else None)
    statuses = gpu_lines.all("fabric/status")
    has_succeeded = all(status == NOT_SUPPORTED or "success" in status.lower() for status in statuses)
    if state == "completed" and not has_succeeded:
        state = "failed"
    cluster = identifier(gpu_lines.text("fabric_cluster"))
    return {
        "fabric_state": state,
        "fabric_health": _fabric_health(gpu_lines),
        "fabric_cluster": cluster.lower() if cluster and state == "completed" else None,
        "fabric_clique": gpu_lines.number("fabric_clique") if state == "completed" else None,
    }


def _fabric_health(gpu_lines: _Lines) -> str | Absent:
    """Return the names of the fabric's problems, or else nvidia-smi's summary of its health."""
    problems = [gpu_lines.flag("fabric/health/" + name) for name in _FABRIC_PROBLEMS]
    setup = "fabric/health/incorrect_configuration"  # Its value is the name of what is wrong.
    problems.append(False if gpu_lines.flag(setup) is False else bool(gpu_lines.text(setup)) or None)
    summary = (gpu_lines.text("fabric/health/summary") or "").lower()
    return health.fabric_health(summary if summary in health.FABRIC_SUMMARIES.values() else None, problems)


def readings(evidence: Evidence) -> dict[str, str]:
    """Return each GPU's current clocks, under the paths that the probe's readings have."""
    return {
        f"{NVML_FOLDER}/{address}/nvmlDeviceGetClockInfo/{clock}": str(mhz)
        for address, gpu_lines in _gpus(evidence).items()
        for clock, name in ((0, "sclk_mhz"), (2, "mclk_mhz"))
        if (mhz := gpu_lines.number(name))
    }


def lines(evidence: Evidence, record: Record, attribute: str) -> Iterator[tuple[str, str]]:
    """Yield the paths and lines that one value was read from, for `inv explain`."""
    name = record.name if isinstance(record, Firmware) else attribute
    name = {"mig_layout": "mig_mode", "vendor": "device_id", "vendor_id": "device_id"}.get(name, name)
    if name not in PATHS or not isinstance(record, Host if name in _HOST_FIELDS else Gpu | Firmware):
        return
    for path, text in evidence.files.items():
        if isinstance(record, Host) or path in (SECTION, f"{SECTION}/{record.ref.component}"):
            matching_lines = [line for line in text.splitlines() if _gives_value(line, name)]
            if matching_lines:
                yield path, "\n".join(matching_lines)


def _gives_value(line: str, name: str) -> bool:
    """Return whether the value `name` of `PATHS` is read from this line."""
    path, _, value = line.partition(": ")
    return bool(re.fullmatch(PATHS[name], plain_path(path))) or (PATHS[name] == MESSAGE and is_fault(value))
