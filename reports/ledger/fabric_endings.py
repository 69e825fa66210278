"""Decide what has become of a finding about a fabric that the audit no longer lists."""

from collections.abc import Sequence

from collector.fabric.layout import Cable
from db.queries.ledger import Ending
from reports.audit.fabric import uplinks
from reports.audit.findings import FabricPlace, Finding
from reports.audit.rules.fabric import MISSING_UPLINKS
from reports.selection.fabrics import Fabric


def of(finding: Finding, place: FabricPlace, fabrics: Sequence[Fabric]) -> Ending | None:
    """Return why a finding about a switch or cable has ended, such as by a repair.

    Return None if that cannot be said yet, because the switch or the cable is missing.
    """
    fabric = next((fabric for fabric in fabrics if place.guid in fabric.switches), None)
    if fabric is None:
        # Another switch has taken its place, unless the walks that listed it have been forgotten.
        is_walked = any(fabric.name == place.fabric for fabric in fabrics)
        return Ending.REPAIR if is_walked else Ending.UPKEEP
    if fabric.switches[place.guid].is_missing:
        return None
    if finding.rule is MISSING_UPLINKS:
        return Ending.PEERS if uplinks.count(fabric, place.guid) == finding.value else Ending.REPAIR
    return _of_cables(place.cables, fabric)


def _of_cables(old_cables: Sequence[Cable], fabric: Fabric) -> Ending | None:
    """Return why a finding about these cables has ended, or None if one of them is missing.

    If all the cables are unchanged, the cause is a change in the cables that they were compared with (PEERS).
    In any other case, and for a finding without cables, it is a repair.
    """
    by_ends = {cable.ends: cable for cable in fabric.cables}
    endings: set[Ending] = set()
    for old in old_cables:
        new = by_ends.get(old.ends)
        if new and new.is_missing:
            return None
        is_unchanged = new is not None and new.link == old.link
        endings.add(Ending.PEERS if is_unchanged else Ending.REPAIR)
    return Ending.PEERS if endings == {Ending.PEERS} else Ending.REPAIR
