"""The answers that NVML must have given, for nvidia-smi to print an XML file."""

from benchmarks import nvidia_smi_xml as smi

ARCHITECTURES = {"Turing": 6, "Ampere": 7, "Ada Lovelace": 8, "Hopper": 9, "Blackwell": 10}


def table(log, *addresses):
    """Return a table for the stand-in, with the file's first GPUs at these addresses."""
    found = {"system": {"init": 0, "version": f"12.{smi.text(log, 'driver_version')}"}}
    for gpu, address in zip(log.findall("gpu"), addresses, strict=False):
        found |= _of_gpu(gpu, address)
    return found


def _of_gpu(gpu, address):
    """Return the table's entries for one GPU and its MIG devices."""
    said = {
        name.removeprefix("gpu.").removeprefix("firmware."): value for name, value in smi.of_gpu(gpu).items()
    }

    def numbers(*names):
        return None if said[names[0]] is None else " ".join(str(int(said[name])) for name in names)

    table = {}
    table[address] = {name.removesuffix("_mhz"): value for name, value in said.items()} | {
        "handle": 0,
        "name": said["model"],
        "serial": smi.text(gpu, "serial"),
        "architecture": ARCHITECTURES.get(said["arch"]),
        "memory": said["memory_bytes"] << 20,
        "milliwatts": said["power_cap_watts"] and said["power_cap_watts"] * 1000,
        "persistence": numbers("persistence_mode"),
        "compute_mode": {"default": 0, "exclusive": 3}.get(said["compute_mode"]),
        "ecc": numbers("ecc_mode", "ecc_mode_pending"),
        "mig": numbers("mig_mode", "mig_mode_pending"),
        "corrected": said["ecc_corrected"],
        "uncorrected": said["ecc_uncorrected"],
        "volatile": said["ecc_uncorrected_since_reset"],
        "uuid": smi.text(gpu, "uuid"),
        "replays": said["pcie_replays"],
        "minor": said["minor_number"],
        "module": said["module_id"],
        "reasons": None
        if said["hw_slowdown"] is None
        else 1 + 8 * said["hw_slowdown"] + 128 * said["power_brake"],
        "field29": said["retired_pages_corrected"],
        "field30": said["retired_pages_uncorrected"],
        "field31": numbers("retirement_pending"),
        "field230" if gpu.find("gpu_recovery_action") is not None else "field226": {"none": 0}.get(
            said["recovery_action"]
        ),
        "sram": numbers("sram_threshold_exceeded"),
        "repairs": numbers("repair_pending", "repair_pending"),
        "unrepairable": numbers("memory_unrepairable"),
        "inforom_valid": 0,
        "platform": f"14 {said['tray'] or 0} {said['chassis_serial'] or ''}",
        "fabric": f"{3 * bool(said['fabric_state'])} 0 {said['fabric_clique'] or 0} 0"
        f" {int(bool(said['fabric_health']))} " + (said["fabric_cluster"] or "0" * 32).replace("-", ""),
        "current_sclk": said["sclk_mhz"],
        "current_mclk": said["mclk_mhz"],
        "remapped": numbers(
            "remapped_rows_correctable", "remapped_rows_uncorrectable", "remap_pending", "remap_failed"
        ),
    }
    for index, _ in enumerate(gpu.findall("mig_devices/mig_device")):
        table[f"{address}/{index * 2}"] = {"handle": 0, "name": said["model"], "attributes": "1 1 19968"}
    return table
