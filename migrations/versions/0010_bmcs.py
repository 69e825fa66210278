"""What BMCs say, in observations of a track of their own."""

import sqlalchemy as sa
from alembic import op

from migrations.steps import create_subject

revision = "0010"
down_revision = "0009"


def _texts(*names: str) -> dict[str, type]:
    return dict.fromkeys(names, str)


def upgrade() -> None:
    op.add_column("observations", sa.Column("track", sa.Text()))
    has_track = sa.text("track IS NOT NULL")
    op.create_index(
        "ix_observations_apart",
        "observations",
        ["host_id", "track", "observed_at"],
        sqlite_where=has_track,
        postgresql_where=has_track,
    )
    create_subject(
        "bmcs",
        {},
        **_texts("firmware", "bios_version", "system_model", "system_serial", "system_uuid", "power_state"),
        **_texts("critical_parts", "unread", "system", "manager", "chassis"),
        **dict.fromkeys(["gpu_count", "psu_count", "board_count", "firmware_count", "setting_count"], int),
    )
    create_subject("platform_firmware", {"name": str}, **_texts("version", "resource"))
    create_subject("bios_settings", {"name": str}, **_texts("value", "pending", "resource"))
    for table, own in {"psus": ("firmware", "state"), "boards": ("type",)}.items():
        create_subject(table, {"name": str}, **_texts(*own, "model", "part_number", "serial", "resource"))
        op.create_index(f"ix_{table}_serial", table, ["serial"])
