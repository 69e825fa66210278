"""Many hosts, each compared with one that is known to be good."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from collector import hostsets
from collector.errors import InputError
from db.queries import Connection, observations
from db.queries.changes import HostChange
from reports import changes
from reports.changes.diff import Diff, diff
from reports.selection import state, when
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
        seen = observations.latest(connection, successful=True, at=until)
        for name in state.select_hosts(connection, [pattern], until):
            if name not in seen:
                candidate = Candidate(name)
            elif seen[name].id == good.seen.id:  # The good host may itself be in the group, and is skipped.
                continue
            else:
                host = state.of_host(connection, "@".join([name, *time]))
                is_stale = bool(host.last.failure or host.known.stale)
                candidate = Candidate(name, host.seen.at, diff(good, host, everything), is_stale)
            if candidates.setdefault(name, candidate).observed_at != candidate.observed_at:
                raise InputError(f"{name} is named at two times; compare with each in turn")
    if not candidates:
        raise InputError(f"{' '.join(specs)} has no host to compare with {good.name}")
    return ManyDiffs([candidates[name] for name in sorted(candidates, key=hostsets.natural_order)])
