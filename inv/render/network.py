"""The fabrics and the NVLink domains, laid out for `inv topo` without a host."""

from collections.abc import Sequence

from collector import hostsets
from inv.render import output
from reports import phrases
from reports.ledger.listing import Listing
from reports.network.domains import Domain
from reports.network.summary import Leaf, Rail, Summary
from reports.selection import when
from reports.selection.source_status import FABRIC


def print_text(summaries: Sequence[Summary], domains: Sequence[Domain], listing: Listing) -> None:
    """Print each fabric with its rails, then the NVLink domains, and then the notes."""
    for summary in summaries:
        output.print_lines([[f"fabric {summary.name}, {when.local(summary.walked_at)}: {summary.counts()}"]])
        output.print_lines(map(_rail_cells, summary.rails), indent="  ")
        if summary.missing:
            output.print_lines(
                [[f"not in the last ibnetdiscover output: {hostsets.fold(summary.missing)}"]], indent="  "
            )
    output.print_lines(
        [
            f"NVLink domain {cluster} clique {clique}",
            phrases.counted(len(hosts), "host"),
            hostsets.fold(hosts),
        ]
        for cluster, clique, hosts in domains
    )
    for status in listing.judgement.failures:
        if status.channel is FABRIC:
            output.note(f"{status.host}: {status.describe()}")
    for note in listing.judgement.fabric_notes:
        output.note(f"note: {note}")
    if listing.fabric:
        output.note(f"{phrases.counted(len(listing.fabric), 'finding')} in the fabric. See `inv audit`")
    if not summaries and not domains:
        output.note(
            "no fabric has been walked, and no NVLink domain is known; `inv topo HOST` shows one host"
        )


def _rail_cells(rail: Rail) -> list[str]:
    """Return the cells for one rail, which is the leaf switches that serve the same adapter of each host."""
    hosts = {host for leaf in rail.leaves for host in leaf.hosts}
    faulty_count = sum(bool(leaf.findings) for leaf in rail.leaves)
    return [
        f"rail {rail.position}" if rail.position else "no rail",
        phrases.counted(len(rail.leaves), "leaf"),
        phrases.counted(len(hosts), "host"),
        f"{faulty_count} with findings" if faulty_count else "",
    ]


def print_json(summaries: Sequence[Summary], domains: Sequence[Domain]) -> None:
    """Print the InfiniBand fabrics and the NVLink domains as JSON."""
    fabrics = []
    for summary in summaries:
        rails = [
            {"position": rail.position, "leaves": list(map(_leaf, rail.leaves))} for rail in summary.rails
        ]
        fabrics.append(summary._asdict() | {"rails": rails})
    output.print_json({"fabrics": fabrics, "nvlink_domains": [domain._asdict() for domain in domains]})


def _leaf(leaf: Leaf) -> dict[str, object]:
    """Return a leaf switch for JSON output, with its hosts and the rules that it breaks."""
    return {
        "switch": leaf.switch.title,
        "guid": leaf.switch.guid,
        "uplinks": leaf.switch.uplinks,
        "hosts": leaf.hosts,
        "rules": sorted({finding.rule.name for finding in leaf.findings}),
    }
