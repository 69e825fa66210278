"""A fabric's known switches and cables, and how the next walk (`ibnetdiscover` output) changes them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from collector.fabric import adapters
from collector.fabric.walk import End, Walk

LEAF, SPINE = "leaf", "spine"
_MANAGED = re.compile(r"MF\d+;(?P<name>.+):(?P<model>[^:/]+)/(?P<chip>\S+)")


class Switch(NamedTuple):
    guid: str
    #: None if the switch has only the factory's description, which is not unique.
    name: str | None
    model: str | None
    role: str
    #: For a leaf, the number of its cables to other switches: now, and the most that it has ever had.
    uplinks: int | None
    most_uplinks: int | None
    #: True if the last complete walk did not list it. It is kept, since its cables show which hosts depend on
    #: it.
    is_missing: bool = False

    @property
    def title(self) -> str:
        return self.name or self.guid


class Cable(NamedTuple):
    """A cable from a switch to another switch, or to an adapter."""

    a_guid: str
    a_port: int
    b_guid: str
    b_port: int
    #: Its width and speed, such as "4xNDR".
    link: str
    #: The adapter's description and PCI device id. `adapter` is None if end b is a switch.
    adapter: str | None = None
    device_id: str | None = None
    #: True if the last complete walk did not list it, because its adapter or one of its switches was missing.
    is_missing: bool = False

    @property
    def ends(self) -> tuple[End, End]:
        return End(self.a_guid, self.a_port), End(self.b_guid, self.b_port)

    @property
    def is_uplink(self) -> bool:
        """Whether it joins two switches. Labs also cable a switch to itself."""
        return self.adapter is None and self.a_guid != self.b_guid


class FabricChange(NamedTuple):
    """One change to a switch or a cable between two walks."""

    #: "switch", "cable", or "adapter" for an adapter's cable.
    subject: str
    kind: str
    #: The GUID of the switch or adapter port that changed. For a cable, `port` is its port number there.
    guid: str
    port: int | None
    #: The old and new value: the GUID of the switch, the GUID at the cable's far end, or the link's rate.
    old: str | None
    new: str | None
    old_port: int | None = None
    new_port: int | None = None


@dataclass
class Layout:
    """The switches of a fabric, by GUID, and its cables."""

    switches: dict[str, Switch] = field(default_factory=dict)
    cables: list[Cable] = field(default_factory=list)


class Step(NamedTuple):
    """What is known after a walk, and what has changed."""

    layout: Layout
    changes: list[FabricChange]
    is_partial: bool


def shared_guids(layout: Layout, walk: Walk) -> int:
    """Return how many GUIDs a walk shares with a layout, to tell whether they are the same fabric.

    This counts adapters if the layout has most of the walk's adapters, and otherwise switches.
    """
    adapters = walk.nodes.keys() - walk.switch_guids
    shared_adapters = adapters.intersection(cable.b_guid for cable in layout.cables)
    if 2 * len(shared_adapters) > len(adapters):
        return len(shared_adapters)  # Even if all its switches have been replaced, it is the same fabric.
    return len(layout.switches.keys() & walk.switch_guids)


def advance(known: Layout, walk: Walk) -> Step:
    """Update the known switches and cables from a new walk. Return the new layout and the changes.

    If the walk reached only a part of the fabric, nothing is marked as missing.
    """
    seen_guids = walk.switch_guids
    successors = _successors(known, walk)
    known = _with_successor_guids(known, successors)
    expected = {guid for guid, switch in known.switches.items() if not switch.is_missing}
    # If most switches are missing, the walk probably started in a part that is cut off. Treat it as partial.
    is_complete = not walk.is_partial and 2 * len(expected & seen_guids) >= len(expected)

    seen_cables = _cables_of(walk, known)
    replaced = _cables_of_replaced_adapters(known.cables, seen_cables)
    kept_cables = [cable for cable in _unseen_cables(known, walk, is_complete) if cable.ends not in replaced]
    cables = sorted([*seen_cables, *kept_cables], key=lambda cable: cable.ends)
    layout = Layout(_switches(known, walk, cables, is_complete), cables)
    if not known.switches:
        return Step(layout, [], not is_complete)
    changes = [FabricChange("switch", "replaced", new, None, old, new) for old, new in successors.items()]
    changes += _switch_changes(known, layout)
    changes += _cable_changes(known, layout, seen_cables)
    return Step(layout, changes, not is_complete)


def _cables_of(walk: Walk, known: Layout) -> list[Cable]:
    """Return a walk's cables. `ibnetdiscover -p` prints no device ids, so adapters keep their known ones."""
    device_ids = {cable.b_guid: cable.device_id for cable in known.cables}
    cables = []
    for end, (far_end, link) in walk.links.items():
        far_node = walk.nodes[far_end.guid]
        if not walk.nodes[end.guid].is_switch:
            continue
        if not far_node.is_switch:
            device_id = far_node.device_id or device_ids.get(far_end.guid)
            cables.append(Cable(*end, *far_end, link, far_node.description, device_id))
        elif end < far_end:
            cables.append(Cable(*end, *far_end, link))
    return cables


def _cables_of_replaced_adapters(known_cables: list[Cable], seen_cables: list[Cable]) -> set[tuple[End, End]]:
    """Return the ends of the known cables whose adapter was replaced by a new one in the same host."""
    known_guids = {cable.b_guid for cable in known_cables}
    old, new = _by_device(known_cables), _by_device(seen_cables)
    return {old[device].ends for device in old.keys() & new.keys() if new[device].b_guid not in known_guids}


def _by_device(cables: list[Cable]) -> dict[tuple[str, str, int], Cable]:
    """Index adapters' cables by (host, device, port), such as ("gpu017", "mlx5_4", 1).

    The names come from the adapters' descriptions. If several cables give the same names, they are left out.
    """
    claims = defaultdict(list)
    for cable in cables:
        described = adapters.described(cable.adapter or "")
        if described and described.host != adapters.NAMELESS_HOST:
            claims[described.host, described.device, cable.b_port].append(cable)
    return {device: claimants[0] for device, claimants in claims.items() if len(claimants) == 1}


def _unseen_cables(known: Layout, walk: Walk, is_complete: bool) -> Iterator[Cable]:
    """Yield the known cables that a walk does not list, and that may still be there.

    After a complete walk they are marked as missing. A cable between two listed switches is then dropped,
    since it was unplugged.
    """
    seen_guids = walk.switch_guids
    for cable in known.cables:
        if any(end in walk.links for end in cable.ends):
            continue
        is_unplugged = cable.adapter is None and seen_guids.issuperset([cable.a_guid, cable.b_guid])
        if not is_complete:
            yield cable
        elif not is_unplugged:
            yield cable._replace(is_missing=True)


def _successors(known: Layout, walk: Walk) -> dict[str, str]:
    """Return the replaced switches, as a map from the old GUID to the new one.

    A new switch replaces a missing one if most of the missing switch's cables now lead to it.
    """
    new_guids = walk.switch_guids - known.switches.keys()
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for cable in known.cables:
        for end, far_end in (cable.ends, cable.ends[::-1]):
            if end.guid in known.switches and end.guid not in walk.nodes and far_end in walk.links:
                new_end, _ = walk.links[far_end]
                votes[end.guid][new_end.guid] += 1
    successors: dict[str, str] = {}
    for old, counts in sorted(votes.items()):
        ((new, count),) = counts.most_common(1)
        if new in new_guids and 2 * count > counts.total():
            successors[old] = new
            new_guids.remove(new)
    return successors


def _with_successor_guids(known: Layout, successors: Mapping[str, str]) -> Layout:
    """Return the layout with each replaced switch under the GUID of its replacement.

    Its cables then do not seem to have moved. `successors` maps each old GUID to the new one.
    """
    if not successors:
        return known
    switches = {successors.get(guid, guid): switch for guid, switch in known.switches.items()}
    cables = []
    for cable in known.cables:
        ends = [End(successors.get(guid, guid), port) for guid, port in cable.ends]
        a, b = sorted(ends) if cable.adapter is None else ends
        cables.append(cable._replace(a_guid=a.guid, a_port=a.port, b_guid=b.guid, b_port=b.port))
    return Layout({guid: switch._replace(guid=guid) for guid, switch in switches.items()}, cables)


def _switches(known: Layout, walk: Walk, cables: list[Cable], is_complete: bool) -> dict[str, Switch]:
    """Return all switches after a walk, by GUID: those that it lists, and missing ones that have cables."""
    leaves = {cable.a_guid for cable in cables if cable.adapter is not None}
    switches = _listed_switches(known, walk, leaves, _count_uplinks(cables))
    cabled = {end.guid for cable in cables for end in cable.ends}
    for guid, switch in known.switches.items():
        # A leaf whose adapters have all gone to other switches was taken out.
        is_needed = guid in (leaves if switch.role == LEAF else cabled)
        if guid not in switches and is_needed:
            switches[guid] = switch._replace(is_missing=switch.is_missing or is_complete)
    return switches


def _count_uplinks(cables: list[Cable]) -> Counter[str]:
    """Count each switch's cables to other switches, without those that are missing."""
    uplinks: Counter[str] = Counter()
    for cable in cables:
        if cable.is_uplink and not cable.is_missing:
            uplinks.update([cable.a_guid, cable.b_guid])
    return uplinks


def _listed_switches(known: Layout, walk: Walk, leaves: set[str], uplinks: Counter[str]) -> dict[str, Switch]:
    """Build the record of each switch that a walk lists, by GUID.

    `leaves` has the GUIDs of the switches with adapters on them, and the others are spines. `uplinks` counts
    each switch's cables to other switches.
    """
    switches = {}
    for guid, (name, described_model) in _names_and_models(walk).items():
        earlier = known.switches.get(guid)
        # If someone has replaced the factory's description with a name, keep the model that was known.
        model = described_model or (earlier.model if earlier else None)
        if guid in leaves:
            most_uplinks = max(uplinks[guid], (earlier and earlier.most_uplinks) or 0)
            switches[guid] = Switch(guid, name, model, LEAF, uplinks[guid], most_uplinks)
        else:
            switches[guid] = Switch(guid, name, model, SPINE, None, None)
    return switches


def _names_and_models(walk: Walk) -> dict[str, tuple[str | None, str | None]]:
    """Return each switch's name and model, by GUID. A description that several share is taken as a model."""
    descriptions = {guid: walk.nodes[guid].description for guid in sorted(walk.switch_guids)}
    counts = Counter(descriptions.values())
    names: dict[str, tuple[str | None, str | None]] = {}
    for guid, description in descriptions.items():
        is_unique = counts[description] == 1
        if managed := _MANAGED.fullmatch(description):
            name = managed["name"] if managed["chip"] == "U1" else f"{managed['name']}/{managed['chip']}"
            names[guid] = name if is_unique else None, managed["model"]
        elif is_unique and description and "Mellanox Technologies" not in description:
            names[guid] = description, None
        else:
            names[guid] = None, description or None
    return names


def _switch_changes(known: Layout, layout: Layout) -> Iterator[FabricChange]:
    """Yield a change for each switch that was added or removed."""
    for guid in sorted(layout.switches.keys() - known.switches.keys()):
        yield FabricChange("switch", "added", guid, None, None, guid)
    for guid in sorted(known.switches.keys() - layout.switches.keys()):
        yield FabricChange("switch", "removed", guid, None, guid, None)


def _cable_changes(known: Layout, layout: Layout, seen_cables: list[Cable]) -> Iterator[FabricChange]:
    """Yield the changes to cables. A cable that came or went with its adapter or switch is not reported."""
    before = {end: cable for cable in known.cables for end in cable.ends}
    moved = set()
    for cable in seen_cables:
        if cable.adapter is not None:
            yield from _adapter_move(before.get(cable.ends[1]), cable)
        elif change := _uplink_change(before, cable, known):
            yield change
            moved.add(before.get(End(change.guid, change.port or 0)))
    after = {cable.ends for cable in layout.cables}
    for cable in known.cables:
        is_gone = cable.adapter is None and cable.ends not in after and cable not in moved
        if is_gone and layout.switches.keys() >= {cable.a_guid, cable.b_guid}:
            yield FabricChange(
                "cable", "removed", cable.a_guid, cable.a_port, cable.b_guid, None, cable.b_port
            )


def _adapter_move(old: Cable | None, new: Cable) -> Iterator[FabricChange]:
    """Yield a change if an adapter's cable now leads to another switch port."""
    if old and old.ends != new.ends:
        yield FabricChange(
            "adapter", "moved", new.b_guid, new.b_port, old.a_guid, new.a_guid, old.a_port, new.a_port
        )


def _uplink_change(before: Mapping[End, Cable], cable: Cable, known: Layout) -> FabricChange | None:
    """Return how a cable between switches has changed: a new rate, moved or added. Otherwise None."""
    for end, far_end in (cable.ends, cable.ends[::-1]):
        old = before.get(end)
        if old is None or old.adapter is not None:
            continue
        if old.ends == cable.ends:
            is_same = old.link == cable.link
            return None if is_same else FabricChange("cable", "changed", *end, old.link, cable.link)
        (old_end,) = set(old.ends) - {end}
        return FabricChange("cable", "moved", *end, old_end.guid, far_end.guid, old_end.port, far_end.port)
    if known.switches.keys() >= {cable.a_guid, cable.b_guid}:
        return FabricChange(
            "cable", "added", cable.a_guid, cable.a_port, None, cable.b_guid, None, cable.b_port
        )
    return None
