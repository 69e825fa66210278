"""Trace a value back to the bytes that it came from."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from fnmatch import translate
from functools import cache
from itertools import product
from typing import NamedTuple

from collector import normalize, sources
from collector.capture import Evidence
from collector.errors import InputError, unknown
from collector.normalize import placeholders
from collector.schema import Fact, Label, Record, Snapshot, Value, fields
from db.queries import Connection, captures
from reports.selection import field_names
from reports.selection.state import HostState


class Excerpt(NamedTuple):
    """A path or call, and what it gave. `text` is None if it gave nothing, and `problem` says why."""

    source: str
    text: str | None
    problem: str | None = None


@dataclass(frozen=True)
class Explanation:
    """The value of a field on one record, and the evidence that it was parsed from."""

    component: str | None
    part: str | None
    value: Value
    read_at: datetime
    evidence: list[Excerpt]


class ParsedCapture(NamedTuple):
    """A capture's evidence, and the snapshot that was parsed from it."""

    sections: dict[str, Evidence]
    readings: Mapping[str, str]
    facts: Snapshot


def explain(
    connection: Connection, host: HostState, name: str, component: str | None
) -> tuple[Fact, list[Explanation]]:
    """Do the work of `inv explain`: show the raw text on a host that the field `name` was read from.

    Return the field's declaration, and an explanation for each device that has the field. With `component`,
    only the device at that address is explained.
    """
    (name,) = field_names.check(connection, [name], host.seen.at)
    field = fields.find(name)
    if field.subject is Label:
        raise InputError(f"{name} comes from the inventory, and not from the host; `inv show` has its value")
    records = [
        record
        for record in host.known.records(field.subject)
        if record.field_name(field.fact.attribute) == name
    ]
    components = {record.ref.component for record in records}
    if not records:
        raise InputError(f"{host.name} has no part that has the field {name}")
    if component is not None and component not in components:
        raise InputError(unknown("component", component, components))
    track = sources.track_of(field.subject.subject)
    known = replace(host.known, seen_at=host.track_times[track]) if track else host.known
    parsed_at = cache(lambda at: _load(connection, host, at, track))
    explanations = []
    for record in records:
        if component not in (None, record.ref.component):
            continue
        # If the last capture did not have the value, it came from an earlier one.
        read_at = known.last_read((record.ref, field.fact.attribute))
        excerpts = list(dict.fromkeys(_excerpts(field.fact, record, parsed_at(read_at))))
        value, ref = getattr(record, field.fact.attribute), record.ref
        explanations.append(Explanation(ref.component or None, ref.part or None, value, read_at, excerpts))
    return field.fact, explanations


def _load(connection: Connection, host: HostState, at: datetime, track: str | None) -> ParsedCapture:
    """Load and parse the capture that a host gave at a time."""
    capture = captures.as_observed(connection, host.name, at, track)
    sections = capture.evidence()
    facts = normalize.with_readings(sources.of(sections).snapshot(sections), capture.readings)
    return ParsedCapture(sections, capture.readings, facts)


def _excerpts(fact: Fact, record: Record, parsed: ParsedCapture) -> Iterator[Excerpt]:
    """Yield the raw file contents that one field of one device was read from.

    `fact` declares the field, with the paths to look in. `parsed` has the raw data that the host gave.
    """
    placeholder_values = placeholders.of_record(record, parsed.sections, parsed.facts)
    as_captured = parsed.facts.get(record.ref, record)

    def choices(name: str) -> list[str]:
        """Return the texts that a placeholder in a path can stand for, such as `{pci}`."""
        value = None if name in placeholder_values else getattr(as_captured, name)
        return placeholder_values.get(name, [] if value is None else [str(value)])

    for path, lines in sources.of(parsed.sections).find_lines(parsed.sections, as_captured, fact.attribute):
        yield Excerpt(path, lines)
    for glob in fact.read_from.split("; "):
        placeholder_names = re.findall(r"\{(\w+)\}", glob)
        template, _, keys = glob.partition("#")
        for values in product(*map(choices, placeholder_names)):
            meanings = dict(zip(placeholder_names, values, strict=True))
            escaped = {name: re.escape(text) for name, text in meanings.items()}
            yield from _find(template.format(**meanings), keys.format(**escaped), fact, record, parsed)


def _find(glob: str, keys: str, fact: Fact, record: Record, parsed: ParsedCapture) -> Iterator[Excerpt]:
    """Yield the files, links and folders of a capture that match a glob, and those that could not be read.

    `keys` is a regular expression that chooses the lines of a file.
    """
    matches = re.compile(translate(glob)).match
    sections = [Evidence("ok", files=parsed.readings)] if fact.volatile else list(parsed.sections.values())
    for section in sections:
        for path, text in section.files.items():
            if not matches(path) or not record.is_read_from(path, text, parsed.facts):
                continue
            if (lines := _lines(text, keys)) is not None:
                yield Excerpt(path, lines)
        yield from (Excerpt(path, f"-> {target}") for path, target in section.links.items() if matches(path))
        yield from (Excerpt(path, " ".join(names)) for path, names in section.dirs.items() if matches(path))
    for section in parsed.sections.values():
        for path, why in section.unread.items():
            if matches(path) or glob.startswith(path + "/"):
                yield Excerpt(path, None, why)


def _lines(text: str, keys: str) -> str | None:
    """Return the lines of a text that start with one of the keys, or all lines if `keys` is empty."""
    if not keys:
        return text.rstrip("\n")
    # A key is followed by ":" or "=", or by a space and numbers.
    lines = re.findall(rf"(?m)^(?:{keys})(?:\s*[:=]| (?=[\d,]+$)).*", text)
    # Leave out repeats, since a file may have the same line for each of hundreds of entries.
    return "\n".join(dict.fromkeys(lines)) or None
