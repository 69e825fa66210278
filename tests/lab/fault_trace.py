"""Replay the faults of 400 real GPU servers as nightly observations, and count what a nightly look can see.

The trace is that of Shou and others, "InfiniteHBD", SIGCOMM 2025. It has no facts of the servers. Here each
has two GPUs. A fault of a GPU takes the first off the bus, one of an adapter or its cable takes a port down,
and with any other fault the host does not answer.
"""

import json
import lzma
from collections import defaultdict
from datetime import timedelta
from itertools import pairwise
from statistics import median

import migrations
from collector import capture
from collector.capture import Observation
from collector.errors import HostError, Reason
from db.write.writer import ScanWriter
from reports import ledger
from tests.lab import roots
from tests.lab.maintenance import small
from tests.site import FIRST_NIGHT

HOSTS, DAYS = 400, 348
PARTS = {"GPU": "gpu", "NIC": "nic", "Parameter Plane Cable": "nic"}
DOWN = "down"


def looks(corpus, days=DAYS):
    """Return, by host, what is wrong at each whole day: a set of "gpu", "nic" and "down"."""
    entries = json.loads(
        lzma.decompress((corpus / "reliability/infinitehbd-fault-trace.json.xz").read_bytes())
    )
    nights = defaultdict(lambda: [set() for _ in range(days + 1)])
    starts = defaultdict(list)
    for entry in entries:
        node, fault = entry["node_id"], entry["fault_type"]
        key = node, *fault.values()
        if entry["event_type"] == "fault_start":
            starts[key].append(entry["event_time"])
            continue
        start = starts[key].pop(0)
        for day, troubles in enumerate(nights[node]):
            if start <= day < entry["event_time"]:
                troubles.add(PARTS.get(fault["Class"], DOWN))
    well = [[set()] * (days + 1)] * (HOSTS - len(nights))
    return {f"n{number:03d}": troubles for number, troubles in enumerate([*nights.values(), *well])}


def replay(path, looks_by_host):
    """Store a scan for each day in the archive at `path`."""
    captures = {}

    def outcome(host, troubles):
        if DOWN in troubles:
            return HostError(Reason.UNREACHABLE, "cannot connect: No route to host")
        key = host, *sorted(troubles)
        if key not in captures:
            machine = small(host)
            machine.gpus[0].responding = "gpu" not in troubles
            machine.nics[1].up = "nic" not in troubles
            captures[key] = capture.from_document(roots.capture(machine))
        return captures[key]

    with migrations.writing(str(path)) as archive:
        for day, night in enumerate(zip(*looks_by_host.values(), strict=True)):
            at = FIRST_NIGHT + timedelta(days=day)
            writer = ScanWriter(archive, "scan", None, at)
            visits = zip(looks_by_host, night, strict=True)
            writer.store_all([Observation(host, at, outcome(host, troubles)) for host, troubles in visits])
            writer.finish(at)
            ledger.update(archive)


def counted(looks_by_host):
    """Return the figures that follow from the looks alone, without any of inv's code."""
    figures = {"nights": 0, "answered": 0, "outages": 0, "gpu days": 0}
    lengths = defaultdict(list)
    for nights in looks_by_host.values():
        answers = [(day, troubles) for day, troubles in enumerate(nights) if DOWN not in troubles]
        figures["nights"] += len(nights)
        figures["answered"] += len(answers)
        figures["outages"] += sum(
            DOWN in now and DOWN not in before for before, now in pairwise([(), *nights])
        )
        figures["gpu days"] += 2 * (answers[-1][0] - answers[0][0])
        for part in ("gpu", "nic"):
            lengths[part] += _episodes(answers, part)
    for part, days in lengths.items():
        repaired = [length for length in days if length is not None]
        figures |= {f"{part} failures": len(days), f"{part} repair": median(repaired) if repaired else None}
    return figures


def _episodes(answers, part):
    """Yield the days that each fault of a part lasted, or None for one that was never repaired."""
    start = None
    for day, troubles in answers:
        if start is None and part in troubles:
            start = day
        elif start is not None and part not in troubles:
            yield day - start
            start = None
    if start is not None:
        yield None


def reported(document):
    """Return the figures of `counted`, from the JSON of `inv reliability`."""
    parts = {row["type"]: row for row in document["parts"]}
    (availability,) = document["availability"]
    figures = {name: availability[name] for name in ("nights", "answered", "outages")}
    figures["gpu days"] = parts["gpu"]["part_days"]
    for part in ("gpu", "nic"):
        figures[f"{part} failures"] = parts[part]["failures"]
        figures[f"{part} repair"] = parts[part]["median_repair_days"]
    return figures
