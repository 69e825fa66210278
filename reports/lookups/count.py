"""Count the values of fields, and list the hosts that have each."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from collector import hostsets
from collector.errors import InputError
from collector.schema import ABSENT, Host, Record, Ref, Value, fields, plain
from collector.schema.fields import Field
from db.changes.history import KnownFacts
from db.queries import Connection, former_names, observations
from reports.rows import Row, Table
from reports.selection import attempts, field_names, state, when, where
from reports.selection.where import Where

Values = tuple[Value, ...]


class Tally(NamedTuple):
    values: Values
    devices: int
    hosts: list[str]
    #: Those of the hosts on which the last try did not read one of the values.
    stale: list[str]


class Count(NamedTuple):
    fields: list[Field]
    #: The subject that is counted, such as hosts, GPUs or links.
    subject: type[Record]
    tallies: list[Tally]

    def table(self) -> Table:
        rows: list[Row] = [
            {
                **{field.name: plain(value) for field, value in zip(self.fields, values, strict=True)},
                "count": devices,
                "host_count": len(hosts),
                "hosts": hostsets.fold(hosts),
                "stale": hostsets.fold(stale) or None,
            }
            for values, devices, hosts, stale in self.tallies
        ]
        return Table([*(field.name for field in self.fields), "count", "host_count", "hosts", "stale"], rows)


def fields_and_hosts(connection: Connection, words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Tell fields from hosts, in any order. A word that is neither goes with those that it looks like."""
    known, labels = (
        {*observations.host_names(connection), *former_names.present(connection)},
        field_names.known_labels(connection),
    )

    def is_host(word: str) -> bool:
        if fields.label_in(word, labels):
            return False
        return word in known or (
            not fields.lookup(word) and (hostsets.is_set(word) or not fields.resembles(word, labels))
        )

    hosts = [word for word in words if is_host(word)]
    wanted = [word for word in words if word not in hosts]
    if not wanted and words[0] in known:
        raise InputError(f"name a field too, as in: inv count gpu.vbios {words[0]}")
    return (wanted, hosts) if wanted else (hosts[:1], hosts[1:])


def count(
    connection: Connection,
    wanted: Sequence[str],
    hosts: Sequence[str] | None,
    conditions: Sequence[str],
    at: str | None,
) -> Count:
    """Count each combination of values, the commonest first. With devices of several kinds, count hosts."""
    until = when.until(at, connection)
    asked = list(dict.fromkeys(field_names.one_field(connection, name, until) for name in wanted))
    chosen = where.parse(connection, conditions, until)
    for name, _ in chosen.on_columns:
        raise fields.unknown_field(name, field_names.known_labels(connection))
    known = where.facts_for(
        connection, state.select_hosts(connection, hosts, until), until, [*asked, *chosen.fields]
    )
    holders = dict.fromkeys(field.holder for field in asked if field.holder.keys)
    # A port is counted together with its NIC, and not against every NIC.
    kinds = [each for each in holders if all(other.belongs_to != each.subject for other in holders)]
    things = [
        (host, *thing)
        for host, each in known.items()
        if chosen.matches_host(each.facts)
        for thing in _things(each, asked, kinds, chosen)
    ]
    alike = [
        field.fact.representatives(Counter(values[i] for _, values, _ in things))
        for i, field in enumerate(asked)
    ]
    down = attempts.failed_for(connection, {field.subject for field in asked}, until)
    found: dict[Values, list[str]] = defaultdict(list)
    stale: dict[Values, set[str]] = defaultdict(set)
    for host, values, is_stale in things:
        values = tuple(same.get(value, value) for same, value in zip(alike, values, strict=True))
        if len(kinds) == 1 or found[values][-1:] != [host]:
            found[values].append(host)
        if is_stale or host in down:
            stale[values].add(host)
    tallies = [
        Tally(values, len(own), list(dict.fromkeys(own)), sorted(stale[values]))
        for values, own in found.items()
    ]
    tallies.sort(key=lambda tally: (-tally.devices, str(tally.values)))
    return Count(asked, kinds[0] if len(kinds) == 1 else Host, tallies)


def _things(
    known: KnownFacts, asked: Sequence[Field], kinds: Sequence[type[Record]], chosen: Where
) -> Iterator[tuple[Values, bool]]:
    """The values of each device, or of each combination of a host's devices, and whether any is stale."""
    facts = known.facts

    def cells(device: Record | None, own: Sequence[Field]) -> Iterator[tuple[str, Value, bool]]:
        for field in own:
            place = device.ref.component if device else ""
            record = device if type(device) is field.holder else facts.get(Ref(field.holder.subject, place))
            if record is None:
                yield field.name, ABSENT if field.holder.keys else None, False
            else:
                is_stale = bool(known.stale) and field.cell(record) in known.stale
                yield field.name, field.value(facts, record), is_stale

    choices = [[tuple(cells(None, [field for field in asked if not field.holder.keys]))]]
    for kind in kinds:
        own = [field for field in asked if field.holder.subject in (kind.subject, kind.belongs_to)]
        devices = (each for each in facts.values() if type(each) is kind and chosen.matches(facts, each))
        found = [tuple(cells(each, own)) for each in devices]
        choices.append(found if len(kinds) == 1 else list(set(found)) or [tuple(cells(None, own))])
    for parts in product(*choices):
        values = {name: value for part in parts for name, value, _ in part}
        yield tuple(values[field.name] for field in asked), any(cell[2] for part in parts for cell in part)
