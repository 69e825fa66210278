"""Check the fields that a user names against those that the archive has."""

from collections.abc import Iterable

from sqlalchemy import Connection, select

from collector.errors import InputError, unknown
from collector.schema import fields
from db.queries import versions


def check(connection: Connection, patterns: Iterable[str]) -> None:
    """Only the archive knows the names in an open set, such as `gpu.firmware.mec`."""
    for pattern in map(fields.check_pattern, patterns):
        field = fields.lookup(pattern)
        if field and field.subject.open_prefix and not pattern.endswith(".*"):
            column = versions.table_of(field.subject).c[field.subject.keys[-1]]
            stored = connection.scalars(select(column).distinct())
            names = [f"{field.subject.open_prefix}.{name}" for name in stored]
            if names and not any(fields.matches(name, [pattern]) for name in names):
                raise InputError(unknown("field", pattern, names))
