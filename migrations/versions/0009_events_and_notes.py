"""Boots, the kernel's lines, incidents and notes; and what a reported finding was about."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from migrations.steps import INT64, add_columns

revision = "0009"
down_revision = "0008"


def _create(table: str, required: dict[str, Any], optional: dict[str, Any], *indexes: list[str]) -> None:
    parents = {"host_id": "host_names.id", "observation_id": "observations.id"}
    op.create_table(
        table,
        *(sa.Column(name, kind, nullable=False) for name, kind in {"id": INT64, **required}.items()),
        *(sa.Column(name, kind) for name, kind in optional.items()),
        sa.PrimaryKeyConstraint("id", name=f"pk_{table}"),
        *(
            sa.ForeignKeyConstraint([name], [parent], name=f"fk_{table}_{name}")
            for name, parent in parents.items()
            if name in required | optional
        ),
    )
    for columns in indexes:
        op.create_index(f"ix_{table}_{'_'.join(columns)}", table, columns)


def upgrade() -> None:
    time, text = sa.DateTime(), sa.Text()
    _create(
        "boots", {"host_id": INT64, "started_at": time}, {"boot_id": text, "probed_at": time}, ["host_id"]
    )
    op.add_column("boots", sa.Column("observation_id", INT64, nullable=False, server_default="0"))
    of_line = {"host_id": INT64, "observation_id": INT64, "at": time, "errors": INT64, "text": text}
    _create(
        "log_lines",
        of_line | {"is_dated": sa.Boolean(), "span": INT64},
        {"uptime": INT64, "boot_id": text},
        ["host_id", "at"],
        ["observation_id"],
    )
    _create(
        "incidents",
        of_line
        | {"began_at": time, "last_at": time, "blames_part": sa.Boolean()}
        | dict.fromkeys(["kind", "severity", "action", "summary"], text),
        dict.fromkeys(["boot_id", "component", "logged_id", "code", "also", "reset"], text),
        ["host_id", "last_at"],
        ["observation_id"],
        ["severity"],
    )
    _create("notes", {"at": time}, {"host_id": INT64, "serial": text, "text": text})
    for name in ("rule", "field", "component", "value"):
        op.add_column("told_findings", sa.Column(name, text))
    add_columns("hosts", kernel_log=str)
