"""Find a field's changes without reading all of them."""

from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.create_index("ix_changes_field_new", "changes", ["field", "new"])
