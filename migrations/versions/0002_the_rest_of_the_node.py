"""NVML's facts, NICs, disks, DIMMs, the platform, software, and a site's own facts."""

from migrations.steps import add_columns, create_subject

revision = "0002"
down_revision = "0001"

CARD: dict[str, type] = {
    "vendor_id": str,
    "device_id": str,
    "revision": str,
    "subsystem_id": str,
    "driver": str,
    "driver_version": str,
    "numa_node": int,
    "responding": bool,
    "pcie_width": int,
    "pcie_max_width": int,
    "pcie_speed": float,
    "pcie_path": str,
    "acs": bool,
    "slot": str,
    "slot_label": str,
}


def upgrade() -> None:
    add_columns(
        "hosts",
        nvml_status=str,
        sudo_status=str,
        system_serial=str,
        system_uuid=str,
        board_vendor=str,
        board_name=str,
        board_serial=str,
        bios_date=str,
        bmc_firmware=str,
        cpu_microcode=str,
        smt=bool,
        cpu_governor=str,
        cpu_boost=bool,
        iommu=str,
        numa_balancing=int,
        transparent_huge_pages=str,
        huge_pages=str,
        rdma_modules=str,
        ofed_version=str,
        cuda_toolkit=str,
        cuda_version=str,
        nvml_version=str,
        nvml_mismatch=bool,
        reboot_pending=bool,
        nic_count=int,
        disk_count=int,
        dimm_count=int,
        cmdline_count=int,
        package_count=int,
        extra_count=int,
    )
    add_columns(
        "gpus",
        driver_on_disk=str,
        ecc_corrected=int,
        ecc_uncorrected=int,
        vendor_id=str,
        pcie_max_width=int,
        pcie_path=str,
        acs=bool,
        slot=str,
        slot_label=str,
        nvml_state=str,
        driver_flavor=str,
        compute_capability=str,
        cuda_cores=int,
        application_sclk_mhz=int,
        application_mclk_mhz=int,
        persistence_mode=bool,
        compute_mode=str,
        ecc_mode=bool,
        ecc_mode_pending=bool,
        mig_mode=bool,
        mig_mode_pending=bool,
        mig_layout=str,
        nvlinks=int,
        nvswitch_links=int,
        nvlink_peers=int,
        remapped_rows_correctable=int,
        remapped_rows_uncorrectable=int,
        remap_pending=bool,
        remap_failed=bool,
    )
    add_columns("links", count=int)
    create_subject("nvswitches", {"pci_address": str}, firmware=str, **CARD)
    create_subject("accelerators", {"pci_address": str}, **CARD)
    create_subject(
        "nics",
        {"component": str},
        name=str,
        pci_address=str,
        chip=str,
        board_id=str,
        firmware=str,
        guid=str,
        mac=str,
        interface=str,
        rdma_name=str,
        **CARD,
    )
    create_subject(
        "ports",
        {"component": str, "port": int},
        interface=str,
        rdma_name=str,
        link_layer=str,
        state=str,
        rate=float,
        mtu=int,
        guid=str,
        mac=str,
    )
    create_subject(
        "disks",
        {"component": str},
        name=str,
        type=str,
        model=str,
        firmware=str,
        serial=str,
        size_bytes=int,
        state=str,
        **CARD,
    )
    create_subject(
        "dimms",
        {"slot": str},
        size_bytes=int,
        part_number=str,
        serial=str,
        manufacturer=str,
        type=str,
        ranks=int,
        rated_speed=int,
        speed=int,
        entry=str,
    )
    create_subject("cmdline", {"name": str}, value=str)
    create_subject("modules", {"name": str}, value=str)
    create_subject("parameters", {"name": str}, value=str)
    create_subject("packages", {"name": str}, value=str)
    create_subject("extras", {"name": str}, value=str)
    add_columns("numa", distances=str)
    add_columns("pci", part_of=str)
