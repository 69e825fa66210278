"""Find a part by its ids, and what still uses a capture or a section, without reading whole tables."""

from alembic import op

revision = "0004"
down_revision = "0003"

INDEXED = {
    "gpus": ("serial", "uuid"),
    "nics": ("guid", "mac"),
    "disks": ("serial",),
    "dimms": ("serial",),
    "observations": ("capture_id",),
    "capture_sections": ("section_id",),
}


def upgrade() -> None:
    for table, columns in INDEXED.items():
        for column in columns:
            op.create_index(f"ix_{table}_{column}", table, [column])
