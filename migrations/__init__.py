"""Alembic's migrations, which alone create and change an archive's schema."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from sqlalchemy import Connection

from db import derivation
from db.archive import Archive, Schema


def upgrade(archive: Archive) -> Schema:
    """Create or migrate the schema in one transaction, and return what it was before."""
    with archive.transaction(write=True) as connection:
        schema = archive.schema(connection)
        if schema is not Schema.CURRENT:
            _run_alembic(connection)
        if derivation.is_from_newer_release(connection):
            raise archive.too_new()
    return schema


@contextlib.contextmanager
def writing(location: str) -> Iterator[Archive]:
    """An archive that is ready for this release to write to."""
    with contextlib.closing(Archive(location, write=True)) as archive:
        upgrade(archive)
        yield archive


def _run_alembic(connection: Connection) -> None:
    # Slow to import, and needed on few nights.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(config, "head")
