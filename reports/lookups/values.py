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
    #: Set if the last capture did not have it.
    last_read: datetime | None


def of_host(known: KnownFacts, patterns: Sequence[str]) -> list[FieldValue]:
    """A glob or a subject gives the values that are known, and a whole name those that are not too."""
    present = dict.fromkeys(
        record.field_name(name)
        for record in known.facts.values()
        for name in record.known()
        if not (record.open_prefix and name in record.keys)
    )
    names: list[str] = []
    for pattern in (f"{each}.*" if each in SUBJECTS_BY_NAME else each for each in patterns):
        is_whole = not re.search(r"[*?[]", pattern) and fields.lookup(pattern)
        names += [pattern] if is_whole else (name for name in present if fields.matches(name, [pattern]))
    return [
        FieldValue(
            field.name,
            record.ref.component or None,
            record.ref.part or None,
            field.value(known.facts, record),
            known.stale.get(field.cell(record)),
        )
        for field in map(fields.find, dict.fromkeys(names))
        for record in known.records(field.holder)
    ]
