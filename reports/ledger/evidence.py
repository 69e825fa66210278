"""Find when a finding began or ended, from the observations since findings were last stored."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from functools import cached_property
from itertools import chain

from collector.schema import Kind, fields
from collector.sources import track_of
from db.queries import changes, observations
from db.queries.changes import HostChange
from db.queries.observations import StoredObservation
from reports.audit import rules, symptoms
from reports.audit.findings import FabricPlace, Finding
from reports.audit.fleet_state import FleetState
from reports.changes.parts import arrivals


class Evidence:
    def __init__(self, state: FleetState, hosts: Collection[str], after_id: int) -> None:
        """Load what the observations after `after_id` have shown of these hosts."""
        self._state = state
        self._changes: dict[str, list[HostChange]] = defaultdict(list)
        for item in changes.of_hosts(state.connection, hosts, after_id):
            if state.until is None or (item.first_seen and item.first_seen <= state.until):
                self._changes[item.host].append(item)
        host_ids = {state.tried[host].host_id: host for host in hosts if host in state.tried}
        stored = observations.stored_after(state.connection, host_ids, after_id, state.until)
        self._observations = {host_ids[host_id]: rows for host_id, rows in stored.items()}

    def has_answered(self, host: str) -> bool:
        """Return whether a host has a new observation that is not a failure."""
        return any(not observation.failure for observation in self._observations.get(host, ()))

    def related_changes(self, finding: Finding) -> list[HostChange]:
        """Return the new changes that can have begun or ended a finding."""
        host_changes = self._changes.get(finding.host, ())
        return [item for item in host_changes if symptoms.follows_from_change(finding, item.change)]

    def replaced_at(self, finding: Finding) -> datetime | None:
        """Return when another part took the place of the one that a finding is about, if one has."""
        for item in self._changes.get(finding.host, ()):
            kind, component = item.change.kind, item.change.component
            if component not in finding.components:
                continue
            # A part that is sent back often leaves its slot empty for some nights.
            if kind == "replaced" or (kind == "added" and (item.host, component) in self._newly_filled):
                return item.first_seen
        return None

    @cached_property
    def _newly_filled(self) -> set[tuple[str, str]]:
        """The (host, component) of each added part whose ids have never been seen in that slot before."""
        added = [item for item in chain(*self._changes.values()) if item.change.kind == "added"]
        places = set()
        for host, arrival in arrivals(self._state.connection, added):
            former_places = {(stay["host"], stay["component"]) for stay in arrival.earlier}
            if (host, arrival.component) not in former_places:
                places.add((host, arrival.component))
        return places

    def opened_at(self, finding: Finding) -> datetime:
        """Return the time of the observation that first showed a finding."""
        if finding.place:
            return self._last_walked(finding.place)
        if finding.rule is rules.NOT_SEEN:
            return self._state.newest or self._state.now  # Only the observations of other hosts show it.
        candidates = self._candidates(finding)
        if not candidates:
            return self._last_observed(finding.host)
        if began_at := finding.happened_at or self._last_change(finding):
            return _first_since(candidates, began_at)
        if _would_show_as_change(finding):
            return candidates[0].at  # No change brought it, so it was there from the start.
        return _start_of_last_state(candidates)

    def cleared_at(self, finding: Finding) -> datetime:
        """Return the time of the observation that first showed a finding gone."""
        if finding.place:
            return self._last_walked(finding.place)
        candidates = self._candidates(finding)
        if not candidates:
            return self._last_observed(finding.host)
        if ended_at := self._last_change(finding):
            return _first_since(candidates, ended_at)
        return candidates[-1].at

    def _candidates(self, finding: Finding) -> list[StoredObservation]:
        """Return the host's new successful observations in which a finding could be seen, oldest first.

        For example, a finding about a BMC's field can be seen only in observations of the BMC.
        """
        new = self._observations.get(finding.host, [])
        answers = [observation for observation in new if not observation.failure]
        if finding.field == rules.INCIDENT:
            return answers
        track = track_of(finding.field.partition(".")[0])
        return [answer for answer in answers if answer.track == track and answer.capture_id]

    def _last_change(self, finding: Finding) -> datetime | None:
        """Return when the finding's own value last changed, or else when one of its possible causes did."""
        related = self.related_changes(finding)
        direct = [item for item in related if item.change.field == symptoms.topic(finding)]
        return max((item.first_seen for item in direct or related if item.first_seen), default=None)

    def _last_walked(self, place: FabricPlace) -> datetime:
        """Return the time of the last walk of the fabric that a finding is in."""
        for fabric in self._state.fabrics:
            if fabric.name == place.fabric or place.guid in fabric.switches:
                return fabric.walk.observed_at
        return self._state.now

    def _last_observed(self, host: str) -> datetime:
        """Return when a host was last read, or else last tried, or else when any host was."""
        state = self._state
        if host in state.known and (seen_at := state.known[host].seen_at):
            return seen_at
        return state.tried[host].at if host in state.tried else state.newest or state.now


def _would_show_as_change(finding: Finding) -> bool:
    """Return whether the start of a finding would be recorded as a change of its host.

    That is not so for a reading, or for a finding that depends on peers, the inventory or a feed.
    """
    field = fields.lookup(finding.field)
    is_reading = field is not None and field.fact.kind is Kind.READING
    return not is_reading and finding.peers is None and not finding.rule.is_relative


def _first_since(candidates: Sequence[StoredObservation], start: datetime) -> datetime:
    """Return the time of the first observation from `start` on, or else of the last observation."""
    return next((candidate.at for candidate in candidates if candidate.at >= start), candidates[-1].at)


def _start_of_last_state(candidates: Sequence[StoredObservation]) -> datetime:
    """Return the time of the first observation in the final series that all have the same raw data."""
    start = candidates[-1]
    for candidate in reversed(candidates):
        if candidate.evidence != start.evidence:
            break
        start = candidate
    return start.at
