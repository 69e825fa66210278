"""The inputs of an audit (its "basis"). A stored audit is reused only while they are unchanged."""

import hashlib
import json
import time
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

from collector import advisories
from collector.inventory.model import Fleet
from collector.probe.wire import digest
from db.queries import Connection, fabrics, ledger, observations

#: The packages whose code decides what an audit finds.
_PACKAGES = ("collector", "db", "reports")
_FIRST_DAY, _LAST_DAY = date.min.isoformat(), date.max.isoformat()


class Basis(NamedTuple):
    #: Digests of inv's code, of the inventory, of the advisories' files, and of the archive's hosts.
    release: str
    inventory: str
    feeds: str
    upkeep: str
    last_observation_id: int
    last_walk_id: int
    #: Findings give days in local time.
    time_zone: str
    #: No waiver, rollout or release begins or ends between these days. `first_day` is included, and
    #: `last_day` is not.
    first_day: str = _FIRST_DAY
    last_day: str = _LAST_DAY

    @classmethod
    def of(cls, connection: Connection, fleet: Fleet) -> Self:
        """Return a fingerprint of the audit's present inputs, such as the code, inventory and last scan.

        It has no limit in time. `with_days` adds the days on which it is valid.
        """
        return cls(
            release=release(),
            inventory=inventory_digest(fleet),
            feeds=digest(repr(advisories.file_states(fleet.feeds)).encode()),
            upkeep=ledger.upkeep_digest(connection),
            last_observation_id=observations.last_id(connection),
            last_walk_id=fabrics.last_id(connection),
            time_zone=f"{time.tzname} {time.timezone}",
        )

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Return a stored basis. Whatever another release did not store counts as different."""
        document = json.loads(text)
        return cls._make(document.get(name, "") for name in cls._fields)

    def to_json(self) -> str:
        return json.dumps(self._asdict())

    def with_days(self, fleet: Fleet, feed: advisories.Feed, now: datetime) -> Self:
        """Return a copy that is valid only until the next date that can change the audit's result.

        Such a date is the start or end of a waiver or rollout, or a product's end of life. The copy is valid
        from the last such date.
        """
        today = _day(now)
        turning_days = [_FIRST_DAY, _LAST_DAY, *_turning_days(fleet, feed)]
        first_day = max(day for day in turning_days if day <= today)
        last_day = min(day for day in turning_days if day > today)
        return self._replace(first_day=first_day, last_day=last_day)

    def includes(self, now: datetime) -> bool:
        return self.first_day <= _day(now) < self.last_day

    def holds(self, present: Self, now: datetime) -> bool:
        """Return whether a judgement that rests on this basis is still right."""
        return self.includes(now) and self._replace(first_day=_FIRST_DAY, last_day=_LAST_DAY) == present


def _day(at: datetime) -> str:
    return at.astimezone().date().isoformat()


def _turning_days(fleet: Fleet, feed: advisories.Feed) -> Iterable[str]:
    """Yield each day on which a waiver or rollout starts or has just ended, or a product's support ends."""
    spans = [(waiver.start, waiver.until) for waiver in fleet.waivers]
    spans += [(plan.start, plan.due) for plan in fleet.plans]
    for first_day, last_day in spans:
        if first_day:
            yield first_day
        if last_day and last_day < _LAST_DAY:
            yield (date.fromisoformat(last_day) + timedelta(days=1)).isoformat()
    for calendar in feed.calendars.values():
        yield from filter(None, calendar.ends.values())


def inventory_digest(fleet: Fleet) -> str:
    return digest(fleet.to_json().encode())


@cache
def release() -> str:
    """Return a digest of the code. A version number would miss what changes between two releases."""
    root = Path(__file__).parents[2]
    code = hashlib.sha256()
    for package in _PACKAGES:
        for path in sorted((root / package).rglob("*.py")):
            code.update(path.read_bytes())
    return code.hexdigest()


def of_stored_judgement(connection: Connection) -> Basis | None:
    last_judgement = ledger.stored_judgement(connection)
    return Basis.from_json(last_judgement.basis) if last_judgement else None


def is_up_to_date(connection: Connection, present: Basis) -> bool:
    """Return whether the stored audit is still valid, because its inputs equal the `present` ones."""
    last_judgement = ledger.stored_judgement(connection)
    if last_judgement is None or last_judgement.is_outdated:
        return False
    return Basis.from_json(last_judgement.basis).holds(present, datetime.now(UTC))
