"""Fields as users name them: `gpu.vbios`, `gpu.firmware.mec`, `gpu.*`."""

import re
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from typing import NamedTuple

from collector.errors import InputError, unknown
from collector.schema import (
    ABSENT,
    HOST,
    SUBJECTS,
    SUBJECTS_BY_NAME,
    Entry,
    Fact,
    FieldRef,
    Host,
    Label,
    Record,
    Ref,
    Snapshot,
    Value,
)
from collector.schema.subjects import NOT_SOFTWARE, SOFTWARE

_WITH_FIELDS: tuple[type[Record], ...] = (*SUBJECTS, Label)


class Field(NamedTuple):
    """A field under its full name, with the subject that has it and its declaration."""

    name: str
    subject: type[Record]
    fact: Fact

    @property
    def part(self) -> str:
        """The field's name within its open set: `mec` for `gpu.firmware.mec`."""
        return self.name.removeprefix(f"{self.subject.open_prefix}.")

    @property
    def holder(self) -> type[Record]:
        """The kind of record that this field describes, with one value for each such record.

        That is Host for the version of a package, and Gpu for the version of a GPU's firmware, although both
        are stored in records of their own.
        """
        if issubclass(self.subject, Entry):
            return SUBJECTS_BY_NAME[self.subject.total_of]
        return SUBJECTS_BY_NAME[self.subject.belongs_to] if self.subject.open_prefix else self.subject

    def cell(self, record: Record) -> FieldRef:
        """Return the record and attribute that have this field's value, given a record of its `holder`."""
        ref = Ref(self.subject.subject, record.ref.component, self.part)
        return (ref if self.subject.open_prefix else record.ref), self.fact.attribute

    def value(self, facts: Snapshot, record: Record) -> Value:
        """Look up this field's value in a host's snapshot, `facts`.

        `record` is the thing that the value is wanted for, such as one GPU for `gpu.vbios`. For a field of
        the host, it is ignored. Return None if the value is unknown, and ABSENT for something like a package
        that is not installed.
        """
        source_record: Record | None = facts.get(HOST) if self.subject is Host else record
        if issubclass(self.subject, Entry):
            entry = self.subject(name=self.part)
            source_record = facts.get(entry.ref)
            if source_record is None and not entry.quiet and entry.is_counted_in(facts):
                return ABSENT
        elif self.subject.open_prefix:
            source_record = facts.get(Ref(self.subject.subject, record.ref.component, self.part))
        return getattr(source_record, self.fact.attribute, None)


@cache
def all_fields() -> dict[str, Field]:
    """Return every field by name. Fields whose names the host chooses are one item, such as `package.*`."""
    fields = []
    for subject in _WITH_FIELDS:
        for attribute, fact in subject.declared().items():
            if not subject.open_prefix:
                fields.append(Field(f"{subject.subject}.{attribute}", subject, fact))
            elif attribute == subject.open_attribute():
                fields.append(Field(f"{subject.open_prefix}.*", subject, fact))
    return {field.name: field for field in fields}


@lru_cache(maxsize=4096)
def lookup(name: str) -> Field | None:
    """Return the field with a name such as `gpu.vbios` or `package.rocm-core`, or None if there is none."""
    if name in all_fields():
        return all_fields()[name]
    for subject in _WITH_FIELDS:
        if subject.open_prefix and re.fullmatch(rf"{re.escape(subject.open_prefix)}\..+", name):
            field = all_fields()[f"{subject.open_prefix}.*"]._replace(name=name)
            if issubclass(subject, Entry):
                entry = subject(name=subject.stored_name(field.part))
                return Field(
                    f"{subject.open_prefix}.{entry.name}", subject, entry.fact_of(field.fact.attribute)
                )
            return field
    return None


def find(name: str) -> Field:
    """Return the field with this name. Raise InputError, with a suggestion, if there is none."""
    if field := lookup(name):
        return field
    raise unknown_field(name)


def in_full(name: str, labels: Collection[str]) -> str:
    """Expand a label's short name, such as `rack`, to `label.rack`. Return any other name unchanged."""
    is_short = name in labels and name not in SUBJECTS_BY_NAME and not lookup(name)
    return f"{Label.open_prefix}.{name}" if is_short else name


def label_in(name: str, labels: Collection[str]) -> str | None:
    """Return the label that a name such as `rack` or `label.rack` stands for, if it is among `labels`."""
    field = lookup(in_full(name, labels))
    return field.part if field and field.subject is Label and field.part in labels else None


def resembles(word: str, labels: Collection[str]) -> bool:
    """Return whether a word that is not a field's name looks like a mistyped one."""
    starts = {name.partition(".")[0] for name in all_fields()}
    endings = {name.rpartition(".")[2] for name in all_fields()}
    is_near = get_close_matches(word, [*all_fields(), *labels], cutoff=0.75)
    return bool(is_near) or word in endings or word.partition(".")[0] in starts


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Return whether any glob selects a field. `gpu.*` also selects `gpu`: a GPU that is added or removed."""
    # A name may itself have brackets, such as Supermicro's Hyper-Threading[ALL].
    return any(fnmatchcase(name, pattern) or pattern in (name, f"{name}.*") for pattern in patterns)


def is_software(name: str) -> bool:
    """Return whether a field's value depends on the host's distribution."""
    return matches(name, SOFTWARE) and not matches(name, NOT_SOFTWARE)


def check_pattern(pattern: str, labels: Collection[str] = ()) -> str:
    """Return a glob of fields, with a label's short name expanded.

    Raise InputError if it selects nothing, which is probably a typing mistake.
    """
    pattern = in_full(pattern, labels)
    devices = [
        subject.subject for subject in SUBJECTS if subject is not Host and not issubclass(subject, Entry)
    ]
    if not lookup(pattern) and not any(matches(name, [pattern]) for name in [*all_fields(), *devices]):
        raise unknown_field(pattern, labels)
    return pattern


def unknown_field(name: str, labels: Collection[str] = ()) -> InputError:
    """Return the error for an unknown field, with the best suggestion that can be found."""
    if "." not in name and not resembles(name, labels):
        hint = "`inv fields` lists them; labels come from the inventory"
        return InputError(unknown("field", name, labels, hint))
    same_ending = [field for field in all_fields() if field.endswith(f".{name}")]
    hint = f'did you mean "{same_ending[0]}"?' if same_ending else "`inv fields` lists them"
    return InputError(unknown("field", name, [] if same_ending else [*all_fields(), *labels], hint))
