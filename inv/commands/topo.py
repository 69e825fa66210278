from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from collector.errors import InputError
from inv import completion, options
from inv.render import output


class TopoFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    SVG = "svg"


def topo(
    host: Annotated[
        str | None,
        typer.Argument(
            metavar="HOST[@WHEN]",
            help="A host. Without one, show the fabrics and the NVLink domains.",
            autocompletion=completion.host,
        ),
    ] = None,
    format: Annotated[TopoFormat, typer.Option("--format", help="How to print it.")] = TopoFormat.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Show how a host's GPUs reach each other, CPUs and NICs.

    \b
    Examples: inv topo gpu017 --format svg > gpu017.svg
              inv topo
    Exit codes: 0 fine; 2 bad input.
    """
    from inv.render import common
    from inv.render import topo as render
    from reports import topology
    from reports.selection import state
    from reports.topology import svg_picture

    if host is None:
        _print_network(format, inventory, db)
        return
    with options.reading(db, inventory) as connection:
        host_state = state.of_host(connection, host)
    layout = topology.of_host(host_state.known)
    if format is TopoFormat.SVG:
        output.write_data(svg_picture.draw(host_state.name, layout))
    elif format is TopoFormat.JSON:
        output.print_json(
            {
                "host": host_state.name,
                "observed_at": host_state.seen.at,
                "gpus": [vars(gpu) for gpu in layout.gpus],
                "links": [vars(path) for path in layout.paths],
                "nics": [vars(nic) for nic in layout.nics],
                "hives": {hive: [gpu.pci_address for gpu in gpus] for hive, gpus in layout.hives().items()},
            }
        )
    else:
        render.print_topology(layout)
    for caveat in common.caveats(host_state):
        output.note(caveat)


def _print_network(format: TopoFormat, inventory: Path | None, db: str | None) -> None:
    """Print the fabrics and the NVLink domains."""
    from inv.render import network as render
    from reports import ledger
    from reports.network import domains, summary
    from reports.selection import fabrics

    if format is TopoFormat.SVG:
        raise InputError(
            "--format svg needs the name of a host. For a picture of the fabrics, use `inv report`"
        )
    with options.reading(db, inventory) as connection:
        listing = ledger.read(connection, ledger.Request())
        summaries = [summary.of_fabric(fabric, listing.fabric) for fabric in fabrics.load(connection, None)]
        nvlink_domains = domains.of_hosts(connection, None, None)
    if format is TopoFormat.JSON:
        render.print_json(summaries, nvlink_domains)
    else:
        render.print_text(summaries, nvlink_domains, listing)
