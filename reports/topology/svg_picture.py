"""Draw a topology: GPUs on a ring, with their fabric across it."""

import math
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from reports.topology import Path, Topology, TopologyGpu

BOX_WIDTH, BOX_HEIGHT = 132, 58
MARGIN, TITLE_HEIGHT, LINE_HEIGHT = 24, 44, 18
HIVE_COLOURS = ("#0b6bcb", "#b35900", "#1a7f37", "#8250df")

NVLINK_COLOUR = HIVE_COLOURS[2]
INK, FAINT = "#1f2328", "#8c959f"

Point = tuple[float, float]


def draw(host: str, topology: Topology) -> str:
    """Return an SVG picture of a host's GPUs and their direct links, with a legend below it."""
    # Neighbours on the ring share a NUMA node, then a hive, so that a split is seen at once.
    gpus = sorted(topology.gpus, key=lambda gpu: (gpu.numa_node or 0, gpu.hive_id or ""))
    radius = 0 if len(gpus) < 2 else max(110, 84 / math.sin(math.pi / len(gpus)))
    legend = _legend(topology)
    width = max(2 * (radius + MARGIN) + BOX_WIDTH, 560)
    ring_bottom = TITLE_HEIGHT + 2 * radius + BOX_HEIGHT
    height = ring_bottom + MARGIN + LINE_HEIGHT * (len(legend) + 1)
    places = _places_on_ring(gpus, (width / 2, TITLE_HEIGHT + BOX_HEIGHT / 2 + radius), radius)
    colours = _gpu_colours(topology)

    svg = _canvas(host, width, height)
    for path in topology.paths:
        if path.direct:
            _link(svg, path, places, colours[path.source])
    for gpu in gpus:
        _box(svg, gpu, places[gpu.pci_address], colours[gpu.pci_address])
    for number, (text, colour) in enumerate(legend, 1):
        y = ring_bottom + MARGIN + LINE_HEIGHT * (number - 0.5)
        _add(svg, "text", x=MARGIN, y=y, fill=colour).text = text
    indent(svg)
    return tostring(svg, encoding="unicode") + "\n"


def _places_on_ring(gpus: list[TopologyGpu], centre: Point, radius: float) -> dict[str, Point]:
    """Return the centre of each GPU's box by PCI address, anticlockwise from the top."""
    x, y = centre
    places = {}
    for position, gpu in enumerate(gpus):
        angle = 2 * math.pi * (position + 0.5) / len(gpus)
        places[gpu.pci_address] = x - radius * math.sin(angle), y - radius * math.cos(angle)
    return places


def _gpu_colours(topology: Topology) -> dict[str, str]:
    """Return each GPU's colour, by PCI address. Each hive has a colour, and so has NVLink."""
    colours = {gpu.pci_address: _colour(topology, gpu.hive_id) for gpu in topology.gpus}
    for path in topology.paths:
        if path.count:
            colours[path.source] = colours[path.target] = NVLINK_COLOUR
    return colours


def _canvas(host: str, width: float, height: float) -> Element:
    """Return an empty white picture with the host's name as its heading."""
    svg = Element(
        "svg", xmlns="http://www.w3.org/2000/svg", role="img", viewBox=f"0 0 {width:.0f} {height:.0f}"
    )
    svg.attrib |= {"width": f"{width:.0f}", "font-family": "sans-serif", "font-size": "12", "fill": INK}
    SubElement(svg, "title").text = f"GPU topology of {host}" if host else "GPU topology"
    _add(svg, "rect", width="100%", height="100%", fill="white")
    _add(svg, "text", x=MARGIN, y=MARGIN + 4, font_size=16, font_weight="bold").text = host
    return svg


def _link(svg: Element, path: Path, places: dict[str, Point], colour: str) -> None:
    """Draw the line between two GPUs."""
    x1, y1 = places[path.source]
    x2, y2 = places[path.target]
    line = _add(svg, "line", x1=x1, y1=y1, x2=x2, y2=y2, stroke=colour, stroke_width=1.5)
    measure = f"{path.count} links" if path.count else f"weight {path.weight}"
    SubElement(line, "title").text = f"{path.source} to {path.target}: {path.type}, {measure}"


def _box(svg: Element, gpu: TopologyGpu, centre: Point, colour: str) -> None:
    """Draw one GPU's box, with its name, its address and a line of details."""
    x, y = centre
    group = SubElement(svg, "g", {"text-anchor": "middle"})
    SubElement(group, "title").text = gpu.model or gpu.name
    corner = {"x": x - BOX_WIDTH / 2, "y": y - BOX_HEIGHT / 2}
    _add(
        group,
        "rect",
        **corner,
        width=BOX_WIDTH,
        height=BOX_HEIGHT,
        rx=6,
        fill="white",
        stroke=colour,
        stroke_width=2,
    )
    details = [
        f"NUMA {gpu.numa_node}" if gpu.numa_node is not None else "",
        f"{gpu.partitions} partitions" if (gpu.partitions or 0) > 1 else "",
        gpu.nics[0] if len(gpu.nics) == 1 and (gpu.partitions or 0) < 2 else "",
    ]
    _add(group, "text", x=x, y=y - 11, font_weight="bold").text = gpu.name
    _add(group, "text", x=x, y=y + 4).text = gpu.pci_address
    _add(group, "text", x=x, y=y + 19, font_size=11).text = ", ".join(filter(None, details))


def _legend(topology: Topology) -> list[tuple[str, str]]:
    """Return the text and the colour of each line of the legend."""
    if not topology.gpus:
        return [("no GPU", INK)]
    lines = []
    for model in sorted({gpu.model for gpu in topology.gpus if gpu.model}):
        lines.append((model, INK))
    for hive, members in topology.hives().items():
        names = " ".join(gpu.name for gpu in members)
        lines.append((f"XGMI hive {hive}: {names}", _colour(topology, hive)))
    link_counts = sorted({path.count for path in topology.paths if path.count})
    if link_counts:
        lines.append((f"NVLink: {' or '.join(map(str, link_counts))} links between two GPUs", NVLINK_COLOUR))
    cpus_by_node = {
        gpu.numa_node: gpu.cpus for gpu in topology.gpus if gpu.numa_node is not None and gpu.cpus
    }
    for node, cpus in sorted(cpus_by_node.items()):
        lines.append((f"NUMA {node}: CPUs {cpus}", INK))
    return lines


def _colour(topology: Topology, hive: str | None) -> str:
    return HIVE_COLOURS[list(topology.hives()).index(hive) % len(HIVE_COLOURS)] if hive else FAINT


def _add(parent: Element, tag: str, **attributes: str | float) -> Element:
    """Add an element to the picture. An underscore in an attribute's name becomes a hyphen."""
    texts = {
        name.replace("_", "-"): f"{value:.1f}" if isinstance(value, float) else str(value)
        for name, value in attributes.items()
    }
    return SubElement(parent, tag, texts)
