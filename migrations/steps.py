"""What migrations do to the tables of subjects. Released migrations call these, so they may not change.

Since 0015, a migration that changes a subject makes its view with `views.rebuilt`.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

INT64 = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TYPES: dict[type, Any] = {str: sa.Text(), int: INT64, float: sa.Double(), bool: sa.Boolean()}


def create_subject(table: str, keys: dict[str, type], /, **columns: type) -> None:
    """A versioned table, and the view of its current rows."""
    op.create_table(
        table,
        *(sa.Column(name, INT64, nullable=False) for name in ("id", "host_id")),
        *(sa.Column(name, sa.DateTime(), nullable=name == "valid_to") for name in ("valid_from", "valid_to")),
        *(sa.Column(name, TYPES[kind], nullable=False) for name, kind in keys.items()),
        *(sa.Column(name, TYPES[kind]) for name, kind in (columns | {"absent": str}).items()),
        sa.PrimaryKeyConstraint("id", name=f"pk_{table}"),
        sa.ForeignKeyConstraint(["host_id"], ["host_names.id"], name=f"fk_{table}_host_id"),
    )
    op.create_index(f"ix_{table}_host_id_valid_to", table, ["host_id", "valid_to"])
    _create_view(table)


def add_columns(table: str, /, **columns: type) -> None:
    """The view gets them too."""
    op.execute(f"DROP VIEW current_{table}")
    for name, kind in columns.items():
        op.add_column(table, sa.Column(name, TYPES[kind]))
    _create_view(table)


def _create_view(table: str) -> None:
    stored = (column["name"] for column in sa.inspect(op.get_bind()).get_columns(table))
    hidden = ("id", "host_id", "valid_from", "valid_to", "absent")
    shown = ", ".join(f't."{name}"' for name in stored if name not in hidden)
    op.execute(
        f"CREATE VIEW current_{table} AS SELECT n.name AS host, {shown}, t.valid_from FROM {table} t"
        " JOIN host_names n ON n.id = t.host_id WHERE t.valid_to IS NULL"
    )
