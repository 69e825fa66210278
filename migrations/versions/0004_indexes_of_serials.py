"""Find a part by its ids without reading every host's rows."""

from alembic import op

revision = "0004"
down_revision = "0003"

IDS = {"gpus": ("serial", "uuid"), "nics": ("guid", "mac"), "disks": ("serial",), "dimms": ("serial",)}


def upgrade() -> None:
    for table, columns in IDS.items():
        for column in columns:
            op.create_index(f"ix_{table}_{column}", table, [column])
