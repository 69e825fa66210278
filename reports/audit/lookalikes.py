"""Lookalikes are hosts with one configuration and an uneventful past. The audit examines only one."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from reports.audit.fleet_state import FleetState, Member
from reports.configuration import Configurations

T = TypeVar("T")


def of_fleet(state: FleetState) -> list[list[Member]]:
    """Every member is in one group, if only by itself."""
    groups: dict[object, list[Member]] = defaultdict(list)
    configurations = Configurations()
    for member in state.members:
        is_plain = member.facts and not (
            member.is_last_known or state.known[member.name].stale or member.has_past
        )
        groups[configurations.of(member.facts) if is_plain else member.name].append(member)
    return list(groups.values())


class _Recorder:
    """Stands in for a member, and notes whether anything is asked of it in which lookalikes may differ."""

    def __init__(self, member: Member) -> None:
        self._member, self.holds_for_all = member, True

    def __getattr__(self, name: str) -> Any:
        self.holds_for_all &= name in ("facts", "host", "all", "values", "past")
        return getattr(self._member, name)


def shared(group: list[Member], work: Callable[[Member], Iterable[T]]) -> list[T] | None:
    """What `work` gives for any of a group, apart from ids; or None if it must be done for each."""
    if len(group) < 2:
        return None
    recorder = _Recorder(group[0])
    found = list(work(cast(Member, recorder)))
    return found if recorder.holds_for_all else None
