"""How many GPUs or hosts have had each driver, VBIOS and ROCm, as stacked steps over time."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import accumulate

from collector.schema import Gpu, Host
from db.queries import Connection, subjects
from reports.selection import when

SPAN = timedelta(days=365)
STEPS = 120
MAX_BANDS = 8
MAX_MODELS = 12
WIDTH, HEIGHT = 480, 120


@dataclass(frozen=True)
class Band:
    label: str
    now: int
    #: The band's outline, as an SVG path.
    outline: str


@dataclass(frozen=True)
class Chart:
    title: str
    unit: str
    most: int
    first_day: str
    last_day: str
    bands: list[Band]


#: For each version, the change in its count at each time step.
Deltas = dict[str, list[int]]


def of_fleet(connection: Connection, host_ids: Collection[int], end: datetime) -> list[Chart]:
    rocm_versions = list(subjects.all_versions(connection, Host, "rocm_version"))
    start = max(min([end, *(begin for _, _, begin, *_ in rocm_versions)]), end - SPAN)
    times = [start + (end - start) * (step + 1) / STEPS for step in range(STEPS)]
    series: dict[tuple[str, str], Deltas] = defaultdict(lambda: defaultdict(lambda: [0] * (STEPS + 1)))

    def add(
        chart: tuple[str, str], version: str | None, begin: datetime, until: datetime | None, count: int
    ) -> None:
        if version is not None:
            series[chart][version][bisect_left(times, begin)] += count
            series[chart][version][bisect_left(times, until) if until else STEPS] -= count

    models: dict[str, str] = {}
    gpus = subjects.all_versions(connection, Gpu, "device_id", "model", "driver_version", "vbios")
    for host_id, device, model, driver, vbios, *span in gpus:
        if host_id in host_ids:
            models[device or ""] = model or models.get(device or "") or device or "GPU"
            add((device or "", "Driver"), driver, *span)
            add((device or "", "VBIOS"), vbios, *span)
    for host_id, rocm, *span in rocm_versions:
        if host_id in host_ids:
            add(("", "ROCm"), rocm, *span)

    def size(device: str) -> int:
        return -sum(sum(deltas[:STEPS]) for deltas in series[device, "VBIOS"].values())

    wanted = [
        (f"{kind}: {models[device]}", "GPU", series[device, kind])
        for device in sorted(models, key=size)[:MAX_MODELS]
        for kind in ("Driver", "VBIOS")
    ]
    days = when.local(start)[:10], when.local(end)[:10]
    charts = (_chart(*each, days) for each in [*wanted, ("ROCm", "host", series["", "ROCm"])])
    return [chart for chart in charts if chart.bands]


def _chart(title: str, unit: str, deltas: Deltas, days: tuple[str, str]) -> Chart:
    counts = {
        version: steps for version, each in deltas.items() if any(steps := list(accumulate(each[:STEPS])))
    }
    # The versions in use now get their own bands first. The bands stack in order of first appearance.
    ranked = sorted(counts, key=lambda version: (-counts[version][-1], -max(counts[version])))
    kept = ranked if len(ranked) <= MAX_BANDS else ranked[: MAX_BANDS - 1]
    stacked = {
        version: counts[version] for version in sorted(kept, key=lambda each: [not n for n in counts[each]])
    }
    if rest := ranked[len(kept) :]:
        stacked[f"{len(rest)} others"] = [
            sum(step) for step in zip(*(counts[each] for each in rest), strict=True)
        ]
    most = max(map(sum, zip(*stacked.values(), strict=True)), default=0)
    bands, floor = [], [0] * STEPS
    for label, steps in stacked.items():
        top = [below + count for below, count in zip(floor, steps, strict=True)]
        points = [*_corners(top, most), *reversed(_corners(floor, most))]
        bands.append(Band(label, steps[-1], "M" + "L".join(points) + "Z"))
        floor = top
    return Chart(title, unit, most, *days, bands)


def _corners(levels: list[int], most: int) -> list[str]:
    """Return the SVG points at both ends of each run of equal levels."""
    corners = []
    for step, level in enumerate(levels):
        for neighbour, x in ((step - 1, step), (step + 1, step + 1)):
            if not 0 <= neighbour < STEPS or levels[neighbour] != level:
                corners.append(f"{x * WIDTH / STEPS:g} {HEIGHT - level * HEIGHT / most:.1f}")
    return corners
