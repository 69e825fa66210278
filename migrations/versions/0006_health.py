"""Error counters and the other signs of health that the kernel shows."""

import sqlalchemy as sa
from alembic import op

from migrations.steps import INT64, add_columns, create_subject

revision = "0006"
down_revision = "0005"

OF_CARDS: dict[str, type] = {"pcie_steady_speed": float, "pcie_max_speed": float} | dict.fromkeys(
    ["pcie_corrected", "pcie_uncorrected", "pcie_max_payload", "pcie_max_read_request"], int
)
OF_CARDS |= dict.fromkeys(["pcie_narrowest_link", "pcie_slowest_link", "pcie_noisiest_link"], str)
OF_GPUS = [
    *("ecc_uncorrected_since_reset", "ecc_deferred", "ras_corrected", "ras_uncorrected", "pcie_replays"),
    *("bad_pages_retired", "bad_pages_pending", "bad_pages_failed", "xgmi_links_down", "xgmi_links_up"),
]
OF_PORTS = [
    *("lanes", "link_downed", "link_recoveries", "symbol_errors", "receive_errors"),
    *("integrity_errors", "buffer_overruns", "carrier_losses"),
]


def upgrade() -> None:
    op.add_column("observations", sa.Column("counters_id", INT64))
    op.create_table(
        "counters",
        sa.Column("id", INT64, nullable=False),
        sa.Column("counts", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_counters"),
    )
    op.create_table(
        "ticks",
        *(sa.Column(name, INT64, nullable=False) for name in ("host_id", "observation_id")),
        sa.Column("former", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("host_id", "observation_id", name="pk_ticks"),
        sa.ForeignKeyConstraint(["host_id"], ["host_names.id"], name="fk_ticks_host_id"),
        sqlite_with_rowid=False,
    )
    for table in ("nvswitches", "accelerators", "nics"):
        add_columns(table, **OF_CARDS)
    add_columns("gpus", **OF_CARDS, **dict.fromkeys(OF_GPUS, int))
    add_columns("disks", **OF_CARDS, paths=int, smart_warning=str, media_errors=int, life_used=int)
    add_columns("ports", **dict.fromkeys(OF_PORTS, int), physical_state=str, roce_gids=str)
    add_columns("hosts", virtual=bool, ports_up=int)
    create_subject("edac", {"place": str}, name=str, corrected=int, uncorrected=int)
