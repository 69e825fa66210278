"""The values of chosen fields on one host."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from collector.schema import SUBJECTS_BY_NAME, Value, fields
from db.changes.history import KnownFacts


class FieldValue(NamedTuple):
    field: str
    component: str | None
    part: str | None
    value: Value
    #: When the value was last read, if the last capture did not have it.
    last_read: datetime | None


def of_host(known: KnownFacts, patterns: Sequence[str]) -> list[FieldValue]:
    """Return the value of each matching field on each record of a host."""
    values = []
    for field in map(fields.find, _matching_names(known, patterns)):
        for record in known.records(field.holder):
            _, component, part = record.ref
            value = field.value(known.facts, record)
            last_read = known.stale.get(field.cell(record))
            values.append(FieldValue(field.name, component or None, part or None, value, last_read))
    return values


def _matching_names(known: KnownFacts, patterns: Sequence[str]) -> list[str]:
    """Return the names of the fields that the patterns ask for, each once.

    A glob or a subject gives only the fields that the host has a value for. A field that is named exactly is
    always returned.
    """
    known_names = []
    for record in known.facts.values():
        for attribute in record.known():
            if not (record.open_prefix and attribute in record.keys):
                known_names.append(record.field_name(attribute))

    names = []
    for pattern in patterns:
        if pattern in SUBJECTS_BY_NAME:
            pattern += ".*"
        is_glob = re.search(r"[*?[]", pattern)
        if not is_glob and fields.lookup(pattern):
            names.append(pattern)
        else:
            names += [name for name in dict.fromkeys(known_names) if fields.matches(name, [pattern])]
    return list(dict.fromkeys(names))
