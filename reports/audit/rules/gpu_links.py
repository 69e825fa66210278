"""Missing links between one host's GPUs."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from statistics import median

from collector.schema import Gpu, Link, NvSwitch
from reports.audit import rules
from reports.audit.findings import Finding
from reports.audit.fleet_state import Member
from reports.audit.rules.health import about, equal_gpus

#: If fewer GPUs than this are linked, an unlinked GPU may simply have no bridge.
MIN_HIVE = 3


def missing_links(member: Member) -> Iterator[Finding]:
    for gpus in equal_gpus(member):
        yield from _xgmi(member, [gpu for gpu in gpus if gpu.xgmi_links is not None])
        yield from _nvlink(
            member, [gpu for gpu in gpus if isinstance(gpu.nvlinks, int) and gpu.mig_mode is not True]
        )


def _xgmi(member: Member, gpus: list[Gpu]) -> Iterator[Finding]:
    hives = defaultdict(list)
    for gpu in gpus:
        hives[gpu.hive_id if isinstance(gpu.hive_id, str) else gpu.pci_address].append(gpu)
    largest = max(map(len, hives.values()), default=0)
    for hive in hives.values():
        alone = [gpu for gpu in hive if not gpu.xgmi_links] if len(hive) > 1 or largest >= MIN_HIVE else []
        for gpu in alone:
            yield about(member, rules.MISSING_LINK, gpu, "xgmi_links", largest - 1)
        linked = [gpu.pci_address for gpu in hive if gpu not in alone]
        links = {link.ref[1:] for link in member.all(Link)}
        gaps = [pair for pair in combinations(linked, 2) if pair not in links and pair[::-1] not in links]
        if not gaps:
            continue
        lacks = Counter(end for pair in gaps for end in pair)
        lacking = [lacks[address] for address in linked]
        # In a ring or a cube, every GPU lacks the same number of links by design.
        if len(set(lacking)) > 1 and median(lacking) <= 1:
            for source, target in gaps:
                yield Finding(
                    member.name, rules.MISSING_LINK, "link", "missing", f"xgmi to {target}", (source,)
                )


def _nvlink(member: Member, gpus: list[Gpu]) -> Iterator[Finding]:
    counts = [gpu.nvlinks for gpu in gpus if isinstance(gpu.nvlinks, int)]
    switched = any(isinstance(gpu.nvswitch_links, int) and gpu.nvswitch_links for gpu in gpus)
    for gpu, count in zip(gpus, counts, strict=True):
        if not max(counts) and member.all(NvSwitch):
            yield about(member, rules.MISSING_LINK, gpu, "nvlinks", "links to its NVSwitches")
        elif count < max(counts) and (count or switched or sum(map(bool, counts)) >= MIN_HIVE):
            finding = about(member, rules.MISSING_LINK, gpu, "nvlinks", max(counts))
            yield replace(finding, causes=("nvswitch",) if switched else ("gpu",))
