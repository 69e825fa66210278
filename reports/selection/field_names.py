"""Check the fields that a user names against those that the archive has."""

from collections.abc import Iterable
from datetime import datetime
from functools import cache

from collector.errors import InputError, unknown
from collector.schema import Label, fields
from db.queries import Connection, subjects
from reports.selection import labels


def check(connection: Connection, patterns: Iterable[str], until: datetime | None = None) -> list[str]:
    """Return them with labels in full. Only the archive knows the names in an open set.

    A label must be in the newest inventory, or in the one that held at `until`.
    """
    label_names = cache(lambda: known_labels(connection, until))
    checked = []
    for pattern in patterns:
        if f"{pattern}.*" in fields.all_fields() and pattern not in label_names():
            pattern += ".*"  # `bios` is the whole set.
        pattern = fields.check_pattern(pattern, () if fields.lookup(pattern) else label_names())
        field = fields.lookup(pattern)
        if field and field.subject.open_prefix and not pattern.endswith(".*"):
            is_label = field.subject is Label
            stored = label_names() if is_label else subjects.names_in(connection, field.subject)
            names = [f"{field.subject.open_prefix}.{name}" for name in stored]
            if (names or is_label) and not any(fields.matches(name, [pattern]) for name in names):
                hint = "labels are those of the inventory at the last scan" if is_label else ""
                raise InputError(unknown("field", pattern, names, hint))
        checked.append(pattern)
    return checked


def known_labels(connection: Connection, until: datetime | None = None) -> set[str]:
    return {name for time in {None, until} for name in labels.names(labels.at(connection, time))}
