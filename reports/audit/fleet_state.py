"""Load all that an audit works from."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar, cast

from collector import advisories as feeds
from collector.inventory.model import Fleet
from collector.schema import HOST, Label, Record, fields
from collector.sources import NOT_PROVISIONAL, STATUS_SOURCES, TRACKS, track_of
from db.changes.history import KnownFacts
from db.queries import Connection, observations
from db.queries.observations import StoredObservation
from reports import advisories
from reports.audit import host_loading
from reports.audit.host import HostView, Silence, share_summary
from reports.audit.host.records import AUDITED, MAX_AGE
from reports.selection import attempts, fabrics, labels, schedule, when
from reports.selection import state as stored_state
from reports.selection.fabrics import Fabric
from reports.selection.timeline import Timeline

T = TypeVar("T")


@dataclass(frozen=True)
class FleetState:
    """All that the archive and the inventory say about the fleet at one time."""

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
    hosts: dict[str, HostView] = field(default_factory=dict)
    #: The hosts that have not been read for days, while others have. Their software is not compared.
    silences: dict[str, Silence] = field(default_factory=dict)
    #: By track, such as the BMC's, the last attempt for each host that is still being asked.
    track_attempts: dict[str | None, dict[str, StoredObservation]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    _results: dict[object, Any] = field(default_factory=dict)

    @cached_property
    def now(self) -> datetime:
        return when.at_most_now(self.until)

    @property
    def read_hosts(self) -> set[str]:
        """The hosts that have given a capture themselves, and not only through another track."""
        return {name for name, known in self.known.items() if HOST in known.facts}

    @cached_property
    def fabrics(self) -> list[Fabric]:
        return fabrics.load(self.connection, self.until)

    @cached_property
    def advisories(self) -> advisories.Advisories:
        """The inventory's advisories, matched with the hosts' present versions."""
        names = {self.tried[name].host_id: name for name, known in self.known.items() if known.facts}
        timeline = Timeline(self.connection, self.until, with_past=False)
        return advisories.match(timeline, feeds.read(self.fleet.feeds), names, self.fleet, self.until)

    def once(self, work: Callable[["FleetState"], T]) -> T:
        """Return `work(self)`, which is computed only the first time."""
        if work not in self._results:
            self._results[work] = work(self)
        return cast(T, self._results[work])


def load(
    connection: Connection, until: datetime | None, fleet: Fleet, only: Collection[str] | None = None
) -> FleetState:
    """Read from the archive all that the audit needs to know about the fleet at the time `until`.

    With `only`, the state has the facts of only these hosts, and nothing that the inventory says of them.
    """
    named_fields = _fields_named_in(fleet)
    subjects = AUDITED | {named.subject for named in named_fields}
    needs_readings = any(named.fact.volatile for named in named_fields)

    seen = stored_state.last_seen(connection, stored_state.select_hosts(connection, None, until), until)
    chosen = seen if only is None else {name: seen[name] for name in only if name in seen}
    known = stored_state.of_observations(connection, chosen, until, subjects - {Label}, needs_readings)
    if Label in subjects:
        known = labels.add_to(known, fleet.labels)
    retired = set(observations.retired(connection, until))
    tried = {name: last for name, last in attempts.of_hosts(connection, until).items() if name not in retired}

    state = FleetState(connection, fleet, until, tried, _newest_time(tried, seen), known, retired)
    _add_tracks(state)
    state.silences.update(_silences(state, seen))
    _add_hosts(state, tried.keys() if only is None else tried.keys() & only, chosen, subjects)
    if only is None:
        _add_inventory(state)
    _add_incidents(state)
    return state


def _fields_named_in(fleet: Fleet) -> list[fields.Field]:
    """Return the fields whose values the inventory's expectations, rollouts and waivers ask for."""
    names = [expectation.field for expectation in fleet.expectations]
    for plan in fleet.plans:
        names += plan.targets
    for waiver in fleet.waivers:
        if waiver.values:
            names += waiver.fields or ()
    return list(filter(None, map(fields.lookup, names)))


def _newest_time(
    tried: Mapping[str, StoredObservation], seen: Mapping[str, StoredObservation]
) -> datetime | None:
    """Return the time of the newest scan of any host.

    A scheduler's node list counts only if there is nothing else, so that it cannot hide that scans have
    stopped.
    """

    attempts_that_count = [last for last in tried.values() if not last.track] or tried.values()
    captures_that_count = [last for last in seen.values() if last.source in NOT_PROVISIONAL]
    return max((last.at for last in (*attempts_that_count, *captures_that_count)), default=None)


def _add_tracks(state: FleetState) -> None:
    """Add to `state` the last attempt to read each host's BMC, scheduler or other extra source (a "track").

    If such a source is no longer being read for a host, drop the records that came from it.
    """
    for track in TRACKS:
        for name, last in observations.latest(state.connection, at=state.until, track=track).items():
            if name in state.tried and state.tried[name].at - last.at <= MAX_AGE:
                state.track_attempts[track][name] = last
            elif name in state.known:
                facts = state.known[name].facts
                kept = {ref: record for ref, record in facts.items() if track_of(ref.subject) != track}
                state.known[name] = replace(state.known[name], facts=kept)


def _add_hosts(
    state: FleetState,
    names: Collection[str],
    seen: Mapping[str, StoredObservation],
    subjects: Collection[type[Record]],
) -> None:
    """Add to `state.hosts` what the rules see of each named host: its present records and its history.

    `seen` has each host's last successful observation. `subjects` are the kinds of record that were loaded.
    """
    silences = state.silences
    host_ids = {name: state.tried[name].host_id for name in names}
    last_seen = {last.host_id: last.at for last in seen.values()}
    pasts = host_loading.pasts(state.connection, host_ids, state.until, last_seen)
    agents = host_loading.agents_not_in_hsa(state.connection, host_ids.values(), state.until)
    never_read = sorted(host_ids.keys() - state.known.keys())
    for name in (*never_read, *state.known):
        state.hosts[name] = HostView(
            name,
            state.known.get(name, KnownFacts()),
            subjects,
            is_last_known=bool(state.tried[name].failure) or name in silences,
            past=pasts[name],
            silence=silences.get(name),
            agents_not_in_hsa=agents.get(host_ids[name], ()),
        )
    share_summary(list(state.hosts.values()))


def _silences(state: FleetState, seen: Mapping[str, StoredObservation]) -> dict[str, Silence]:
    """Return the hosts that have not been read for days, while others have."""
    scan_times = sorted(last.at for last in state.tried.values() if last.source in STATUS_SOURCES)
    median_scan_time = scan_times[len(scan_times) // 2] if scan_times else None
    silences = {}
    for name, last_try in state.tried.items():
        if name not in seen:
            if last_try.failure and state.newest:
                first_try = observations.of_host(state.connection, last_try.host_id)[0]
                if schedule.is_silent(first_try.at, state.newest):
                    silences[name] = Silence(None, last_try.detail)
            continue
        if last_try.source not in STATUS_SOURCES:
            continue  # A host that is known only from imported files is never scanned, so it cannot be late.
        # Compare a host that is up with the median scan time, so that a scan of one host does not make all
        # the others late.
        due = state.newest if last_try.failure else median_scan_time
        last_seen = _last_answer(state, name, seen[name])
        if due and schedule.is_silent(last_seen, due):
            silences[name] = Silence(last_seen, last_try.detail)
    return silences


def _last_answer(state: FleetState, name: str, last_capture: StoredObservation) -> datetime:
    """Return when a host last answered. An imported file, such as a bundle, does not end an outage."""
    if not state.tried[name].failure or last_capture.source in STATUS_SOURCES:
        return last_capture.at
    answers = observations.latest(
        state.connection, host=name, successful=True, sources=STATUS_SOURCES, at=state.until
    )
    return answers.get(name, last_capture).at


def _add_inventory(state: FleetState) -> None:
    """Attach to each host what the inventory says about it.

    That is its `expect:` values, the resources that slurm.conf gives it, and the security advisories that
    affect it.
    """
    expectations = defaultdict(list)
    for expectation in state.fleet.expectations:
        for name in expectation.hosts:
            expectations[name].append(expectation)
    versions = defaultdict(list)
    for version in advisories.by_version(state.advisories):
        for name in version.hosts:
            versions[name].append(version)
    for name, host in state.hosts.items():
        host.expectations = expectations.get(name, ())
        host.advisories = versions.get(name, ())
        host.configured_offer = state.fleet.offers.get(name)


def _add_incidents(state: FleetState) -> None:
    """Give each host its critical incidents, and the resets and GPU states that may show their end."""
    critical_events = host_loading.critical_events(state.connection, state.hosts, state.until)
    if not critical_events:
        return
    resets = host_loading.resets(state.connection, state.until)
    for name in critical_events.keys() & state.hosts.keys():
        host = state.hosts[name]
        host.critical_events = critical_events[name]
        host.resets = resets.get(name, ())
        host.gpu_states = host_loading.gpu_states(state.connection, critical_events[name], state.until)
