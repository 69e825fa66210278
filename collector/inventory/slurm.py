"""Read a slurm.conf as an inventory: its nodes and their resources, and its partitions as groups."""

import re
from collections.abc import Iterable, Iterator
from glob import escape, glob
from itertools import product
from math import prod
from pathlib import Path
from typing import NamedTuple

from collector import hostsets
from collector.errors import InputError
from collector.inventory import document, settings
from collector.inventory.model import Fleet, Inventory, Offer, Target
from collector.schedulers import slurm as node_list

MAX_INCLUDE_DEPTH = 10
MAX_INCLUDES = 1000
TOPOLOGY = ("boards", "socketsperboard", "sockets", "corespersocket", "threadspercore")
NUMBERS = {"cpus", "procs", "realmemory", *TOPOLOGY}
NUMBER = re.compile("[0-9]{1,9}")
PAIR = re.compile(r'\b(\w+)\s*\+?=(?:\s+(?!\w+\s*=))?("[^"]*"|\S*)')


def is_slurm_conf(text: str) -> bool:
    return bool(re.search(r"(?im)^[ \t]*(NodeName|ClusterName|SlurmctldHost|ControlMachine)[ \t]*=", text))


class _Entry(NamedTuple):
    """A NodeName, PartitionName or NodeSet line."""

    place: str
    #: Its first key, in lower case.
    kind: str
    #: Its values by key in lower case, including those from an earlier DEFAULT line.
    pairs: dict[str, str]


def read(text: str, path: Path) -> Inventory:
    """Return the inventory of a slurm.conf and the files that it includes."""
    cluster = re.search(r'(?im)^[ \t]*ClusterName[ \t]*=[ \t]*"?([\w.-]+)', text)
    lines = list(_lines(text, path, cluster[1].lower() if cluster else "*", [], 0))
    memory_percent = _memory_percent(line for _, line in lines)
    targets: dict[str, Target] = {}
    features: dict[str, list[str]] = {}
    offers: dict[str, Offer] = {}
    warnings: list[str] = []
    group_entries = []
    for entry in _entries(lines):
        pairs = entry.pairs
        if entry.kind != "nodename":
            group_entries.append(entry)
        elif pairs.get("state", "").upper() != "FUTURE":  # Nodes in the state FUTURE do not exist yet.
            warnings += _bad_number_warnings(entry)
            with document.located(entry.place):
                nodes, offer = _nodes(pairs), _offer(pairs, memory_percent)
                for target in nodes:
                    if targets.setdefault(target.name, target) != target:
                        raise InputError(f"{target.name} is given twice, with two addresses")
                    features[target.name] = (pairs.get("features") or pairs.get("feature", "")).split(",")
                    if any(offer):
                        offers[target.name] = offer
                hostsets.check_total(targets)
    return Inventory(targets, Fleet(list(targets), _groups(group_entries, features), offers=offers), warnings)


def _entries(lines: Iterable[tuple[str, str]]) -> Iterator[_Entry]:
    """Yield the lines that define nodes, partitions and node sets, with their defaults applied."""
    defaults: dict[str, dict[str, str]] = {"nodename": {}, "partitionname": {}, "nodeset": {}}
    for place, line in lines:
        line = re.sub(r" ?,(?: (?!\w+ ?=))?", ",", " ".join(line.split()))  # Drop spaces around commas.
        pairs = {key.lower(): value.strip('"') for key, value in PAIR.findall(line)}
        kind = next(iter(pairs), "")
        if kind not in defaults:
            continue
        if kind == "nodename" and (not pairs[kind] or PAIR.sub("", line).strip()):
            raise InputError(
                f"{place}: expected NodeName=NAMES, separated by commas, and then only KEY=VALUE"
            )
        if pairs[kind].upper() == "DEFAULT":
            defaults[kind] |= pairs
        else:
            yield _Entry(place, kind, defaults[kind] | pairs)


def _bad_number_warnings(entry: _Entry) -> list[str]:
    """Return a warning for each value of a NodeName line that should be a number and is not."""
    return [
        f'{entry.place}: {key} is "{entry.pairs[key]}", which is not a plain number, so it is not checked'
        for key in sorted(entry.pairs.keys() & NUMBERS)
        if not NUMBER.fullmatch(entry.pairs[key])
    ]


def _groups(entries: list[_Entry], features: dict[str, list[str]]) -> dict[str, list[str]]:
    """Return the hosts of each partition and node set. `features` has the features of every host."""
    groups: dict[str, list[str]] = {}
    node_sets: dict[str, list[str]] = {}
    # Node sets are read first, since a partition may name them.
    for place, kind, pairs in sorted(entries, key=lambda entry: "nodeset" not in entry.pairs):
        if pairs.get("nodes", "").upper() == "ALL":
            members = set(features)
        else:
            with document.located(place):
                listed = _expand_in_slurm_order(pairs.get("nodes", ""))
            members = {host for name in listed for host in node_sets.get(name, [name])}
        group = pairs[kind]
        groups[group] = [
            host for host in features if host in members or pairs.get("feature") in features[host]
        ]
        if "nodeset" in pairs:
            node_sets[group] = groups[group]
    return groups


def _nodes(pairs: dict[str, str]) -> list[Target]:
    """Return a target for each node of a NodeName line, with its address."""
    names = _expand_in_slurm_order(pairs["nodename"])
    address_ranges = pairs.get("nodeaddr") or pairs.get("nodehostname")
    addresses = _expand_in_slurm_order(address_ranges) if address_ranges else names
    if len(addresses) == 1:
        addresses = addresses * len(names)
    elif len(addresses) != len(names):
        raise InputError(
            f"this line has {len(names)} nodes but {len(addresses)} addresses; give one for each node"
        )
    return [
        Target(hostsets.check_name(name), address=settings.address(address) if address != name else None)
        for name, address in zip(names, addresses, strict=True)
    ]


def _memory_percent(lines: Iterable[str]) -> int | None:
    """Return the share of its `RealMemory` that each node must have, if the file sets one."""
    for line in lines:
        if setting := re.match(r"(?i)SlurmctldParameters\s*=.*\bnode_reg_mem_percent=([0-9]{1,3})", line):
            return int(setting[1])
    return None


def _offer(pairs: dict[str, str], memory_percent: int | None) -> Offer:
    """Return the GPUs, CPUs and memory that a NodeName line of slurm.conf declares.

    If it has no `CPUs`, Slurm multiplies the numbers of boards, sockets, cores and threads. `memory_percent`
    is the share of the declared memory that the node must really have, if the file sets one.
    """
    numbers = {key: int(pairs[key]) for key in pairs.keys() & NUMBERS if NUMBER.fullmatch(pairs[key])}
    if "sockets" in numbers and "socketsperboard" in numbers:
        del numbers["sockets"]
    factors = [numbers[key] for key in TOPOLOGY if key in numbers]
    cpus = numbers.get("cpus") or numbers.get("procs") or (prod(factors) if factors else None)
    values = {"gres": pairs.get("gres"), "cpus": cpus, "real_memory": numbers.get("realmemory")}
    values["state"] = pairs.get("state")
    record = node_list.record({key: str(value) for key, value in values.items() if value})
    if memory_percent is None:
        memory_percent = record.least_memory_percent
    least_percent = memory_percent if record.memory_bytes else None
    return Offer(record.gpus, record.sliced, record.cpus, record.memory_bytes, least_percent)


def _expand_in_slurm_order(ranges: str) -> list[str]:
    """Expand ranges in Slurm's order, which pairs names with addresses. NodeSet would sort them."""
    names: list[str] = []
    for term in re.findall(r"(?:\[[^\]]*\]|[^,\s])+", ranges):
        if "[" not in term:
            names.append(term)
            continue
        hostsets.expand(term)  # This call only refuses a range that is malformed or too large.
        parts = re.split(r"\[([^\]]*)\]", term)  # The contents of the brackets are at the odd positions.
        *others, last = map(_numbers_in, parts[1::2])
        # The last range changes fastest. Then comes the first, then the second, and so on.
        for *slower, fastest in product(*reversed(others), last):
            parts[1::2] = [*reversed(slower), fastest]
            names.append("".join(parts))
        hostsets.check_total(names)
    return names


def _numbers_in(spans: str) -> list[str]:
    """Return the numbers in a text such as "08-10,03", in the order of its spans and with their zeros."""
    names = [name for span in spans.split(",") for name in hostsets.expand(f"n[{span}]")]
    return [name.removeprefix("n") for name in names]


def _lines(text: str, path: Path, cluster: str, included: list[str], depth: int) -> Iterator[tuple[str, str]]:
    """Yield the FILE:LINE and text of each line, with every Include replaced by the lines of its files.

    `included` collects the names of all included files, so that their number can be limited.
    """
    for place, line in _joined_lines(text, path):
        include = re.fullmatch(r"(?i)include\s+(.+)", line)
        if not include:
            yield place, line
            continue
        pattern = include[1].strip('"').replace("%c", cluster)
        matches = sorted(glob(str(Path(escape(str(path.parent)), pattern))))
        for name in matches or [str(path.parent / pattern)]:
            included.append(name)
            if depth >= MAX_INCLUDE_DEPTH or len(included) > MAX_INCLUDES:
                raise InputError(
                    f"{place}: files include each other, or the Include lines nest over {MAX_INCLUDE_DEPTH}"
                    f" deep, or they name over {MAX_INCLUDES:,} files"
                )
            if not Path(name).is_file():
                raise InputError(f"{place}: cannot include {name}, which is not there")
            yield from _lines(document.read_text(Path(name)), Path(name), cluster, included, depth + 1)


def _joined_lines(text: str, path: Path) -> Iterator[tuple[str, str]]:
    """Yield the FILE:LINE and text of each line, without comments. A final backslash continues a line."""
    joined, first_number = "", 0
    for number, raw in enumerate([*text.splitlines(), ""], 1):
        line = re.sub(r"(?<!\\)#.*", "", raw).rstrip()
        joined += line.removesuffix("\\")
        first_number = first_number or number
        if not line.endswith("\\"):
            yield f"{path}:{first_number}", joined.strip()
            joined, first_number = "", 0
