from enum import StrEnum
from typing import Annotated

import typer

from inv import options
from inv.render import output


class TopoFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    SVG = "svg"


def topo(
    host: options.HostAt,
    format: Annotated[TopoFormat, typer.Option("--format", help="How to print it.")] = TopoFormat.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Show how a host's GPUs reach each other, CPUs and NICs.

    \b
    Example: inv topo gpu017 --format svg > gpu017.svg
    Exit codes: 0 fine; 2 bad input.
    """
    from inv.render import common
    from inv.render import topo as render
    from reports import topology
    from reports.selection import state
    from reports.topology import svg_picture

    with options.reading(db, inventory) as connection:
        found = state.of_host(connection, host)
    layout = topology.of_host(found.known)
    if format is TopoFormat.SVG:
        output.write_data(svg_picture.draw(found.name, layout))
    elif format is TopoFormat.JSON:
        output.print_json(
            {
                "host": found.name,
                "observed_at": found.seen.at,
                "gpus": [vars(gpu) for gpu in layout.gpus],
                "links": [vars(path) for path in layout.paths],
                "nics": [vars(nic) for nic in layout.nics],
                "hives": {hive: [gpu.pci_address for gpu in gpus] for hive, gpus in layout.hives().items()},
            }
        )
    else:
        render.print_topology(layout)
    for caveat in common.caveats(found):
        output.note(caveat)
