"""Each observation names its source, in place of the mark of an imported sysinfo.csv."""

import sqlalchemy as sa
from alembic import op

from migrations.steps import INT64

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("host_names", sa.Column("replays", INT64, nullable=False, server_default="0"))
    op.add_column("observations", sa.Column("source", sa.Text(), nullable=False, server_default="probe"))
    op.execute("UPDATE observations SET source = 'sysinfo' WHERE imported")
    op.execute("ALTER TABLE observations DROP COLUMN imported")
