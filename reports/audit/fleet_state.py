"""The facts that an audit works from."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import Any, TypeVar, cast

from collector.inventory.model import Fleet
from collector.schema import (
    HOST,
    SUBJECTS,
    Board,
    Host,
    Label,
    Link,
    MemoryErrors,
    R,
    Record,
    Scheduler,
    Snapshot,
    Value,
    fields,
    host_of,
)
from collector.schema.fields import Field
from collector.schema.records import address_order
from collector.sources import NOT_PROVISIONAL, STATUS_SOURCES, TRACKS, track_of
from db.changes.history import KnownFacts
from db.queries import Connection, changes, observations
from db.queries.changes import HostChange
from db.queries.observations import StoredObservation
from reports.audit.past import FIELDS, Past, Series, load_series
from reports.selection import attempts, labels, state, when

T = TypeVar("T")
COMPARED = [subject for subject in SUBJECTS if subject.among_peers]
#: The subjects that are compared between peers, and those that only a rule needs.
AUDITED = {*COMPARED, Link, MemoryErrors, Board, Scheduler}
UNORDERED = {Link, *(subject for subject in SUBJECTS if subject.open_prefix)}

#: A value that has not been read for longer than this is unknown to the audit.
MAX_AGE = timedelta(days=7)
#: A host that has not been read for this long is reported as such, and its software is not compared.
MAX_SILENCE = timedelta(days=3)


@dataclass(eq=False)
class Member:
    name: str
    seen: StoredObservation
    facts: Snapshot = field(repr=False)
    state: "FleetState" = field(repr=False)

    @property
    def is_last_known(self) -> bool:
        """Whether the host has stopped answering since its facts were read."""
        return bool(self.state.tried[self.name].failure) or self.name in self.state.silent

    def last_read(self, record: Record, name: str) -> datetime:
        return self.state.known[self.name].last_read((record.ref, name))

    @cached_property
    def past(self) -> Past:
        return Past(self.seen.host_id, self._changes, self._series)

    @property
    def _changes(self) -> Sequence[HostChange]:
        return self.state.once(_changes_by_host).get(self.name, ())

    @property
    def has_past(self) -> bool:
        """Whether anything has happened to it that `past` would tell of, other than a swapped part."""
        has_changed = any(each.change.kind != "replaced" for each in self._changes)
        return has_changed or self.seen.host_id in self.state.once(_hosts_with_counts)

    @cached_property
    def stands_for(self) -> list["Member"]:
        """The lookalikes for which it votes among peers, itself included. See `outliers.compare`."""
        return [self]

    @cached_property
    def names(self) -> list[str]:
        return [each.name for each in self.stands_for]

    def _series(self, subject: type[Record]) -> Series:
        # A silent host's week ends when it was last seen, so that it keeps its findings.
        if self.name in self.state.silent:
            return load_series(self.state.connection, subject, self.seen.at, self.seen.host_id)
        return self.state.once(_series_of_fleet, subject)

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

    def values(self, field: Field) -> set[Value]:
        """Those of all its devices, or its own one."""
        return {field.value(self.facts, record) for record in self.all(field.holder)}

    def however_old(self, record: R) -> R:
        """The record with the values that have gone unread for too long to be among `facts`."""
        return cast(R, self.state.known[self.name].facts[record.ref])


def is_uniform(members: Sequence[Member], subject: type[Record]) -> bool:
    """Whether each name in an open set has only one value. This quick test saves most comparisons."""
    name_and_value = attrgetter(*subject.stored()[-2:])
    pairs = {name_and_value(each) for member in members for each in member.all(subject)}
    return len(pairs) == len(dict(pairs))


@dataclass(frozen=True)
class FleetState:
    connection: Connection
    fleet: Fleet
    #: The time as of which the fleet is audited, or None for now.
    until: datetime | None
    #: Each host's last attempt, and the time of the fleet's newest observation.
    tried: dict[str, StoredObservation]
    newest: datetime | None
    #: Each host's facts, including values that are too old to be audited.
    known: dict[str, KnownFacts]
    retired: set[str]
    #: Every host that has been tried. One that has never been read has no facts.
    members: list[Member] = field(default_factory=list)
    #: For each host that has not been read for too long: its last capture, else its first attempt.
    silent: dict[str, StoredObservation] = field(default_factory=dict)
    #: By track, such as the BMC's, the last try for each host that is still being asked.
    apart: dict[str | None, dict[str, StoredObservation]] = field(default_factory=lambda: defaultdict(dict))
    _results: dict[object, Any] = field(default_factory=dict)

    @cached_property
    def now(self) -> datetime:
        return when.at_most_now(self.until)

    @property
    def bmcs(self) -> dict[str, StoredObservation]:
        return self.apart[attempts.BMC]

    @property
    def read_hosts(self) -> set[str]:
        """Those that have given their own word, and not only that of another track."""
        return {name for name, each in self.known.items() if HOST in each.facts}

    def once(self, work: Callable[..., T], *arguments: object) -> T:
        """What `work(self, *arguments)` gives, worked out only once for the whole fleet."""
        if (key := (work, *arguments)) not in self._results:
            self._results[key] = work(self, *arguments)
        return cast(T, self._results[key])


def _changes_by_host(state: FleetState) -> dict[str, list[HostChange]]:
    found = defaultdict(list)
    for item in changes.of_fields(state.connection, FIELDS, state.until):
        found[item.host].append(item)
    return found


def _series_of_fleet(state: FleetState, subject: type[Record]) -> Series:
    return load_series(state.connection, subject, state.newest) if state.newest else {}


def _hosts_with_counts(state: FleetState) -> set[int]:
    counted = (each for each in SUBJECTS if any(fact.counter for fact in each.declared().values()))
    return {host_id for subject in counted for host_id, _ in state.once(_series_of_fleet, subject)}


def load(
    connection: Connection, at: str | None, fleet: Fleet | None, only: Sequence[str] | None = None
) -> FleetState:
    """With `only`, it is as if the fleet had no other hosts."""
    until = when.until(at, connection)
    fleet = fleet or observations.fleet(connection, until)
    named = [
        *(each.field for each in fleet.expectations),
        *(name for plan in fleet.plans for name in plan.targets),
    ]
    expected = {fields.find(name).subject for name in named}
    readings = any(fields.find(name).fact.volatile for name in named)
    seen = state.last_seen(connection, only or state.select_hosts(connection, None, until), until)
    known = state.of_observations(connection, seen, until, {*AUDITED, *expected} - {Label}, readings)
    if Label in expected:
        known = labels.add_to(known, fleet.labels)
    retired = set(observations.retired(connection, until))
    tried = {
        name: last
        for name, last in attempts.of_hosts(connection, until).items()
        if name not in retired and (not only or name in seen)
    }
    read = (last for last in seen.values() if last.source in NOT_PROVISIONAL)
    # A node list that is ingested each night must not make up for scans that have stopped.
    asked = [last for last in tried.values() if not last.track] or tried.values()
    newest = max((last.at for last in (*asked, *read)), default=None)
    found = FleetState(connection, fleet, until, tried, newest, known, retired)
    _add_tracks(found)
    _add_members(found, seen)
    return found


def _add_tracks(found: FleetState) -> None:
    connection, until, tried, known = found.connection, found.until, found.tried, found.known
    for track in TRACKS:
        for name, last in observations.latest(connection, at=until, track=track).items():
            # What a track said is dropped once it is no longer asked, as after an ingest of long ago.
            if name in tried and tried[name].at - last.at <= MAX_AGE:
                found.apart[track][name] = last
            elif name in known:
                own = {ref: each for ref, each in known[name].facts.items() if track_of(ref.subject) != track}
                known[name] = replace(known[name], facts=own)


def _add_members(found: FleetState, seen: Mapping[str, StoredObservation]) -> None:
    """Add every host that has been tried, and note which of them are silent."""
    connection, tried, known, newest = found.connection, found.tried, found.known, found.newest
    scanned = sorted(last.at for last in tried.values() if last.source in STATUS_SOURCES)
    usual = scanned[len(scanned) // 2] if scanned else None
    for name in tried.keys() - known.keys():
        found.members.append(Member(name, tried[name], {}, found))
        first = observations.of_host(connection, tried[name].host_id)[0]
        if tried[name].failure and newest and newest - first.at >= MAX_SILENCE:
            found.silent[name] = first
    for name, each in known.items():
        found.members.append(member := Member(name, seen[name], _without_old_values(each), found))
        # Hosts that are up are held to the median time, so that scanning one does not make the rest late.
        due = newest if tried[name].failure else usual
        last_read = member.seen
        # A source that sets no status, such as a bundle, does not end an outage.
        if tried[name].failure and last_read.source not in STATUS_SOURCES:
            answered = observations.latest(
                connection, host=name, successful=True, sources=STATUS_SOURCES, at=found.until
            )
            last_read = answered.get(name, last_read)
        # A host that is known only from imported files is never scanned, so it cannot be late.
        if tried[name].source in STATUS_SOURCES and due and due - last_read.at >= MAX_SILENCE:
            found.silent[name] = last_read


def _without_old_values(known: KnownFacts) -> Snapshot:
    facts = dict(known.facts) if known.stale else known.facts
    for (ref, name), last_read in known.stale.items():
        is_old = known.seen_at and known.seen_at - last_read > MAX_AGE
        if is_old and ref in facts and name not in facts[ref].keys:
            facts[ref] = replace(facts[ref], **{name: None})
    return facts
