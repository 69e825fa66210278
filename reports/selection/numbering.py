"""Refuse a range that takes in another vendor's versions, as `gpu.driver_version<550` does AMD's 6.10."""

import math
import re
from collections.abc import Collection, Sequence

from collector.errors import InputError
from collector.schema import Label, conditions, fields
from db.queries import Connection, observations
from reports.selection import when, where
from reports.selection.timeline import Test, Timeline


def refuse_mixed(
    connection: Connection, texts: Sequence[str], hosts: Collection[object], at: str | None
) -> None:
    """Raise an error if one of the answer's `hosts` meets a range only in another vendor's numbering."""
    until = when.until(at, connection)
    tests = [test for test in where.parse(connection, texts, until).tests if test.field.subject is not Label]
    stored_tests = [test for test in tests if not test.field.fact.volatile]
    timeline = Timeline(connection, until, with_past=False)
    for test in tests:
        field, (text,) = test
        highest_bound = _highest_bound(text)
        if not field.fact.numbered_by or not highest_bound:
            continue
        any_vendor = Test(fields.find(f"{field.subject.subject}.{field.fact.numbered_by}"), ["*"])
        intended_vendor = _nearest_vendor(timeline, any_vendor, test, highest_bound)
        if intended_vendor is None:
            continue
        host_ids = {last.host_id for name, last in observations.latest(connection).items() if name in hosts}
        for (vendor, version, *_), ids in timeline.values([any_vendor, test, *stored_tests]).items():
            if vendor != intended_vendor and ids & host_ids:
                raise InputError(
                    f"{field.name}{text} is ambiguous: each vendor numbers its own versions, and this also"
                    f" matches {vendor}'s {version}. Add a vendor, such as --where"
                    f" {any_vendor.field.name}={intended_vendor}"
                )


def _highest_bound(condition: str) -> int:
    """Return the first number of a range's highest bound, or 0 if the condition is no range."""
    bounds = [bound for sign, bound in conditions.clauses(condition) if sign in conditions.ORDERS]
    return max(map(_first_number, bounds), default=0)


def _nearest_vendor(timeline: Timeline, any_vendor: Test, test: Test, bound: int) -> object:
    """Return the vendor whose versions are nearest to a bound, or None if the fleet has only one vendor."""
    distances: dict[object, float] = {}
    for vendor, version in timeline.values([any_vendor, Test(test.field, ["*"])]):
        if number := _first_number(version):
            distances[vendor] = min(distances.get(vendor, math.inf), abs(math.log(number / bound)))
    return min(distances, key=distances.__getitem__) if len(distances) > 1 else None


def _first_number(version: object) -> int:
    found = re.match(r"v?(\d{1,9})", str(version))
    return int(found[1]) if found else 0
