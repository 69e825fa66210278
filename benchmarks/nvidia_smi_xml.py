"""What `nvidia-smi -q -x` says of each GPU, as inv's fields. It stands apart from inv's own parsers."""

from xml.etree.ElementTree import Element

Value = str | int | bool | None
MISSING = ("", "N/A", "None", "Not Supported", "Requested functionality has been deprecated")


def text(element: Element, *paths: str) -> str | None:
    found = ((element.findtext(path) or "").strip() for path in paths)
    return next((value for value in found if value not in MISSING), None)


def number(element: Element, *paths: str) -> int | None:
    value = text(element, *paths)
    return None if value is None else int(float(value.split()[0].removesuffix("x")))


def switch(element: Element, path: str) -> bool | None:
    value = text(element, path)
    return None if value is None else value in ("Enabled", "Yes", "Active")


def ecc_errors(gpu: Element, kind: str, older: str, span: str = "aggregate") -> int | None:
    """nvidia-smi parts them by memory. NVML's total is their sum."""
    tags = [each.tag for each in gpu.findall(f"ecc_errors/{span}/*") if f"ram_{kind}" in each.tag]
    counts = [number(gpu, f"ecc_errors/{span}/{tag}") for tag in tags or [f"{older}/total"]]
    return None if counts.count(None) == len(counts) else sum(filter(None, counts))


def of_gpu(gpu: Element) -> dict[str, Value]:
    """Memory is in MiB, which is all that nvidia-smi gives."""
    serial, uuid = text(gpu, "serial"), text(gpu, "uuid")
    mode = text(gpu, "compute_mode")
    return {
        "gpu.model": text(gpu, "product_name"),
        "gpu.arch": text(gpu, "product_architecture"),
        "gpu.memory_bytes": number(gpu, "fb_memory_usage/total"),
        "gpu.vbios": text(gpu, "vbios_version"),
        "gpu.part_number": text(gpu, "board_part_number"),
        "gpu.serial": serial if serial and serial.strip("0") else None,
        "gpu.uuid": uuid if uuid and uuid.strip("GPU0-") else None,
        "gpu.firmware.gsp": text(gpu, "gsp_firmware_version"),
        "gpu.firmware.inforom_image": text(gpu, "inforom_version/img_version"),
        "gpu.firmware.inforom_oem": text(gpu, "inforom_version/oem_object"),
        "gpu.firmware.inforom_ecc": text(gpu, "inforom_version/ecc_object"),
        "gpu.firmware.inforom_power": text(gpu, "inforom_version/pwr_object"),
        "gpu.max_sclk_mhz": number(gpu, "max_clocks/graphics_clock"),
        "gpu.max_mclk_mhz": number(gpu, "max_clocks/mem_clock"),
        "gpu.application_sclk_mhz": number(gpu, "applications_clocks/graphics_clock"),
        "gpu.application_mclk_mhz": number(gpu, "applications_clocks/mem_clock"),
        "gpu.sclk_mhz": number(gpu, "clocks/graphics_clock"),
        "gpu.mclk_mhz": number(gpu, "clocks/mem_clock"),
        "gpu.power_cap_watts": number(
            gpu, "gpu_power_readings//requested_power_limit", "power_readings/power_limit"
        ),
        "gpu.persistence_mode": switch(gpu, "persistence_mode"),
        "gpu.compute_mode": mode and mode.lower().partition("_")[0],
        "gpu.ecc_mode": switch(gpu, "ecc_mode/current_ecc"),
        "gpu.ecc_mode_pending": switch(gpu, "ecc_mode/pending_ecc"),
        "gpu.mig_mode": switch(gpu, "mig_mode/current_mig"),
        "gpu.mig_mode_pending": switch(gpu, "mig_mode/pending_mig"),
        "gpu.ecc_corrected": ecc_errors(gpu, "correctable", "single_bit"),
        "gpu.ecc_uncorrected": ecc_errors(gpu, "uncorrectable", "double_bit"),
        "gpu.remapped_rows_correctable": number(gpu, "remapped_rows/remapped_row_corr"),
        "gpu.remapped_rows_uncorrectable": number(gpu, "remapped_rows/remapped_row_unc"),
        "gpu.remap_pending": switch(gpu, "remapped_rows/remapped_row_pending"),
        "gpu.remap_failed": switch(gpu, "remapped_rows/remapped_row_failure"),
        **_health(gpu),
    }


def _health(gpu: Element) -> dict[str, Value]:
    def slowdown(kind: str) -> bool | None:
        found = (
            switch(gpu, f"clocks_{word}_reasons/clocks_{word}_reason_hw_{kind}")
            for word in ("event", "throttle")
        )
        return next((each for each in found if each is not None), None)

    no_action = (
        gpu.findtext("gpu_recovery_action") == "None" or text(gpu, "gpu_reset_status/reset_required") == "No"
    )
    state, cluster = text(gpu, "fabric/state"), text(gpu, "fabric/clusterUuid")
    return {
        "gpu.ecc_uncorrected_since_reset": ecc_errors(gpu, "uncorrectable", "double_bit", "volatile"),
        "gpu.recovery_action": "none" if no_action else text(gpu, "gpu_recovery_action"),
        "gpu.hw_slowdown": slowdown("slowdown"),
        "gpu.hw_thermal_slowdown": slowdown("thermal_slowdown"),
        "gpu.power_brake": slowdown("power_brake_slowdown"),
        "gpu.sram_threshold_exceeded": switch(gpu, "ecc_errors/aggregate/sram_threshold_exceeded"),
        "gpu.repair_pending": switch(gpu, "ecc_errors/tpc_repair_pending")
        or switch(gpu, "ecc_errors/channel_repair_pending"),
        "gpu.memory_unrepairable": switch(gpu, "ecc_errors/unrepairable_memory"),
        "gpu.retired_pages_corrected": number(
            gpu, "retired_pages/multiple_single_bit_retirement/retired_count"
        ),
        "gpu.retired_pages_uncorrected": number(gpu, "retired_pages/double_bit_retirement/retired_count"),
        "gpu.retirement_pending": switch(gpu, "retired_pages/pending_retirement"),
        "gpu.pcie_replays": number(gpu, "pci/replay_counter"),
        "gpu.fabric_state": state and state.lower(),
        "gpu.fabric_health": (text(gpu, "fabric/health/summary") or "").lower() or None,
        "gpu.fabric_clique": number(gpu, "fabric/cliqueId"),
        "gpu.fabric_cluster": cluster if cluster and cluster.strip("0-") else None,
        "gpu.module_id": number(gpu, "platformInfo/module_id", "gpu_module_id"),
        "gpu.tray": number(gpu, "platformInfo/tray_index"),
        "gpu.chassis_serial": text(gpu, "platformInfo/chassis_serial_number"),
        "gpu.minor_number": number(gpu, "minor_number"),
    }


def address(gpu: Element) -> str:
    return (gpu.get("id") or "").lower()[-12:]
