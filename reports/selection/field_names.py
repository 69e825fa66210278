"""Check the fields that a user names against those that the archive has."""

from collections.abc import Callable, Collection, Iterable
from datetime import datetime
from functools import cache, partial

from collector.errors import InputError, unknown
from collector.schema import KernelArgument, Label, Package, Parameter, Record, fields
from collector.schema.fields import Field
from db.queries import Connection, subjects
from reports.selection import labels


def check(connection: Connection, patterns: Iterable[str], until: datetime | None = None) -> list[str]:
    """Return the patterns with short names written in full. Raise an error for one that names no field.

    A label must be in the newest inventory, or in the one that held at `until`.
    """
    label_names = cache(partial(known_labels, connection, until))  # Most patterns need no labels.
    checked = []
    for pattern in patterns:
        if f"{pattern}.*" in fields.all_fields() and pattern not in label_names():
            pattern += ".*"  # `bios` stands for `bios.*`.
        pattern = fields.check_pattern(pattern, () if fields.lookup(pattern) else label_names())
        field = fields.lookup(pattern)
        if field and field.subject.open_prefix and not pattern.endswith(".*"):
            _check_open_name(connection, field.subject, pattern, label_names)
        checked.append(pattern)
    return checked


def _check_open_name(
    connection: Connection, subject: type[Record], pattern: str, label_names: Callable[[], set[str]]
) -> None:
    """Raise an error if a pattern such as `package.roc*` matches no name that the archive has.

    This is for fields whose names come from hosts or the inventory, such as packages and labels.
    """
    if subject is Label:
        stored_names: Collection[str] = label_names()
        hint = "labels come from the inventory"
    else:
        stored_names = subjects.names_in(connection, subject)
        hint = ""
        if not stored_names:
            return
    names = [f"{subject.open_prefix}.{name}" for name in stored_names]
    if not any(fields.matches(name, [pattern]) for name in names):
        raise InputError(unknown("field", pattern, names, hint))


def one_field(connection: Connection, name: str, until: datetime | None = None) -> Field:
    """Return the field with this name. A glob is an error.

    A package, module parameter or kernel argument is accepted even if no host has it.
    """
    field = fields.lookup(name)
    if field is None:
        (name,) = check(connection, [name], until)
    if "*" in name:
        raise InputError(
            f"{name}: wildcards cannot be used here;"
            " write a whole name, such as gpu.vbios or gpu.firmware.mec"
        )
    if field is None:
        return fields.find(name)
    if is_never_looked_for(field):
        raise InputError(
            f"{name} is unknown on every host, since inv looks only for packages of the GPU stack;"
            " to record another package, add a command under `extra:` in the inventory"
        )
    if field.subject not in (KernelArgument, Parameter, Package):
        check(connection, [name], until)
    return field


def is_never_looked_for(field: Field) -> bool:
    """Return whether a field is a package that the probe does not look for."""
    return field.subject is Package and not Package(name=field.part).can_be_absent()


def known_labels(connection: Connection, until: datetime | None = None) -> set[str]:
    """Return the names of the labels in the newest inventory, and in the one that held at `until`."""
    return {name for time in {None, until} for name in labels.names(labels.at(connection, time))}
