"""The names that renamed hosts had."""

import sqlalchemy as sa
from alembic import op

from migrations.steps import INT64

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.create_table(
        "former_names",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("host_id", INT64, nullable=False),
        sa.Column("renamed_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_former_names"),
        sa.ForeignKeyConstraint(["host_id"], ["host_names.id"], name="fk_former_names_host_id"),
    )
