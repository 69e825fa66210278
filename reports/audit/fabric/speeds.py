"""Find the InfiniBand cables that run slower than comparable cables, called their *equals*.

Sites mix speeds on purpose, so only very similar cables count as equals.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from collector.fabric.adapters import NAMELESS_HOST
from collector.fabric.layout import Cable
from collector.fabric.walk import rate_of
from reports.audit.fabric.places import finding_on
from reports.audit.findings import Finding
from reports.audit.rules.fabric import SLOW_CABLE
from reports.selection.fabrics import Fabric

#: A cable is slow if it has at least `MIN_EQUALS` equals, and at least `FASTER_SHARE` of them are faster.
MIN_EQUALS, FASTER_SHARE = 3, 3 / 4


def check(fabric: Fabric) -> Iterator[Finding]:
    """Yield a finding for each cable of a fabric that is slower than its equals."""
    yield from _between_switches(fabric)
    for cables in fabric.adapter_cables.values():
        yield from _to_adapters(fabric, cables)


def _between_switches(fabric: Fabric) -> Iterator[Finding]:
    """Yield a finding for each cable between two switches that is slow.

    The cable must be slow beside the other uplinks of both switches, since either switch may be an older
    model.
    """
    links = {guid: _links(cables) for guid, cables in fabric.uplinks.items()}
    for cable in fabric.cables:
        if not cable.is_uplink or cable.is_missing:
            continue
        smaller_end, larger_end = sorted((links[cable.a_guid], links[cable.b_guid]), key=Counter.total)
        # A leaf may have only two uplinks. One faster cable is then enough to show that the leaf can run
        # faster.
        usual_links = [_faster_link(cable, smaller_end, min_equals=1), _faster_link(cable, larger_end)]
        if all(usual_links):
            yield _finding(fabric, cable, min(filter(None, usual_links), key=_rate))


def _to_adapters(fabric: Fabric, cables: Sequence[Cable]) -> Iterator[Finding]:
    """Yield a finding for each slow cable from one leaf to an adapter.

    Cables are compared if they lead to one model of adapter, in hosts whose names differ only in their
    digits.
    """
    by_model_and_name, by_model = defaultdict(list), defaultdict(list)
    for cable in cables:
        name = fabric.host_of(cable) or cable.adapter or ""
        by_model_and_name[cable.device_id, re.sub(r"\d+", "", name)].append(cable)
        by_model[cable.device_id].append(cable)
    for (device_id, _), similar_cables in by_model_and_name.items():
        # An adapter that names no host may be in any host. So it is compared with all adapters of its model.
        is_nameless = fabric.host_of(similar_cables[0]) in (None, NAMELESS_HOST)
        is_by_model = device_id is not None and is_nameless and len(similar_cables) <= MIN_EQUALS
        links = _links(by_model[device_id] if is_by_model else similar_cables)
        for cable in similar_cables:
            if not cable.is_missing and (usual := _faster_link(cable, links)):
                yield _finding(fabric, cable, usual)


def _links(cables: Sequence[Cable]) -> Counter[str]:
    """Count the cables by their link, such as 4xNDR. Missing cables and unknown rates are left out."""
    return Counter(cable.link for cable in cables if not cable.is_missing and rate_of(cable.link))


def _rate(link: str) -> float:
    return rate_of(link) or 0


def _faster_link(cable: Cable, links: Counter[str], min_equals: int = MIN_EQUALS) -> str | None:
    """Return the link speed that a slow cable should have, such as 4xNDR, or None if it is not slow.

    `links` counts the link speeds of the comparable cables and of the cable itself. If enough of them are
    faster, the commonest of the faster speeds is returned.
    """
    faster = Counter({link: count for link, count in links.items() if _rate(link) > _rate(cable.link)})
    equal_count = links.total() - 1
    if cable.link not in links or equal_count < min_equals or faster.total() < FASTER_SHARE * equal_count:
        return None
    return faster.most_common(1)[0][0]


def _finding(fabric: Fabric, cable: Cable, usual: str) -> Finding:
    """Return the finding of a cable that is slower than the usual link."""
    far_end = fabric.far_end(cable)
    if cable.adapter is None:
        far_end += f" port {cable.b_port}"
    elif cable.b_guid in fabric.host_ports:
        far_end += f" {fabric.host_ports[cable.b_guid].component}"
    detail = f"port {cable.a_port} to {far_end}"
    values = cable.link, usual
    finding = finding_on(
        fabric, cable.a_guid, SLOW_CABLE, "cable", values, detail, fabric.hosts_of([cable]), [cable]
    )
    return replace(finding, aspects=(str(cable.a_port),))
