"""Hosts with one configuration and an uneventful past, of which the audit needs to look at only one."""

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


class _Witness:
    """Stands in for a member, and notes whether anything is asked of it in which its twins may differ."""

    def __init__(self, member: Member) -> None:
        self._member, self.is_enough = member, True

    def __getattr__(self, name: str) -> Any:
        self.is_enough &= name in ("facts", "host", "all", "values", "past")
        return getattr(self._member, name)


def shared(twins: list[Member], work: Callable[[Member], Iterable[T]]) -> list[T] | None:
    """What `work` gives for each of them, but for their ids; or None if it must be done for each."""
    if len(twins) < 2:
        return None
    witness = _Witness(twins[0])
    found = list(work(cast(Member, witness)))
    return found if witness.is_enough else None
