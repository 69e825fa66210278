"""Count the values of fields, and list the hosts that have each."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from collector import hostsets
from collector.errors import InputError
from collector.schema import Host, Record, Value, fields, plain
from collector.schema.fields import Field
from db.queries import Connection
from reports.rows import Row, Table
from reports.selection import field_names, state


class Tally(NamedTuple):
    values: tuple[Value, ...]
    devices: int
    hosts: list[str]


class Count(NamedTuple):
    fields: list[Field]
    #: The subject that is counted, such as hosts, GPUs or links.
    subject: type[Record]
    tallies: list[Tally]

    def table(self) -> Table:
        columns = [*(field.name for field in self.fields), "count", "host_count", "hosts"]
        rows: list[Row] = [
            dict(zip(columns, [*map(plain, values), devices, len(hosts), hostsets.fold(hosts)], strict=True))
            for values, devices, hosts in self.tallies
        ]
        return Table(columns, rows)


def count(
    connection: Connection, wanted: Sequence[str], hosts: Sequence[str] | None, at: str | None
) -> Count:
    """Count each combination of values, the commonest first. Host fields combine with any others."""
    if any("*" in name for name in wanted):
        raise InputError("count takes whole names, such as gpu.vbios or gpu.firmware.mec, and no globs")
    asked = [fields.find(name) for name in dict.fromkeys(wanted)]
    field_names.check(connection, wanted)
    subjects = {field.holder for field in asked} - {Host}
    if len(subjects) > 1:
        mixed = " and ".join(sorted(subject.subject for subject in subjects))
        raise InputError(f"fields of {mixed} cannot be counted together; ask for each in turn")
    subject = subjects.pop() if subjects else Host
    needed: set[type[Record]] = {Host, subject, *(field.subject for field in asked)}
    known = state.of_hosts(connection, hosts, at, needed, any(field.fact.volatile for field in asked))
    things = [
        (host, tuple(field.value(each.facts, record) for field in asked))
        for host, each in known.items()
        for record in each.facts.values()
        if isinstance(record, subject)
    ]
    alike = [
        field.fact.representatives(Counter(values[i] for _, values in things))
        for i, field in enumerate(asked)
    ]
    where = defaultdict(list)
    for host, values in things:
        where[tuple(same.get(value, value) for same, value in zip(alike, values, strict=True))].append(host)
    tallies = [Tally(values, len(found), list(dict.fromkeys(found))) for values, found in where.items()]
    return Count(asked, subject, sorted(tallies, key=lambda tally: (-tally.devices, str(tally.values))))
