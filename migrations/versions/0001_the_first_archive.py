"""The first archive."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

INT64 = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "bookmarks",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("observation_id", INT64, nullable=False),
        sa.Column("set_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_bookmarks"),
    )
    op.create_table(
        "captures",
        sa.Column("id", INT64, nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_captures"),
        sa.UniqueConstraint("digest", name="uq_captures_digest"),
    )
    op.create_table(
        "host_names",
        sa.Column("id", INT64, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("derived_with", INT64, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_host_names"),
        sa.UniqueConstraint("name", name="uq_host_names_name"),
    )
    op.create_index("ix_host_names_derived_with", "host_names", ["derived_with"])

    op.create_table(
        "inventories",
        sa.Column("id", INT64, nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("document", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_inventories"),
        sa.UniqueConstraint("digest", name="uq_inventories_digest"),
    )
    op.create_table(
        "sections",
        sa.Column("id", INT64, nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_sections"),
        sa.UniqueConstraint("digest", name="uq_sections_digest"),
    )
    op.create_table(
        "capture_sections",
        sa.Column("capture_id", INT64, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("section_id", INT64, nullable=False),
        sa.ForeignKeyConstraint(["capture_id"], ["captures.id"], name="fk_capture_sections_capture_id"),
        sa.ForeignKeyConstraint(["section_id"], ["sections.id"], name="fk_capture_sections_section_id"),
        sa.PrimaryKeyConstraint("capture_id", "name", name="pk_capture_sections"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "readings",
        sa.Column("host_id", INT64, nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["host_id"], ["host_names.id"], name="fk_readings_host_id"),
        sa.PrimaryKeyConstraint("host_id", name="pk_readings"),
    )
    op.create_table(
        "scans",
        sa.Column("id", INT64, nullable=False),
        sa.Column("command", sa.Text(), nullable=False),
        sa.Column("started_at", sa.DateTime(), nullable=False),
        sa.Column("finished_at", sa.DateTime()),
        sa.Column("inventory_id", INT64),
        sa.ForeignKeyConstraint(["inventory_id"], ["inventories.id"], name="fk_scans_inventory_id"),
        sa.PrimaryKeyConstraint("id", name="pk_scans"),
    )
    op.create_table(
        "observations",
        sa.Column("id", INT64, nullable=False),
        sa.Column("host_id", INT64, nullable=False),
        sa.Column("scan_id", INT64, nullable=False),
        sa.Column("observed_at", sa.DateTime(), nullable=False),
        sa.Column("capture_id", INT64),
        sa.Column("imported", sa.Boolean()),
        sa.Column("failure", sa.Text()),
        sa.Column("detail", sa.Text()),
        sa.ForeignKeyConstraint(["capture_id"], ["captures.id"], name="fk_observations_capture_id"),
        sa.ForeignKeyConstraint(["host_id"], ["host_names.id"], name="fk_observations_host_id"),
        sa.ForeignKeyConstraint(["scan_id"], ["scans.id"], name="fk_observations_scan_id"),
        sa.PrimaryKeyConstraint("id", name="pk_observations"),
    )
    op.create_index("ix_observations_host_id_observed_at", "observations", ["host_id", "observed_at"])
    op.create_index("ix_observations_scan_id", "observations", ["scan_id"])

    op.create_table(
        "changes",
        sa.Column("id", INT64, nullable=False),
        sa.Column("host_id", INT64, nullable=False),
        sa.Column("observation_id", INT64, nullable=False),
        sa.Column("last_seen_old", sa.DateTime(), nullable=False),
        sa.Column("first_seen", sa.DateTime(), nullable=False),
        sa.Column("field", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("component", sa.Text()),
        sa.Column("part", sa.Text()),
        sa.Column("old", sa.Text()),
        sa.Column("new", sa.Text()),
        sa.Column("cause", sa.Text()),
        sa.ForeignKeyConstraint(["host_id"], ["host_names.id"], name="fk_changes_host_id"),
        sa.ForeignKeyConstraint(["observation_id"], ["observations.id"], name="fk_changes_observation_id"),
        sa.PrimaryKeyConstraint("id", name="pk_changes"),
    )
    op.create_index("ix_changes_first_seen", "changes", ["first_seen"])
    op.create_index("ix_changes_host_id_first_seen", "changes", ["host_id", "first_seen"])
    op.create_index("ix_changes_observation_id", "changes", ["observation_id"])
    _subject(
        "hosts",
        sa.Column("hostname", sa.Text()),
        sa.Column("distro", sa.Text()),
        sa.Column("kernel", sa.Text()),
        sa.Column("cpu_model", sa.Text()),
        sa.Column("cpu_sockets", INT64),
        sa.Column("cpu_cores", INT64),
        sa.Column("cpu_threads", INT64),
        sa.Column("numa_nodes", INT64),
        sa.Column("memory_bytes", INT64),
        sa.Column("bios_vendor", sa.Text()),
        sa.Column("bios_version", sa.Text()),
        sa.Column("system_vendor", sa.Text()),
        sa.Column("system_product", sa.Text()),
        sa.Column("rocm_version", sa.Text()),
        sa.Column("rocm_installed", sa.Text()),
        sa.Column("gpu_modules", sa.Text()),
        sa.Column("gpu_count", INT64),
        sa.Column("pci_devices", INT64),
        sa.Column("kfd_agents", INT64),
        sa.Column("kfd_banks", INT64),
        sa.Column("kfd_caches", INT64),
        sa.Column("kfd_links", INT64),
        sa.Column("xgmi_hives", sa.Text()),
        sa.Column("hsa_gpus", INT64),
        sa.Column("hsa_status", sa.Text()),
        sa.Column("rocm_smi_status", sa.Text()),
        sa.Column("rdc_status", sa.Text()),
        sa.Column("rocr_visible_devices", sa.Text()),
        sa.Column("hip_visible_devices", sa.Text()),
        sa.Column("cuda_visible_devices", sa.Text()),
        sa.Column("gpu_device_ordinal", sa.Text()),
        sa.Column("probed", sa.Boolean()),
    )
    _subject(
        "gpus",
        sa.Column("pci_address", sa.Text(), nullable=False),
        sa.Column("vendor", sa.Text()),
        sa.Column("device_id", sa.Text()),
        sa.Column("model", sa.Text()),
        sa.Column("profiler_model", sa.Text()),
        sa.Column("arch", sa.Text()),
        sa.Column("compute_units", INT64),
        sa.Column("memory_bytes", INT64),
        sa.Column("vbios", sa.Text()),
        sa.Column("driver", sa.Text()),
        sa.Column("driver_state", sa.Text()),
        sa.Column("driver_version", sa.Text()),
        sa.Column("serial", sa.Text()),
        sa.Column("uuid", sa.Text()),
        sa.Column("numa_node", INT64),
        sa.Column("partitions", INT64),
        sa.Column("compute_partition", sa.Text()),
        sa.Column("memory_partition", sa.Text()),
        sa.Column("hive_id", sa.Text()),
        sa.Column("hive", INT64),
        sa.Column("pcie_width", INT64),
        sa.Column("responding", sa.Boolean()),
        sa.Column("xgmi_links", INT64),
        sa.Column("pci_class", sa.Text()),
        sa.Column("revision", sa.Text()),
        sa.Column("subsystem_id", sa.Text()),
        sa.Column("part_number", sa.Text()),
        sa.Column("memory_vendor", sa.Text()),
        sa.Column("max_sclk_mhz", INT64),
        sa.Column("max_mclk_mhz", INT64),
        sa.Column("performance_level", sa.Text()),
        sa.Column("power_cap_watts", INT64),
        *_compute_specs(),
    )
    _subject(
        "firmware",
        sa.Column("component", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("version", sa.Text()),
    )
    _subject(
        "links",
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("type", sa.Text()),
        sa.Column("weight", INT64),
    )
    _subject(
        "agents",
        sa.Column("component", sa.Text(), nullable=False),
        sa.Column("partition", INT64, nullable=False),
        sa.Column("type", sa.Text()),
        sa.Column("name", sa.Text()),
        sa.Column("family", INT64),
        sa.Column("compute_units", INT64),
        sa.Column("cus_per_engine", INT64),
        sa.Column("memory_bytes", INT64),
        sa.Column("nearest_cpu", sa.Text()),
        sa.Column("grid_max_size", INT64),
        sa.Column("cpu_cores", INT64),
        sa.Column("simds", INT64),
        sa.Column("waves_per_simd", INT64),
        sa.Column("lds_kib", INT64),
        sa.Column("gds_kib", INT64),
        sa.Column("gws", INT64),
        sa.Column("arrays", INT64),
        sa.Column("arrays_per_engine", INT64),
        sa.Column("cus_per_array", INT64),
        sa.Column("scratch_slots_per_cu", INT64),
        sa.Column("gfx_target_version", INT64),
        sa.Column("vendor_id", INT64),
        sa.Column("device_id", INT64),
        sa.Column("sdma_engines", INT64),
        sa.Column("sdma_xgmi_engines", INT64),
        sa.Column("sdma_queues_per_engine", INT64),
        sa.Column("cp_queues", INT64),
        sa.Column("local_memory_bytes", INT64),
        sa.Column("capability", INT64),
        sa.Column("capability2", INT64),
        sa.Column("debug_properties", INT64),
        sa.Column("fw_version", INT64),
        sa.Column("sdma_fw_version", INT64),
        sa.Column("location_id", INT64),
        sa.Column("domain", INT64),
        sa.Column("render_minor", INT64),
        sa.Column("cpu_core_id_base", INT64),
        sa.Column("simd_id_base", INT64),
        sa.Column("hive_id", sa.Text()),
        sa.Column("uuid", sa.Text()),
        sa.Column("kfd_name", sa.Text()),
        sa.Column("gpu_id", INT64),
        sa.Column("node", INT64),
        sa.Column("logical_id", INT64),
        sa.Column("logical_type_id", INT64),
        sa.Column("in_hsa", sa.Boolean()),
        sa.Column("hsa_name", sa.Text()),
        sa.Column("hsa_version", sa.Text()),
        sa.Column("hsa_wave_size", INT64),
        sa.Column("hsa_workgroup_max_size", INT64),
        sa.Column("hsa_workgroup_max_dim", sa.Text()),
        sa.Column("hsa_grid_max_size", INT64),
        sa.Column("hsa_grid_max_dim", sa.Text()),
        sa.Column("hsa_compute_units", INT64),
        sa.Column("hsa_simds_per_cu", INT64),
        sa.Column("hsa_waves_per_cu", INT64),
        sa.Column("hsa_queue_max_size", INT64),
        sa.Column("hsa_shared_memory_bytes", INT64),
        sa.Column("hsa_index", INT64),
        sa.Column("smi_index", INT64),
        sa.Column("smi_pci_id", sa.Text()),
        *_compute_specs(),
    )
    _subject(
        "banks",
        sa.Column("bank", sa.Text(), nullable=False),
        sa.Column("component", sa.Text(), nullable=False),
        sa.Column("heap_type", INT64),
        sa.Column("size_bytes", INT64),
        sa.Column("flags", INT64),
        sa.Column("width", INT64),
        sa.Column("clock_mhz", INT64),
    )
    _subject(
        "caches",
        sa.Column("cache", sa.Text(), nullable=False),
        sa.Column("component", sa.Text(), nullable=False),
        sa.Column("level", INT64),
        sa.Column("type", INT64),
        sa.Column("size_kib", INT64),
        sa.Column("line_bytes", INT64),
        sa.Column("lines_per_tag", INT64),
        sa.Column("association", INT64),
        sa.Column("latency", INT64),
        sa.Column("count", INT64),
    )
    _subject(
        "kfd_links",
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("component", sa.Text(), nullable=False),
        sa.Column("direct", sa.Boolean()),
        sa.Column("type", INT64),
        sa.Column("version_major", INT64),
        sa.Column("version_minor", INT64),
        sa.Column("weight", INT64),
        sa.Column("min_latency", INT64),
        sa.Column("max_latency", INT64),
        sa.Column("min_bandwidth", INT64),
        sa.Column("max_bandwidth", INT64),
        sa.Column("transfer_size", INT64),
        sa.Column("flags", INT64),
        sa.Column("sdma_engines", INT64),
        sa.Column("count", INT64),
    )
    _subject(
        "numa",
        sa.Column("node", sa.Text(), nullable=False),
        sa.Column("cpus", sa.Text()),
        sa.Column("memory_bytes", INT64),
    )
    _subject(
        "pci",
        sa.Column("pci_address", sa.Text(), nullable=False),
        sa.Column("vendor_id", sa.Text()),
        sa.Column("device_id", sa.Text()),
        sa.Column("pci_class", sa.Text()),
        sa.Column("revision", sa.Text()),
        sa.Column("subsystem_id", sa.Text()),
        sa.Column("driver", sa.Text()),
        sa.Column("numa_node", INT64),
        sa.Column("gpu", sa.Text()),
    )
    _subject(
        "profiles",
        sa.Column("timestamp", sa.Text()),
        sa.Column("hostname", sa.Text()),
        sa.Column("cpu_model", sa.Text()),
        sa.Column("sbios", sa.Text()),
        sa.Column("linux_distro", sa.Text()),
        sa.Column("linux_kernel_version", sa.Text()),
        sa.Column("amd_gpu_kernel_version", sa.Text()),
        sa.Column("cpu_memory", INT64),
        sa.Column("gpu_memory", INT64),
        sa.Column("rocm_version", sa.Text()),
        sa.Column("vbios", sa.Text()),
        sa.Column("compute_partition", sa.Text()),
        sa.Column("memory_partition", sa.Text()),
        sa.Column("gpu_model", sa.Text()),
        sa.Column("gpu_arch", sa.Text()),
        sa.Column("gpu_l1", INT64),
        sa.Column("gpu_l2", INT64),
        sa.Column("cu_per_gpu", INT64),
        sa.Column("simd_per_cu", INT64),
        sa.Column("se_per_gpu", INT64),
        sa.Column("wave_size", INT64),
        sa.Column("workgroup_max_size", INT64),
        sa.Column("max_waves_per_cu", INT64),
        sa.Column("max_sclk", INT64),
        sa.Column("max_mclk", INT64),
        sa.Column("cur_sclk", INT64),
        sa.Column("cur_mclk", INT64),
        sa.Column("total_l2_chan", INT64),
        sa.Column("lds_banks_per_cu", INT64),
        sa.Column("sqc_per_gpu", INT64),
        sa.Column("pipes_per_gpu", INT64),
        sa.Column("hbm_bw", sa.Double()),
        sa.Column("num_xcd", INT64),
    )
    _versioned(
        "stale",
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("component", sa.Text(), nullable=False),
        sa.Column("part", sa.Text(), nullable=False),
        sa.Column("columns", sa.Text(), nullable=False),
        sa.Column("last_read", sa.DateTime(), nullable=False),
    )


def _compute_specs() -> list[sa.Column[Any]]:
    return [
        sa.Column("simds_per_cu", INT64),
        sa.Column("shader_engines", INT64),
        sa.Column("wave_size", INT64),
        sa.Column("waves_per_cu", INT64),
        sa.Column("workgroup_max_size", INT64),
        sa.Column("xcds", INT64),
        sa.Column("l1_kib", INT64),
        sa.Column("l2_kib", INT64),
        sa.Column("l2_channels", INT64),
        sa.Column("lds_banks_per_cu", INT64),
        sa.Column("sqcs", INT64),
        sa.Column("pipes", INT64),
        sa.Column("engine_clock_mhz", INT64),
        sa.Column("memory_clock_mhz", INT64),
        sa.Column("hbm_bandwidth", sa.Double()),
    ]


def _versioned(table: str, *columns: sa.Column[Any]) -> None:
    op.create_table(
        table,
        sa.Column("id", INT64, nullable=False),
        sa.Column("host_id", INT64, nullable=False),
        sa.Column("valid_from", sa.DateTime(), nullable=False),
        sa.Column("valid_to", sa.DateTime()),
        *columns,
        sa.ForeignKeyConstraint(["host_id"], ["host_names.id"], name=f"fk_{table}_host_id"),
        sa.PrimaryKeyConstraint("id", name=f"pk_{table}"),
    )
    op.create_index(f"ix_{table}_host_id_valid_to", table, ["host_id", "valid_to"])


def _subject(table: str, *columns: sa.Column[Any]) -> None:
    _versioned(table, *columns, sa.Column("absent", sa.Text()))
    names = ", ".join(f't."{column.name}"' for column in columns)
    op.execute(
        f"CREATE VIEW current_{table} AS SELECT n.name AS host, {names}, t.valid_from"
        f" FROM {table} t JOIN host_names n ON n.id = t.host_id WHERE t.valid_to IS NULL"
    )
