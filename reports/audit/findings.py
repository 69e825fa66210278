"""What an audit reports."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from collector import hostsets
from collector.schema import Value, plain
from reports.rows import Row, Table

COLUMNS = [
    *("host", "component", "field", "rule", "severity", "value", "expected"),
    *("components", "detail", "agreeing", "peers", "advice"),
]


class Severity(StrEnum):
    CRITICAL = "critical"  # Jobs fail, or soon will.
    WARNING = "warning"


@dataclass(frozen=True)
class Rule:
    name: str
    severity: Severity
    meaning: str
    advice: str
    #: Globs of fields. An outlier or a broken expectation in one is a consequence of this rule's finding.
    explains: tuple[str, ...] = ()


@dataclass(frozen=True)
class Finding:
    host: str
    rule: Rule
    field: str
    value: Value
    expected: Value
    components: tuple[str, ...] = ()
    detail: str | None = None
    #: `peers` is the number of hosts on which the field is known, and `agreeing` how many have `expected`.
    agreeing: int | None = None
    peers: int | None = None
    #: The fields and rules whose findings on this host would explain this one.
    causes: tuple[str, ...] = ()

    def row(self) -> Row:
        return {
            "host": self.host,
            "component": self.components[0] if len(self.components) == 1 else None,
            "field": self.field,
            "rule": self.rule.name,
            "severity": self.rule.severity.value,
            "value": plain(self.value),
            "expected": plain(self.expected),
            "components": ", ".join(self.components) or None,
            "detail": self.detail,
            "agreeing": self.agreeing,
            "peers": self.peers,
            "advice": self.rule.advice,
        }


@dataclass(frozen=True)
class Rollout:
    """A field on which peers are too evenly split for any of them to be an outlier."""

    field: str
    hosts: dict[Value, set[str]]
    causes: tuple[str, ...] = ()

    def sides(self) -> list[tuple[Value, set[str]]]:
        return sorted(self.hosts.items(), key=lambda side: (-len(side[1]), str(side[0])))

    def document(self) -> dict[str, object]:
        values = [
            {"value": plain(value), "host_count": len(hosts), "hosts": hostsets.fold(hosts)}
            for value, hosts in self.sides()
        ]
        return {"field": self.field, "values": values}


def table(findings: Iterable[Finding]) -> Table:
    types: dict[str, type] = dict.fromkeys(COLUMNS, str) | {"agreeing": int, "peers": int}
    return Table(COLUMNS, [finding.row() for finding in findings], types)
