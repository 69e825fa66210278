"""Which group a host or a part was in at each time: its value of the field that `--by` names."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from collector.errors import InputError
from collector.schema import DEVICE_SUBJECTS, Device, Kind, fields
from db.queries import Connection
from reports import phrases
from reports.selection import field_names
from reports.selection.spans import Span
from reports.selection.timeline import Place, Timeline

#: A value of the field in words, or None without `--by`.
Group = str | None
UNKNOWN = "unknown"


class Grouping:
    """Puts everything into one group."""

    field: str | None = None
    #: Set if the field belongs to a type of part. Parts of other types are then left out.
    subject: type[Device] | None = None

    def pieces(self, host_id: int, component: str | None, span: Span) -> Iterator[tuple[Group, Span]]:
        """Yield each group that a part was in during a span of time, with the time that it spent there."""
        yield None, span

    def at(self, host_id: int, component: str | None, time: datetime) -> Group:
        """Return the group that a part was in at a time, or was last in before that."""
        return None


class FieldGrouping(Grouping):
    def __init__(self, connection: Connection, name: str, until: datetime) -> None:
        """Load the history of the field or label `name`, whose values are the groups, such as GPU models."""
        field = _find(connection, name, until)
        self.field = field.name
        if issubclass(field.holder, Device):
            self.subject = field.holder
        self._values: dict[Place, list[tuple[Span, str]]] = defaultdict(list)
        for value, places in Timeline(connection, until).all_values(field, bool(self.subject)).items():
            group = phrases.value(field.name, value)
            for place, span in places:
                self._values[place].append((span, group))
        for values in self._values.values():
            values.sort()

    def pieces(self, host_id: int, component: str | None, span: Span) -> Iterator[tuple[Group, Span]]:
        """Yield each group that a part was in during a span of time, with the time that it spent there.

        A value lasts until the next value begins, so a missing part stays in its group.
        """
        start, end = span
        group = self.at(host_id, component, start)
        for (begins_at, _), next_group in self._of_place(host_id, component):
            if start < begins_at <= end and next_group != group:
                yield group, (start, begins_at)
                start, group = begins_at, next_group
        yield group, (start, end)

    def at(self, host_id: int, component: str | None, time: datetime) -> Group:
        """Return the group (the field's value) of a host or part at a time, or "unknown"."""
        group = UNKNOWN
        for (begins_at, _), value in self._of_place(host_id, component):
            if begins_at <= time:
                group = value
        return group

    def _of_place(self, host_id: int, component: str | None) -> list[tuple[Span, str]]:
        return self._values.get((host_id, (component or "") if self.subject else ""), [])


def _find(connection: Connection, name: str, until: datetime) -> fields.Field:
    """Return the field that `--by` names. Raise an error if parts cannot be grouped by it."""
    (full_name,) = field_names.check(connection, [name], until)
    field = fields.lookup(full_name)
    if field is None or "*" in full_name:
        raise InputError(f'--by takes one field or label, such as gpu.model or rack, and not "{name}"')
    is_of_part_or_host = field.holder in DEVICE_SUBJECTS or not field.holder.keys
    if not is_of_part_or_host:
        raise InputError(
            f"--by cannot use {full_name}, because a host has several values of it;"
            " use a field of a host or of a part, such as gpu.model"
        )
    if field.fact.kind is Kind.READING and (field.fact.volatile or field.fact.counter):
        raise InputError(f"{full_name} changes all the time, so --by cannot use it")
    return field
