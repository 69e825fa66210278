"""Warn of a range that takes in another vendor's versions, as `gpu.driver_version<550` does AMD's 6.10."""

import math
import re
from collections.abc import Collection, Iterator, Sequence

from collector.schema import Label, conditions, fields
from db.queries import Connection, observations
from reports.selection import when, where
from reports.selection.timeline import Test, Timeline


def warnings(
    connection: Connection, texts: Sequence[str], hosts: Collection[object], at: str | None
) -> Iterator[str]:
    """`hosts` are those in the answer. They are judged by what they had at a time, or have now."""
    until = when.until(at, connection)
    tests = [test for test in where.parse(connection, texts, until).tests if test.field.subject is not Label]
    timeline = Timeline(connection, until, with_past=False)
    for field, (text,) in tests:
        bounds = [
            _first_number(bound) for sign, bound in conditions.clauses(text) if sign in conditions.ORDERS
        ]
        if not (field.fact.numbered_by and any(bounds)):
            continue
        maker = Test(fields.find(f"{field.subject.subject}.{field.fact.numbered_by}"), ["*"])
        known = [each for each in timeline.values([maker, Test(field, ["*"])]) if _first_number(each[1])]
        if len({vendor for vendor, _ in known}) < 2:
            continue
        # The range is taken to be meant for the vendor whose numbers are nearest to its highest bound.
        meant = min(known, key=lambda each: abs(math.log(_first_number(each[1]) / max(bounds))))[0]
        host_ids = {last.host_id for name, last in observations.latest(connection).items() if name in hosts}
        matched = timeline.values(
            [maker, Test(field, [text]), *(t for t in tests if not t.field.fact.volatile)]
        )
        others = {
            values[0]: values[1] for values, ids in matched.items() if values[0] != meant and ids & host_ids
        }
        if others:
            examples = " and ".join(f"{vendor}'s {version}" for vendor, version in others.items())
            yield (
                f"warning: {field.name}{text} also matches {examples}, since each vendor numbers its"
                f" own; add --where {maker.field.name}={meant}"
            )


def _first_number(version: object) -> int:
    found = re.match(r"v?(\d{1,9})", str(version))
    return int(found[1]) if found else 0
