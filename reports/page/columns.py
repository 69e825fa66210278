"""Every host's facts, encoded by field. Each distinct value is stored once, which keeps the page small."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import TypedDict

from collector.schema import ABSENT, SUBJECTS_BY_NAME, Entry, Record, Value, fields
from db.changes.history import KnownFacts
from reports import phrases
from reports.audit.fleet_state import AUDITED, FleetState, Member
from reports.selection import when

#: For each host, one field's value in each of the host's records.
Values = dict[str, tuple[Value, ...]]


class Column(TypedDict):
    name: str
    table: str
    is_key: bool
    #: The distinct values. Each is one text for all of a host's records, a text for each, or None if none.
    values: list[str | list[str] | None]
    #: The hosts' values, run-length encoded: an index into `values`, a number of hosts, and so on.
    runs: list[int]


def encode(hosts: Sequence[str], known: Mapping[str, KnownFacts], state: FleetState) -> list[Column]:
    members = [Member(name, state.tried[name], each.facts, state) for name, each in known.items()]
    columns = [
        _column(hosts, name, "status", values) for name, values in _status(hosts, known, state).items()
    ]
    for subject in (subject for subject in AUDITED if subject.among_peers):
        by_field = _open_set(members, subject) if subject.open_prefix else _declared(members, subject)
        owner = subject.open_prefix and subject.belongs_to
        table = SUBJECTS_BY_NAME[owner].table if owner else subject.table
        for name, values in by_field.items():
            if any(value is not None for each in values.values() for value in each):
                is_key = not subject.open_prefix and name.partition(".")[2] in subject.keys
                columns.append(_column(hosts, name, table, values, is_key))
    return columns


def _status(hosts: Sequence[str], known: Mapping[str, KnownFacts], state: FleetState) -> dict[str, Values]:
    status: dict[str, Values] = defaultdict(dict)
    for host in hosts:
        last, each = state.tried.get(host), known.get(host)
        status["last try"][host] = ((last.detail or "ok") if last else "never tried",)
        status["last seen"][host] = (when.local(each.seen_at) if each and each.seen_at else "never",)
        facts, not_read = (each.facts, each.stale) if each else ({}, {})
        stale = {facts[ref].field_name(name) for ref, name in not_read if ref in facts}
        status["not read that time"][host] = (" ".join(sorted(stale)),) if stale else ()
        for label, value in state.fleet.labels.get(host, {}).items():
            status[f"label {label}"][host] = (value,)
    for group, members in state.fleet.groups.items():
        for host in members:
            status["groups"][host] = (", ".join([*map(str, status["groups"].get(host, ())), group]),)
    return status


def _declared(members: Sequence[Member], subject: type[Record]) -> dict[str, Values]:
    names = [name for name in subject.stored() if not subject.declared()[name].detail]
    read, found = attrgetter(*names), {f"{subject.subject}.{name}": Values() for name in names}
    for member in members:
        by_field = zip(*map(read, member.all(subject)), strict=True)
        for values, own in zip(found.values(), by_field, strict=False):
            values[member.name] = own
    return found


def _open_set(members: Sequence[Member], subject: type[Record]) -> dict[str, Values]:
    parts = {record.ref.part for member in members for record in member.all(subject)}
    found: dict[str, Values] = {}
    for part in sorted(parts):
        field = fields.find(f"{subject.open_prefix}.{part}")
        found[field.name] = {
            member.name: tuple(field.value(member.facts, record) for record in member.all(field.holder))
            for member in members
        }
    return found


def _column(hosts: Sequence[str], name: str, table: str, values: Values, is_key: bool = False) -> Column:
    field = fields.lookup(name)
    alike = {}
    if field and field.fact.tolerance:
        alike = field.fact.representatives(Counter(value for each in values.values() for value in each))
    indexes: dict[tuple[Value, ...], int] = {}
    by_host = (values.get(host, ()) for host in hosts)
    order = [
        indexes.setdefault(tuple(map(alike.get, own)) if alike else own, len(indexes)) for own in by_host
    ]
    absent = "not set" if field and issubclass(field.subject, Entry) else "none"

    def written(own: tuple[Value, ...]) -> str | list[str] | None:
        texts = [absent if value is ABSENT else phrases.value(name, value) for value in own]
        return texts if texts and (is_key or len(set(texts)) > 1) else texts[0] if texts else None

    runs = [number for index, run in groupby(order) for number in (index, len(list(run)))]
    return Column(name=name, table=table, is_key=is_key, values=list(map(written, indexes)), runs=runs)
