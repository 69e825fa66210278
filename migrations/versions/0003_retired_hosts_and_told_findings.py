"""When a host was retired, and the bookmark of `inv audit --new`."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("host_names", sa.Column("retired_at", sa.DateTime()))
    op.create_table(
        "told_findings",
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("peers", "host", "digest")),
        sa.PrimaryKeyConstraint("peers", "host", "digest", name="pk_told_findings"),
    )
