"""The facts that an audit works from."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import Any

from collector.inventory.model import Fleet
from collector.schema import SUBJECTS, Host, Link, R, Record, Snapshot, fields, host_of
from collector.schema.records import address_order
from collector.sources import NOT_PROVISIONAL, STATUS_SOURCES
from db.changes.history import KnownFacts
from db.queries import Connection, observations
from db.queries.observations import StoredObservation
from reports.selection import state, when

#: The subjects that are compared between peers, and those that only a rule needs.
AUDITED = [subject for subject in SUBJECTS if subject.among_peers or subject is Link]
UNORDERED = {Link, *(subject for subject in SUBJECTS if subject.open_prefix)}

#: A value that has not been read for longer than this is unknown to the audit.
MAX_AGE = timedelta(days=7)
#: A host that has not been read for this long is reported as such, and compared with none.
MAX_SILENCE = timedelta(days=3)


@dataclass(eq=False)
class Member:
    name: str
    seen: StoredObservation
    facts: Snapshot = field(repr=False)

    @property
    def host(self) -> Host:
        return host_of(self.facts)

    @cached_property
    def _by_subject(self) -> dict[type[Record], list[Any]]:
        found: dict[type[Record], list[Record]] = defaultdict(list)
        for subject, records in groupby(self.facts.values(), type):
            found[subject] += records
        for subject in found.keys() - UNORDERED:
            found[subject].sort(key=address_order)
        return found

    def all(self, subject: type[R]) -> list[R]:
        return self._by_subject[subject]


def is_uniform(members: Sequence[Member], subject: type[Record]) -> bool:
    """Whether each name in an open set has only one value. This quick test saves most comparisons."""
    name_and_value = attrgetter(*subject.stored()[-2:])
    pairs = {name_and_value(each) for member in members for each in member.all(subject)}
    return len(pairs) == len(dict(pairs))


@dataclass(frozen=True)
class FleetState:
    fleet: Fleet
    #: The time as of which the fleet is audited, or None for now.
    until: datetime | None
    #: Each host's last attempt, and the time of the fleet's newest observation.
    tried: dict[str, StoredObservation]
    newest: datetime | None
    #: Each host's facts, including values that are too old to be audited.
    known: dict[str, KnownFacts]
    #: `members` were read recently. `silent` has the last successful observation of each other host.
    members: list[Member]
    silent: dict[str, StoredObservation]
    retired: set[str]


def load(connection: Connection, at: str | None, fleet: Fleet | None) -> FleetState:
    until = when.until(at, connection)
    fleet = fleet or observations.fleet(connection, until)
    expected = {fields.find(expectation.field).subject for expectation in fleet.expectations}
    readings = any(fields.find(expectation.field).fact.volatile for expectation in fleet.expectations)
    seen = state.last_seen(connection, state.select_hosts(connection, None, until), until)
    known = state.of_observations(connection, seen, until, {*AUDITED, *expected}, readings)
    retired = set(observations.retired(connection, until))
    attempts = observations.last_attempts(connection, at=until)
    tried = {name: last for name, last in attempts.items() if name not in retired}
    firm = (last for last in seen.values() if last.source in NOT_PROVISIONAL)
    newest = max((last.at for last in (*tried.values(), *firm)), default=None)
    usual = sorted(last.at for last in tried.values())[len(tried) // 2] if tried else None
    members, silent = [], {}
    for name, each in known.items():
        member = Member(name, seen[name], _without_old_values(each))
        # Hosts that are up are held to the median time, so that scanning one does not make the rest late.
        due = newest if tried[name].failure else usual
        last_read = member.seen
        # A source that sets no status, such as a bundle, does not end an outage.
        if tried[name].failure and last_read.source not in STATUS_SOURCES:
            answered = observations.latest(
                connection, host=name, successful=True, sources=STATUS_SOURCES, at=until
            )
            last_read = answered.get(name, last_read)
        # A host that is known only from a provisional source is never scanned, so it cannot be late.
        if member.host.probed and due and due - last_read.at >= MAX_SILENCE:
            silent[name] = last_read
        else:
            members.append(member)
    return FleetState(fleet, until, tried, newest, known, members, silent, retired)


def _without_old_values(known: KnownFacts) -> Snapshot:
    facts = dict(known.facts) if known.stale else known.facts
    for (ref, name), last_read in known.stale.items():
        is_old = known.seen_at and known.seen_at - last_read > MAX_AGE
        if is_old and ref in facts and name not in facts[ref].keys:
            facts[ref] = replace(facts[ref], **{name: None})
    return facts
