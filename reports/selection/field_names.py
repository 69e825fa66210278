"""Check the fields that a user names against those that the archive has."""

from collections.abc import Iterable

from collector.errors import InputError, unknown
from collector.schema import fields
from db.queries import Connection, subjects


def check(connection: Connection, patterns: Iterable[str]) -> None:
    """Only the archive knows the names in an open set, such as `gpu.firmware.mec`."""
    for pattern in map(fields.check_pattern, patterns):
        field = fields.lookup(pattern)
        if field and field.subject.open_prefix and not pattern.endswith(".*"):
            stored = subjects.names_in(connection, field.subject)
            names = [f"{field.subject.open_prefix}.{name}" for name in stored]
            if names and not any(fields.matches(name, [pattern]) for name in names):
                raise InputError(unknown("field", pattern, names))
