"""Load the hosts that one side of a diff names."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from collector import hostsets
from collector.errors import InputError
from collector.schema import SUBJECTS
from db.queries import Connection
from reports.comparison import findings
from reports.comparison.findings import HostFindings
from reports.selection import attempts, state, when
from reports.selection.state import HostState

#: An @ after a name or a range introduces a time. Any other @ starts a group's name.
TIME_SIGN = re.compile(r"(?<=[^,!&^\s])@")


class Member(NamedTuple):
    state: HostState
    findings: HostFindings
    #: The time that was asked for, or None for now.
    until: datetime | None

    @property
    def is_stale(self) -> bool:
        """Whether any of the host's facts are last known values, and not from its last attempt."""
        return bool(self.state.last.failure or self.state.known.stale)


#: By name and in order. A host that had not been read by the time asked for has None.
Side = dict[str, Member | None]
States = dict[str, HostState | None]


def with_time(spec: str, at: str | None) -> str:
    """Add the time of `--at` to a spec of the form `HOSTS`. A spec `HOSTS@WHEN` keeps its own time."""
    return spec if at is None or TIME_SIGN.search(spec) else f"{spec}@{at}"


def is_one_host(specs: Sequence[str]) -> bool:
    """Return whether the specs name just one host, and no group, list, range or glob."""
    return len(specs) == 1 and not re.search(r"^@|[\[,!&^*?]", TIME_SIGN.split(specs[0])[0])


def load(connection: Connection, a: str, b: Sequence[str], readings: bool) -> tuple[Side, Side]:
    """Load the hosts on both sides of `inv diff A B...`, with their findings.

    Each argument is `HOSTS` or `HOSTS@WHEN`. `readings` also loads the values that change all the time, such
    as temperatures.
    """
    # A time such as 7d is parsed once, so that the fleet is judged once for it.
    specs_by_time = defaultdict(list)
    for spec in dict.fromkeys([a, *b]):
        specs_by_time[_time_of(spec)].append(spec)
    # One host of many may be unread, but a side that is one host must have been read.
    sole_specs = [a, *b] if len(b) == 1 else [a]

    members: dict[str, Side] = {}
    for time, specs in specs_by_time.items():
        until = when.until(time, connection)
        states: dict[str, States] = {}
        for spec in specs:
            if spec in sole_specs and is_one_host([spec]):
                host = state.of_host(connection, spec)
                states[spec] = {host.name: host}
            else:
                states[spec] = _states(connection, spec, until, readings)
        host_findings = findings.of_hosts(connection, set().union(*states.values()), until)
        for spec in specs:
            members[spec] = _members(states[spec], host_findings, until)
    return members[a], _united([members[spec] for spec in b])


def _members(states: States, host_findings: Mapping[str, HostFindings], until: datetime | None) -> Side:
    return {name: Member(host, host_findings[name], until) if host else None for name, host in states.items()}


def only_member(side: Side) -> Member:
    """Return the host of a side that was named as one host."""
    (member,) = side.values()
    assert member is not None
    return member


def is_same_observation(a: Member | None, b: Member | None) -> bool:
    if a is None or b is None:
        return a is b
    return a.state.seen.id == b.state.seen.id


def _time_of(spec: str) -> str | None:
    _, *time = TIME_SIGN.split(spec, maxsplit=1)
    return time[0] if time else None


def _states(connection: Connection, spec: str, until: datetime | None, readings: bool) -> States:
    """Load the hosts that one `HOSTS[@WHEN]` argument names. A host not yet read at `until` gets None."""
    chosen = state.select_hosts(connection, TIME_SIGN.split(spec)[:1], until)
    tried = attempts.of_hosts(connection, until)
    seen = state.last_seen(connection, chosen, until)
    known = state.of_observations(connection, seen, until, SUBJECTS, readings)
    states: States = dict.fromkeys(chosen)
    return states | {name: HostState(name, known[name], seen[name], tried[name]) for name in seen}


def _united(sides: Sequence[Side]) -> Side:
    """Join several sets of hosts into one. Raise an error if one host is named at two different times."""
    united: Side = {}
    for side in sides:
        for name, member in side.items():
            if not is_same_observation(united.setdefault(name, member), member):
                raise InputError(f"{name} is named with two different times; run one diff for each time")
    return {name: united[name] for name in sorted(united, key=hostsets.natural_order)}
