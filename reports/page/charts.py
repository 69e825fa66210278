"""How many GPUs or hosts have had each driver, VBIOS and ROCm, as stacked steps over time."""

from bisect import bisect_left
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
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
    """Return the charts of the year up to `end`: driver and VBIOS for each GPU model, and then ROCm."""
    rocm_versions = list(subjects.all_versions(connection, Host, "rocm_version"))
    first_seen = min([end, *(begin for _, _, begin, *_ in rocm_versions)])
    start = max(first_seen, end - SPAN)
    times = [start + (end - start) * (step + 1) / STEPS for step in range(STEPS)]
    days = when.local_day(start), when.local_day(end)

    charts = []
    for model in _gpu_models(connection, host_ids, times)[:MAX_MODELS]:
        charts.append(_chart(f"Driver: {model.name}", "GPU", model.drivers, days))
        charts.append(_chart(f"VBIOS: {model.name}", "GPU", model.vbioses, days))
    rocm: Deltas = {}
    for host_id, version, begin, until, count in rocm_versions:
        if host_id in host_ids:
            _add_version(rocm, times, version, begin, until, count)
    charts.append(_chart("ROCm", "host", rocm, days))
    return [chart for chart in charts if chart.bands]


@dataclass
class _GpuModel:
    name: str
    drivers: Deltas = field(default_factory=dict)
    vbioses: Deltas = field(default_factory=dict)

    def present_count(self) -> int:
        return sum(sum(deltas[:STEPS]) for deltas in self.vbioses.values())


def _gpu_models(connection: Connection, host_ids: Collection[int], times: list[datetime]) -> list[_GpuModel]:
    """Return the versions that each model of GPU has had on these hosts, the commonest model first."""
    models: dict[str, _GpuModel] = {}
    rows = subjects.all_versions(connection, Gpu, "device_id", "model", "driver_version", "vbios")
    for host_id, device_id, name, driver, vbios, begin, until, count in rows:
        if host_id not in host_ids:
            continue
        model = models.setdefault(device_id or "", _GpuModel(device_id or "GPU"))
        model.name = name or model.name
        _add_version(model.drivers, times, driver, begin, until, count)
        _add_version(model.vbioses, times, vbios, begin, until, count)
    return sorted(models.values(), key=_GpuModel.present_count, reverse=True)


def _add_version(
    deltas: Deltas,
    times: list[datetime],
    version: str | None,
    begin: datetime,
    until: datetime | None,
    count: int,
) -> None:
    """Add to a chart's data that `count` devices or hosts had a version from `begin` until `until`.

    `deltas` has, for each version, by how much its count changes at each of the chart's `times`.
    """
    if version is None:
        return
    if version not in deltas:
        deltas[version] = [0] * (STEPS + 1)
    deltas[version][bisect_left(times, begin)] += count
    deltas[version][bisect_left(times, until) if until else STEPS] -= count


def _chart(title: str, unit: str, deltas: Deltas, days: tuple[str, str]) -> Chart:
    """Return a stacked area chart with a band for each version, which shows its count over time.

    `deltas` has, for each version, by how much its count changes at each time step.
    """
    counts_by_label = _counts_of_bands(deltas)
    most = max(_totals(counts_by_label.values()), default=0)
    bands = []
    floor = [0] * STEPS
    for label, counts in counts_by_label.items():
        top = _totals([floor, counts])
        points = [*_corners(top, most), *reversed(_corners(floor, most))]
        bands.append(Band(label, counts[-1], "M" + "L".join(points) + "Z"))
        floor = top
    return Chart(title, unit, most, *days, bands)


def _counts_of_bands(deltas: Deltas) -> dict[str, list[int]]:
    """Return each band's count at each time step, in the order in which its version first appeared.

    If there are too many versions, those that are least used now share the last band.
    """
    counts = {}
    for version, version_deltas in deltas.items():
        version_counts = list(accumulate(version_deltas[:STEPS]))
        if any(version_counts):
            counts[version] = version_counts
    ranked = sorted(counts, key=lambda version: (-counts[version][-1], -max(counts[version])))
    kept = ranked if len(ranked) <= MAX_BANDS else ranked[: MAX_BANDS - 1]
    rest = ranked[len(kept) :]

    def first_appearance(version: str) -> list[bool]:
        return [count == 0 for count in counts[version]]

    bands = {version: counts[version] for version in sorted(kept, key=first_appearance)}
    if rest:
        bands[f"{len(rest)} others"] = _totals(map(counts.__getitem__, rest))
    return bands


def _totals(all_counts: Iterable[list[int]]) -> list[int]:
    """Add up several series of counts, step by step."""
    return list(map(sum, zip(*all_counts, strict=True)))


def _corners(levels: list[int], most: int) -> list[str]:
    """Return the SVG points of a stepped line that has the height `levels[i]` at time step i.

    `most` is the level at the top of the chart. Only the corners of the line get points.
    """
    corners = []
    for step, level in enumerate(levels):
        for neighbour, x in ((step - 1, step), (step + 1, step + 1)):
            if not 0 <= neighbour < STEPS or levels[neighbour] != level:
                corners.append(f"{x * WIDTH / STEPS:g} {HEIGHT - level * HEIGHT / most:.1f}")
    return corners
