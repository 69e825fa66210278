"""Find the leaf switches that have fewer uplinks than they had before, or than similar leaves have."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from collector.fabric.layout import Switch
from reports import phrases
from reports.audit.fabric.places import finding_on
from reports.audit.findings import Finding
from reports.audit.rules.fabric import MISSING_UPLINKS
from reports.selection.fabrics import Fabric

#: A leaf is compared only if at least this many equals agree.
MIN_EQUALS = 2
#: A leaf with at most half as many adapters as another, such as that of a half-filled rack, is not its equal.
UNEQUAL_RATIO = 2


def check(fabric: Fabric) -> Iterator[Finding]:
    """Yield a finding for each leaf that has fewer uplinks than it had, or than most similar leaves have."""
    leaves = [leaf for leaf in fabric.leaves if not leaf.is_missing]
    for leaf, equals in _with_equals(fabric, leaves):
        usual = _usual_count([count(fabric, guid) for guid in equals])
        expected = max(usual, leaf.most_uplinks or 0)
        if count(fabric, leaf.guid) < expected:
            yield _finding(fabric, leaf, expected, equals)


def _with_equals(fabric: Fabric, leaves: list[Switch]) -> Iterator[tuple[Switch, list[str]]]:
    """Yield each leaf switch with the GUIDs of the leaves to compare it with.

    These share a spine switch with it, are of the same model, and serve a similar number of adapters.
    """
    leaves_by_neighbour = defaultdict(set)
    for leaf in leaves:
        for neighbour in _neighbours(fabric, leaf):
            leaves_by_neighbour[neighbour].add(leaf.guid)
    for leaf in leaves:
        nearby: set[str] = set()
        for neighbour in _neighbours(fabric, leaf):
            nearby |= leaves_by_neighbour[neighbour]
        nearby.discard(leaf.guid)
        yield leaf, [guid for guid in nearby if _are_equals(fabric, leaf, fabric.switches[guid])]


def _finding(fabric: Fabric, leaf: Switch, expected: int, equals: list[str]) -> Finding:
    """Return the finding for a leaf with too few uplinks. `equals` has the GUIDs of the similar leaves."""
    hosts = fabric.hosts_of(fabric.adapter_cables[leaf.guid])
    complete_equals = [guid for guid in equals if count(fabric, guid) == expected]
    detail = _describe_lacking_uplinks(fabric, leaf, complete_equals)
    values = count(fabric, leaf.guid), expected
    finding = finding_on(fabric, leaf.guid, MISSING_UPLINKS, "uplink", values, detail, hosts)
    return replace(finding, was=expected == leaf.most_uplinks)


def count(fabric: Fabric, guid: str) -> int:
    """Return the number of a leaf's uplinks.

    Uplinks to a missing switch are counted too, since the missing switch has a finding of its own.
    """
    return len(fabric.uplinks.get(guid, ()))


def _neighbours(fabric: Fabric, leaf: Switch) -> Counter[str]:
    """Return the number of a leaf's cables to each other switch."""
    cables = fabric.uplinks.get(leaf.guid, ())
    return Counter(cable.b_guid if cable.a_guid == leaf.guid else cable.a_guid for cable in cables)


def _are_equals(fabric: Fabric, leaf: Switch, other: Switch) -> bool:
    """Return whether two leaves are of one model, and serve a similar number of adapters."""
    fewer, more = sorted(len(fabric.adapter_cables[switch.guid]) for switch in (leaf, other))
    return leaf.model == other.model and more < UNEQUAL_RATIO * fewer


def _usual_count(counts: list[int]) -> int:
    """Return the number of uplinks that more than half of the leaves have, or 0 if there is none.

    `counts` has each leaf's number of uplinks. At least `MIN_EQUALS` leaves must agree.
    """
    for number, leaf_count in Counter(counts).most_common(1):
        if leaf_count >= MIN_EQUALS and 2 * leaf_count > len(counts):
            return number
    return 0


def _describe_lacking_uplinks(fabric: Fabric, leaf: Switch, complete_equals: list[str]) -> str | None:
    """Name the switches to which a leaf has fewer cables than each of `complete_equals` has.

    `complete_equals` has the GUIDs of the similar leaves that have the expected number of uplinks.
    """
    if not complete_equals:
        return None
    common, *others = (_neighbours(fabric, fabric.switches[guid]) for guid in complete_equals)
    for neighbours in others:
        common &= neighbours
    lacking = sorted(map(fabric.title, common - _neighbours(fabric, leaf)))
    return f"similar leaves have more uplinks to {phrases.some(lacking)}" if lacking else None
