"""Alembic's entry point. inv passes a connection; on Alembic's own command line, `-x db=PATH` does."""

from typing import Any, Literal

from alembic import context
from sqlalchemy import Connection

from db.archive import Archive
from db.models import METADATA
from db.models.base import Int64, Utc


def render_item(kind: str, item: Any, autogen_context: Any) -> str | Literal[False]:
    """Keep a generated migration free of imports from the models, which will change."""
    if kind == "type" and isinstance(item, Utc):
        return "sa.DateTime()"
    return "INT64" if kind == "type" and item is Int64 else False


def run(connection: Connection) -> None:
    context.configure(connection, target_metadata=METADATA, render_as_batch=True, render_item=render_item)
    context.run_migrations()


if "connection" in context.config.attributes:
    run(context.config.attributes["connection"])
else:
    with Archive(context.get_x_argument(as_dictionary=True)["db"], write=True).transaction(
        write=True
    ) as opened:
        run(opened)
