"""Read AMD's KFD topology. Links and caches are separate sections, so that equal hosts store them once."""

import re

from .section import Section

NODES = "/sys/class/kfd/kfd/topology/nodes"

# This is CPU 0's frequency limit, and moves with the governor's settings.
VOLATILE_PROPERTY = re.compile(r"^max_engine_clk_ccompute .*\n?", re.MULTILINE)


def nodes(section: Section) -> None:
    """Read the properties, name, id and memory banks of each node."""
    for node in section.listdir(NODES, r"\d+"):
        folder = f"{NODES}/{node}"
        path = folder + "/properties"
        text = section.peek(path)
        if text is not None:
            section.files[path] = VOLATILE_PROPERTY.sub("", text)
            section.readings[path] = "".join(VOLATILE_PROPERTY.findall(text))
        section.read_all(folder, "name gpu_id")
        _read_entries(section, folder + "/mem_banks")


def links(section: Section) -> None:
    for node in section.listdir(NODES, r"\d+"):
        _read_entries(section, f"{NODES}/{node}/io_links")
        _read_entries(section, f"{NODES}/{node}/p2p_links")


def caches(section: Section) -> None:
    for node in section.listdir(NODES, r"\d+"):
        _read_entries(section, f"{NODES}/{node}/caches")


def _read_entries(section: Section, folder: str) -> None:
    for entry in section.listdir(folder, r"\d+"):
        section.read(f"{folder}/{entry}/properties")
