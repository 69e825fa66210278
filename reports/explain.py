"""Trace a value back to the bytes that it came from.

A fact's `source` is a list of globs, parted by "; ", over a capture's paths and calls. After a "#",
keys parted by "|" choose lines of the file. `_places` gives the meaning of each `{name}`; any
other is an attribute of the record.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from fnmatch import translate
from itertools import product
from typing import NamedTuple

from sqlalchemy import Connection

from collector import normalize
from collector.capture import NOT_COLLECTED, Evidence
from collector.errors import InputError, unknown
from collector.normalize.amd import rocm
from collector.probe import host as host_paths
from collector.probe import kfd, nvidia, pci, rdc
from collector.schema import Agent, Bank, CacheKind, KfdLink, Link, fields
from collector.schema.declarations import Fact, Record, Snapshot, Value, records_of
from db.queries import captures
from reports.selection import field_names
from reports.selection.state import HostState


class Excerpt(NamedTuple):
    """A path or call, and what it gave. `text` is None if it gave nothing, and `problem` says why."""

    source: str
    text: str | None
    problem: str | None = None


@dataclass(frozen=True)
class Explanation:
    component: str | None
    part: str | None
    value: Value
    read_at: datetime
    evidence: list[Excerpt]


class Seen(NamedTuple):
    """One capture, and what it meant."""

    sections: dict[str, Evidence]
    readings: Mapping[str, str]
    facts: Snapshot


def explain(
    connection: Connection, host: HostState, name: str, component: str | None
) -> tuple[Fact, list[Explanation]]:
    field = fields.find(name)
    field_names.check(connection, [name])
    records = [
        record
        for record in host.known.records(field.subject)
        if record.field_name(field.fact.attribute) == name
    ]
    components = {record.ref.component for record in records}
    if not records:
        raise InputError(f"{host.name} has nothing with the field {name}")
    if component is not None and component not in components:
        raise InputError(unknown("component", component, components))
    seen: dict[datetime, Seen] = {}
    explanations = []
    for record in (record for record in records if component in (None, record.ref.component)):
        # A last known value came from an earlier capture.
        read_at = host.known.last_read((record.ref, field.fact.attribute))
        if read_at not in seen:
            seen[read_at] = _load(connection, host, read_at)
        _, place, part = record.ref
        clues = list(dict.fromkeys(_clues(field.fact, record, seen[read_at])))
        explanations.append(
            Explanation(place or None, part or None, getattr(record, field.fact.attribute), read_at, clues)
        )
    return field.fact, explanations


def _load(connection: Connection, host: HostState, at: datetime) -> Seen:
    capture = captures.as_observed(connection, host.name, at)
    sections = capture.evidence()
    return Seen(
        sections, capture.readings, normalize.with_readings(normalize.derive(sections), capture.readings)
    )


def _clues(fact: Fact, record: Record, seen: Seen) -> Iterator[Excerpt]:
    places, then = _places(record, seen), seen.facts.get(record.ref, record)

    def choices(name: str) -> list[str]:
        value = None if name in places else getattr(then, name)
        return places.get(name, [] if value is None else [str(value)])

    for source in fact.read_from.split("; "):
        used = re.findall(r"\{(\w+)\}", source)
        template, _, keys = source.partition("#")
        for values in product(*map(choices, used)):
            meanings = dict(zip(used, values, strict=True))
            yield from _find(template.format(**meanings), keys.format(**meanings), fact, record, seen)


def _places(record: Record, seen: Seen) -> dict[str, list[str]]:
    _, component, part = record.ref
    partition = part.partition("/")[0] if isinstance(record, Agent | Bank | CacheKind) else None
    agents = [
        agent
        for agent in records_of(Agent, seen.facts)
        if agent.component == component and partition in (None, str(agent.partition))
    ]
    bridges = pci.bridges_above(
        seen.sections.get("pci", NOT_COLLECTED).links.get(f"{pci.DEVICES}/{component}")
    )
    rdc_index = getattr(seen.facts.get(record.ref), "rdc_index", None)
    return {
        "component": [component],
        "part": [part],
        "cpus": [host_paths.CPUS],
        "numa": [host_paths.NUMA],
        "rocm": [rocm.default_folder(seen.sections.get("rocm", NOT_COLLECTED))],
        "pci": [f"{pci.DEVICES}/{component}"],
        "hop": [f"{pci.DEVICES}/{address}" for address in (*bridges, component)],
        "nvidia": [f"{nvidia.GPUS}/{component}/information"],
        "nvml": [f"{nvidia.NVML}/{component}"],
        "nodes": [kfd.NODES],
        "node": [f"{kfd.NODES}/{agent.node}" for agent in agents],
        "cpu_only": [""] if component.startswith("cpu") else [],
        "hsa": [str(agent.hsa_index) for agent in agents],
        "smi": [str(agent.smi_index) for agent in agents],
        "rdc": [f"{rdc.VALUE}/{rdc_index}"],
    }


def _find(glob: str, keys: str, fact: Fact, record: Record, seen: Seen) -> Iterator[Excerpt]:
    matches = re.compile(translate(glob)).match
    for section in [Evidence("ok", files=seen.readings)] if fact.volatile else seen.sections.values():
        for path, text in section.files.items():
            if (
                matches(path)
                and _is_own_entry(record, path, text, seen)
                and (lines := _lines(text, keys)) is not None
            ):
                yield Excerpt(path, lines)
        yield from (Excerpt(path, f"-> {target}") for path, target in section.links.items() if matches(path))
        yield from (Excerpt(path, " ".join(found)) for path, found in section.dirs.items() if matches(path))
    for section in seen.sections.values():
        for path, why in section.unread.items():
            if matches(path) or glob.startswith(path + "/"):
                yield Excerpt(path, None, why)


def _is_own_entry(record: Record, path: str, text: str, seen: Seen) -> bool:
    """A node has many links, banks and caches. Only some are this record's."""
    if not re.search(r"(_links|mem_banks|caches)/\d+/properties$", path):
        return True
    entry = dict(re.findall(r"(?m)^(\w+) (\d+)$", text))
    if isinstance(record, Link | KfdLink):
        targets = {
            str(agent.node) for agent in records_of(Agent, seen.facts) if agent.component == record.target
        }
        return entry.get("node_to") in targets
    if isinstance(record, CacheKind):
        return [entry.get(key) for key in ("level", "type", "size")] == [
            str(value) for value in (record.level, record.type, record.size_kib)
        ]
    return not isinstance(record, Bank) or path.split("/")[-2] == record.bank.partition("/")[2]


def _lines(text: str, keys: str) -> str | None:
    if not keys:
        return text.rstrip("\n")
    # Without repeats: cpuinfo has the model once for each thread.
    return "\n".join(dict.fromkeys(re.findall(rf"(?m)^(?:{keys})(?:\s*[:=]| (?=[\d,]+$)).*", text))) or None
