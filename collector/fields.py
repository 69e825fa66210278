"""Fields as users name them: `gpu.vbios`, `gpu.firmware.mec`, `gpu.*`."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from collector.errors import InputError, unknown
from collector.facts import Fact, Record
from collector.records import SUBJECTS, Host


class Field(NamedTuple):
    name: str
    subject: type[Record]
    fact: Fact


@cache
def all_fields() -> dict[str, Field]:
    """Every field by name. An open set is one entry, `PREFIX.*`."""
    fields = []
    for subject in SUBJECTS:
        for attribute, fact in subject.declared().items():
            if not subject.open_prefix:
                fields.append(Field(f"{subject.subject}.{attribute}", subject, fact))
            elif attribute not in subject.keys:
                fields.append(Field(f"{subject.open_prefix}.*", subject, fact))
    return {field.name: field for field in fields}


def lookup(name: str) -> Field | None:
    field = all_fields().get(name) or all_fields().get(name.rpartition(".")[0] + ".*")
    return field and field._replace(name=name)


def find(name: str) -> Field:
    field = lookup(name)
    if field is None:
        raise _unknown_field(name)
    return field


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Whether a glob selects a field. `gpu.*` also takes `gpu`, the coming or going of a whole GPU."""
    return any(fnmatchcase(name, pattern) or pattern == f"{name}.*" for pattern in patterns)


def check_pattern(pattern: str) -> str:
    """Refuse a glob that selects nothing, or a typing mistake would read as "no drift"."""
    devices = [subject.subject for subject in SUBJECTS if subject is not Host]
    if not lookup(pattern) and not any(matches(name, [pattern]) for name in [*all_fields(), *devices]):
        raise _unknown_field(pattern)
    return pattern


def _unknown_field(name: str) -> InputError:
    same_ending = [field for field in all_fields() if field.endswith(f".{name}")]
    hint = f'did you mean "{same_ending[0]}"?' if same_ending else "`inv fields` lists them"
    return InputError(unknown("field", name, [] if same_ending else all_fields(), hint))
