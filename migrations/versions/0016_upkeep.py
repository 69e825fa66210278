"""What upkeep needs in order to be exact: logs, repeats, pruned nights, retirements and dates."""

import sqlalchemy as sa
from alembic import op

from migrations.steps import INT64

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    _keep_logs()
    _keep_repeats()
    _keep_pruned_nights()
    _keep_retirements()
    _keep_stamps_of_notes()


def _keep_logs() -> None:
    for name in ("log_id", "uptime_ms"):
        op.add_column("observations", sa.Column(name, INT64))
    op.create_table(
        "older_boots",
        sa.Column("id", INT64, nullable=False),
        sa.Column("host_id", INT64, nullable=False),
        sa.Column("started_at", sa.DateTime(), nullable=False),
        sa.Column("boot_id", sa.Text()),
        sa.Column("probed_at", sa.DateTime()),
        sa.Column("observation_id", INT64, nullable=False, server_default="0"),
        sa.PrimaryKeyConstraint("id", name="pk_older_boots"),
        sa.ForeignKeyConstraint(["host_id"], ["host_names.id"], name="fk_older_boots_host_id"),
    )
    op.create_index("ix_older_boots_host_id", "older_boots", ["host_id"])
    columns = "host_id, started_at, boot_id, probed_at, observation_id"
    op.execute(f"INSERT INTO older_boots ({columns}) SELECT {columns} FROM boots ORDER BY id")


def _keep_repeats() -> None:
    op.add_column("observations", sa.Column("repeats_id", INT64))
    op.create_table(
        "repeats",
        sa.Column("id", INT64, nullable=False),
        sa.Column("runs", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_repeats"),
    )


def _keep_pruned_nights() -> None:
    op.create_table(
        "pruned_nights",
        sa.Column("host_id", INT64, nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("observed_at_us", INT64, nullable=False),
        sa.Column("scan_id", INT64, nullable=False),
        sa.Column("uptime_ms", INT64),
        sa.Column("repeats_id", INT64),
        sa.PrimaryKeyConstraint("host_id", "source", "observed_at_us", name="pk_pruned_nights"),
        sa.ForeignKeyConstraint(["host_id"], ["host_names.id"], name="fk_pruned_nights_host_id"),
        sqlite_with_rowid=False,
    )


def _keep_retirements() -> None:
    op.create_table(
        "retirements",
        sa.Column("host_id", INT64, nullable=False),
        sa.Column("stamped_at", sa.DateTime(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.Column("is_undone", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("host_id", "stamped_at", name="pk_retirements"),
        sa.ForeignKeyConstraint(["host_id"], ["host_names.id"], name="fk_retirements_host_id"),
    )
    op.execute(
        "INSERT INTO retirements (host_id, stamped_at, at, is_undone)"
        " SELECT id, retired_at, retired_at, false FROM host_names WHERE retired_at IS NOT NULL"
    )


def _keep_stamps_of_notes() -> None:
    op.add_column("notes", sa.Column("stamped_at", sa.DateTime()))
    op.execute("UPDATE notes SET stamped_at = at")
