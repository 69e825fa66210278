"""What is known of the hosts that a user names, now or at a time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from collector import hostsets, normalize, sources
from collector.errors import InputError, UnknownHostError, unknown
from collector.schema import SUBJECTS, Agent, Gpu, Label, Port, Record
from db.changes.history import KnownFacts
from db.queries import Connection, captures, former_names, inventories, observations, versions
from db.queries.observations import StoredObservation
from reports.rows import Row, Table
from reports.selection import attempts, fabrics, labels, when

ONLY_LOG = "only its kernel's log is known, which `inv events` shows"


@dataclass(frozen=True)
class HostState:
    """What is known of one host at one time, and which observations it comes from."""

    name: str
    known: KnownFacts
    #: `seen` is the observation that `known` comes from. `last` is the last attempt, which may have failed.
    seen: StoredObservation
    last: StoredObservation
    #: By track, such as the BMC's: when it last gave a capture, and why its last attempt failed, if it did.
    track_times: dict[str, datetime] = field(default_factory=dict)
    track_failures: dict[str, str] = field(default_factory=dict)


def select_hosts(
    connection: Connection,
    patterns: Sequence[str] | None,
    at: datetime | None = None,
    with_retired: bool = False,
    untried: Iterable[str] = (),
) -> list[str]:
    """Return the hosts that match, or all. A host that was retired by `at` matches only its exact name.

    `untried` has names that count as hosts although the archive may lack them.
    """
    known = observations.host_names(connection).union(untried)
    renamed = former_names.present(connection) if patterns else {}
    if patterns:
        names_group = "@" in "".join(patterns)  # Otherwise the inventory need not be loaded.
        groups = inventories.current(connection).groups if names_group else {}
        chosen = hostsets.select(patterns, known, groups, renamed)
    else:
        chosen = sorted(known, key=hostsets.natural_order)
    retired = {} if with_retired else observations.retired(connection, at)
    exact = {renamed.get(name, name) for name in patterns or ()}
    return [name for name in chosen if name not in retired or name in exact]


def of_hosts(
    connection: Connection,
    patterns: Sequence[str] | None,
    at: str | None,
    subjects: Iterable[type[Record]],
    readings: bool = False,
) -> dict[str, KnownFacts]:
    """Return the facts of the matching hosts that had given a capture by `at`, in order of name."""
    until = when.until(at, connection)
    chosen = last_seen(connection, select_hosts(connection, patterns, until), until)
    return of_observations(connection, chosen, until, subjects, readings)


def last_seen(
    connection: Connection, hosts: Iterable[str], until: datetime | None
) -> dict[str, StoredObservation]:
    """Return the last successful observation up to `until` of each host that has one."""
    seen = observations.latest(connection, successful=True, at=until)
    return {name: seen[name] for name in hosts if name in seen}


def of_observations(
    connection: Connection,
    chosen: Mapping[str, StoredObservation],
    until: datetime | None,
    subjects: Iterable[type[Record]],
    readings: bool = False,
) -> dict[str, KnownFacts]:
    """Load each host's records of some kinds (`subjects`), as they were at its observation in `chosen`.

    `readings` adds the volatile values, such as temperatures.
    """
    subjects = list(subjects)
    if Label in subjects:
        stored = [subject for subject in subjects if subject is not Label]
        without_labels = of_observations(connection, chosen, until, stored, readings)
        return labels.add_to(without_labels, labels.at(connection, until))
    if readings:
        subjects = {*subjects, Gpu, Agent}  # These records are needed to assign each counter to its GPU.
    known = versions.load(connection, {last.host_id: last.at for last in chosen.values()}, until, subjects)
    if Port in subjects:
        fabrics.add_switches(connection, known.values(), until, named_at=until)
    return {
        name: _with_readings(connection, name, last, known[last.host_id]) if readings else known[last.host_id]
        for name, last in chosen.items()
    }


def of_host(connection: Connection, spec: str) -> HostState:
    """Load one host, given as `HOST` or `HOST@WHEN`."""
    name, has_time, time = spec.partition("@")
    if not name:
        raise InputError(f'"{spec}": name one host here, as HOST or HOST@WHEN')
    name = former_names.present(connection).get(name, name)
    until = when.parse(time, connection).until if has_time else None
    seen = observations.latest(connection, host=name, successful=True, at=until).get(name)
    if seen is None:
        raise _never_seen(connection, name, until)
    known = versions.load(connection, {seen.host_id: seen.at}, until, SUBJECTS)[seen.host_id]
    # Use the switches' latest names, so that a renamed switch is no difference between two times.
    fabrics.add_switches(connection, [known], until, named_at=None)
    last = attempts.of_hosts(connection, until, name)[name]
    host = HostState(name, _with_readings(connection, name, seen, known), seen, last)
    for track in sources.TRACKS:
        attempt = observations.latest(connection, host=name, at=until, track=track).get(name)
        if attempt is None:
            continue
        success = observations.latest(connection, host=name, at=until, track=track, successful=True).get(name)
        if success:
            host.track_times[track] = success.at
        if attempt.failure:
            host.track_failures[track] = str(attempt.detail)
    return host


def _never_seen(connection: Connection, name: str, until: datetime | None) -> InputError:
    """Return the error that says why nothing is known of a host at a time."""
    newest = observations.latest(connection, host=name).get(name)
    if newest is None:
        known_names = observations.host_names(connection)
        return UnknownHostError(unknown("host", name, known_names, "`inv hosts` lists them"))
    stored = observations.of_host(connection, newest.host_id)
    first = next((observation.at for observation in stored if observation.capture_id), None)
    if first is None or until is None:
        return InputError(f"{name} has never been read: {newest.detail or ONLY_LOG}")
    return InputError(
        f"{name} had not been seen by {when.local(until)}; it was first seen on {when.local(first)}"
    )


def _with_readings(
    connection: Connection, name: str, seen: StoredObservation, known: KnownFacts
) -> KnownFacts:
    """Return a host's facts, plus the fast-changing values, such as temperatures, of one observation.

    Such values are kept only for the latest observation. If they are gone, the facts are returned unchanged.
    """
    volatile = captures.readings_of(connection, name, seen)
    return known if volatile is None else replace(known, facts=normalize.with_readings(known.facts, volatile))


def sections(connection: Connection, host: HostState) -> Table:
    """Return a table that says whether each section of a host's raw data, such as `pci`, could be read."""
    evidence = sorted(captures.as_observed(connection, host.name, host.seen.at).evidence().items())
    rows: list[Row] = [
        {"section": name, "status": section.status, "reason": section.reason} for name, section in evidence
    ]
    return Table(["section", "status", "reason"], rows)
