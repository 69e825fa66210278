"""Many hosts, each compared with one that is known to be good."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Literal

from collector import hostsets
from collector.errors import InputError
from collector.schema import SUBJECTS, fields
from db.changes.compare import Change
from db.queries import Connection
from db.queries.changes import HostChange
from reports import changes
from reports.changes.diff import Diff, diff
from reports.configuration import Configurations
from reports.selection import attempts, state, when
from reports.selection.state import HostState

#: An @ after a name or a range introduces a time. Any other @ starts a group's name.
TIME_SIGN = re.compile(r"(?<=[^,!&^\s])@")


@dataclass(frozen=True)
class Candidate:
    host: str
    #: `observed_at` and `diff` are None if the host had not been read by the time asked for.
    observed_at: datetime | None = None
    diff: Diff | None = None
    #: Whether any of the host's facts are last known values, and not from its last attempt.
    is_stale: bool = False

    @property
    def verdict(self) -> Literal["same", "different", "unread"]:
        return "unread" if self.diff is None else "different" if self.diff.changes else "same"


@dataclass(frozen=True)
class ManyDiffs:
    candidates: list[Candidate]

    @property
    def changes(self) -> list[HostChange]:
        found = (item for each in self.candidates if each.diff for item in each.diff.changes)
        return changes.choose(found, consequences=True)

    @property
    def not_compared(self) -> list[str]:
        return sorted({name for each in self.candidates if each.diff for name in each.diff.not_compared})

    def hosts(self, verdict: str) -> list[str]:
        return [each.host for each in self.candidates if each.verdict == verdict]


def is_one_host(specs: Sequence[str]) -> bool:
    return len(specs) == 1 and not re.search(r"^@|[\[,!&^*?]", TIME_SIGN.split(specs[0])[0])


def compare(connection: Connection, good: HostState, specs: Sequence[str], everything: bool) -> ManyDiffs:
    """Each spec is `HOSTS` or `HOSTS@WHEN`."""
    candidates: dict[str, Candidate] = {}
    for spec in specs:
        pattern, *time = TIME_SIGN.split(spec, maxsplit=1)
        until = when.parse(time[0], connection).until if time else None
        chosen, tried = state.select_hosts(connection, [pattern], until), attempts.of_hosts(connection, until)
        seen = state.last_seen(connection, chosen, until)
        known = state.of_observations(connection, seen, until, SUBJECTS, readings=everything)
        differ = partial(_diff, good, everything, Configurations(), {})
        for name in chosen:
            if name not in seen:
                candidate = Candidate(name)
            elif seen[name].id == good.seen.id:  # The good host may itself be in the group, and is skipped.
                continue
            else:
                host = HostState(name, known[name], seen[name], tried[name])
                is_stale = bool(host.last.failure or host.known.stale)
                candidate = Candidate(name, host.seen.at, differ(host), is_stale)
            if candidates.setdefault(name, candidate).observed_at != candidate.observed_at:
                raise InputError(f"{name} is named at two times; compare with each in turn")
    if not candidates:
        raise InputError(f"{' '.join(specs)} has no host to compare with {good.name}")
    return ManyDiffs([candidates[name] for name in sorted(candidates, key=hostsets.natural_order)])


def _diff(
    good: HostState, everything: bool, kinds: Configurations, shared: dict[Hashable, Diff], host: HostState
) -> Diff:
    """Hosts of one configuration differ alike, unless a difference names a part or a size of theirs."""
    if everything or host.name == good.name:
        return diff(good, host, everything)
    if found := shared.get(key := kinds.of(host.known.facts)):
        return replace(found, changes=[replace(item, host=host.name) for item in found.changes])
    found = diff(good, host)
    if not any(_is_their_own(item.change) for item in found.changes):
        shared[key] = found
    return found


def _is_their_own(change: Change) -> bool:
    field = fields.lookup(change.field)
    return bool(field.fact.tolerance) if field else change.kind != "removed"
