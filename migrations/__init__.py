"""Alembic's migrations, which alone create and change an archive's schema."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path

from sqlalchemy import Connection, delete, select

from collector.errors import InputError
from db.archive import REVISIONS, Archive, Schema
from db.maintenance import backup
from db.models.observations import BOOKMARKS
from db.queries.bookmarks import TO_ERASE
from db.stores.sqlite import SqliteFile
from db.write import derivation

_log = logging.getLogger(__name__)


def upgrade(archive: Archive) -> Schema:
    """Create or migrate the schema in one transaction, after a backup, and return what it was before."""
    with archive.transaction(write=True) as connection:
        schema = archive.schema(connection)
        if schema is Schema.OLDER and (copy := backup_path(archive)):
            backup.copy(archive.path, copy, replace=True)
        if schema is not Schema.CURRENT:
            _run_alembic(connection)
        if derivation.is_from_newer_release(connection):
            raise archive.too_new()
        must_erase = connection.scalar(select(BOOKMARKS.c.name).filter_by(name=TO_ERASE))
    if must_erase:
        _erase_deleted(archive)
    return schema


def _erase_deleted(archive: Archive) -> None:
    """Erase the secrets that a migration deleted. If this fails or is interrupted, the next run does it."""
    try:
        archive.erase_deleted()
    except InputError as error:
        _log.warning("%s; deleted secrets are still on the disk, and the next run will try again", error)
        return
    with archive.transaction(write=True) as connection:
        connection.execute(delete(BOOKMARKS).filter_by(name=TO_ERASE))


def backup_path(archive: Archive) -> Path | None:
    """Return where an archive is backed up before an upgrade, or None for PostgreSQL."""
    if not isinstance(archive.store, SqliteFile):
        return None
    return archive.path.with_name(f"{archive.path.name}.before-{REVISIONS[-1]}.bak")


@contextlib.contextmanager
def writing(location: str, alone_as: str | None = None, shard: str | None = None) -> Iterator[Archive]:
    """Open an archive for writing, after creating or upgrading it if needed.

    With `alone_as`, the archive is locked against other jobs, and that is the name of this job.
    """
    with (
        Archive(location, write=True) as archive,
        archive.alone(alone_as, shard) if alone_as else contextlib.nullcontext(),
    ):
        upgrade(archive)
        yield archive


def _run_alembic(connection: Connection) -> None:
    migrate_to(connection, "head")


def migrate_to(connection: Connection, revision: str) -> None:
    """Run the migrations up to a revision, with no backup and no checks."""
    # Alembic takes a quarter of a second to import, and is needed on few nights.
    from alembic import command, config  # noqa: PLC0415

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(settings, revision)
