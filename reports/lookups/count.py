"""Count the values of fields, and list the hosts that have each."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, product
from operator import attrgetter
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
    """One combination of values, and the devices and hosts that have it."""

    values: Values
    devices: int
    hosts: list[str]
    #: The hosts on which the last attempt did not read one of the values.
    stale: list[str]


class Count(NamedTuple):
    """The answer of `inv count`."""

    fields: list[Field]
    #: The subject that is counted, such as hosts, GPUs or links.
    subject: type[Record]
    tallies: list[Tally]

    def table(self) -> Table:
        """Return a row for each combination of values, with how many have it and on which hosts."""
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
    """Split the arguments of `inv count` into fields and hosts. They may come in any order.

    A word that is neither goes with the kind that it resembles, so that it gets the right error message.
    """
    host_names = {*observations.host_names(connection), *former_names.present(connection)}
    labels = field_names.known_labels(connection)

    def is_host(word: str) -> bool:
        """Return whether a command-line word names hosts, and not a field or a label."""
        if fields.label_in(word, labels):
            return False
        if word in host_names:
            return True
        if fields.lookup(word):
            return False
        return hostsets.is_set(word) or not fields.resembles(word, labels)

    hosts = [word for word in words if is_host(word)]
    wanted = [word for word in words if word not in hosts]
    if wanted:
        return wanted, hosts
    if words[0] in host_names:
        raise InputError(f"name a field too, as in: inv count gpu.vbios {words[0]}")
    return hosts[:1], hosts[1:]  # The first word is probably a mistyped field.


class _Sample(NamedTuple):
    """One thing to count: the values of a host, of a device, or of a combination of devices."""

    host: str
    values: Values
    is_stale: bool


class _Cell(NamedTuple):
    field_name: str
    value: Value
    is_stale: bool


def count(
    connection: Connection,
    wanted: Sequence[str],
    hosts: Sequence[str] | None,
    conditions: Sequence[str],
    at: str | None,
) -> Count:
    """Count each combination of the fields' values, the commonest first.

    If the fields belong to one kind of device, devices are counted. Otherwise hosts are counted.
    """
    until = when.until(at, connection)
    asked = list(dict.fromkeys(field_names.one_field(connection, name, until) for name in wanted))
    chosen = where.parse(connection, conditions, until)
    if chosen.on_columns:
        name, _ = chosen.on_columns[0]
        raise fields.unknown_field(name, field_names.known_labels(connection))
    host_names = state.select_hosts(connection, hosts, until)
    facts_by_host = where.facts_for(connection, host_names, until, [*asked, *chosen.fields])

    kinds = _device_kinds(asked)
    samples: list[_Sample] = []
    for host, known in facts_by_host.items():
        if chosen.matches_host(known.facts):
            samples += _samples(host, known, asked, kinds, chosen)

    counts_devices = len(kinds) == 1
    down_hosts = attempts.failed_for(connection, {field.subject for field in asked}, until)
    tallies = _tallies(_with_close_values_merged(samples, asked), down_hosts, counts_devices)
    return Count(asked, kinds[0] if counts_devices else Host, tallies)


def _device_kinds(asked: Sequence[Field]) -> list[type[Record]]:
    """Return the kinds of device that the fields belong to.

    If there are fields of ports and of NICs, only ports are returned: each is counted with its own NIC.
    """
    holders = dict.fromkeys(field.holder for field in asked if field.holder.keys)
    parents = {holder.belongs_to for holder in holders}
    return [holder for holder in holders if holder.subject not in parents]


def _with_close_values_merged(samples: Sequence[_Sample], asked: Sequence[Field]) -> Iterator[_Sample]:
    """Yield the samples, with one value standing for all that are equal within their field's tolerance."""
    representatives = []
    for column, field in enumerate(asked):
        value_counts = Counter(sample.values[column] for sample in samples)
        representatives.append(field.fact.representatives(value_counts))
    for host, values, is_stale in samples:
        pairs = zip(representatives, values, strict=True)
        merged_values = tuple(representative.get(value, value) for representative, value in pairs)
        yield _Sample(host, merged_values, is_stale)


def _tallies(samples: Iterable[_Sample], down_hosts: set[str], counts_devices: bool) -> list[Tally]:
    """Count the hosts or devices that have each combination of values, the commonest first.

    Each sample has the values of one host or device. A host is marked as stale if a value is out of date, or
    if it is in `down_hosts`.
    """
    sample_hosts: dict[Values, list[str]] = defaultdict(list)
    stale_hosts: dict[Values, set[str]] = defaultdict(set)
    for host, values, is_stale in samples:
        sample_hosts[values].append(host)
        if is_stale or host in down_hosts:
            stale_hosts[values].add(host)
    tallies = []
    for values, hosts in sample_hosts.items():
        distinct_hosts = list(dict.fromkeys(hosts))
        number = len(hosts) if counts_devices else len(distinct_hosts)
        tallies.append(Tally(values, number, distinct_hosts, sorted(stale_hosts[values])))
    return sorted(tallies, key=lambda tally: (-tally.devices, str(tally.values)))


def _samples(
    host: str, known: KnownFacts, asked: Sequence[Field], kinds: Sequence[type[Record]], chosen: Where
) -> Iterator[_Sample]:
    """Yield the values of the `asked` fields for each device of a host, to be counted.

    `kinds` are the kinds of device that the fields belong to. With several kinds, such as GPUs and NICs,
    yield each distinct combination. With none, yield the host's values once. `chosen` has the `--where`
    conditions.
    """
    host_fields = [field for field in asked if not field.holder.keys]
    choices = [[_cells(known, None, host_fields)]]
    for kind in kinds:
        kind_fields = [field for field in asked if field.holder.subject in (kind.subject, kind.belongs_to)]
        device_cells = [
            _cells(known, record, kind_fields)
            for record in known.facts.values()
            if type(record) is kind and chosen.matches(known.facts, record)
        ]
        if len(kinds) > 1:
            # Hosts are counted, so equal devices count once, and a host without this kind still counts.
            device_cells = list(set(device_cells)) or [_cells(known, None, kind_fields)]
        choices.append(device_cells)

    for combination in product(*choices):
        cells = {cell.field_name: cell for cell in chain(*combination)}
        values = tuple(cells[field.name].value for field in asked)
        yield _Sample(host, values, is_stale=any(map(attrgetter("is_stale"), cells.values())))


def _cells(known: KnownFacts, device: Record | None, wanted: Sequence[Field]) -> tuple[_Cell, ...]:
    """Return the values of some fields on one device, or on the host itself if `device` is None."""
    component = device.ref.component if device else ""
    cells = []
    for field in wanted:
        is_of_device = type(device) is field.holder
        record = device if is_of_device else known.facts.get(Ref(field.holder.subject, component))
        if record is None:
            cells.append(_Cell(field.name, ABSENT if field.holder.keys else None, is_stale=False))
        else:
            is_stale = bool(known.stale) and field.cell(record) in known.stale
            cells.append(_Cell(field.name, field.value(known.facts, record), is_stale))
    return tuple(cells)
