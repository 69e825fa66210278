"""Which hosts have a known vulnerability, or a release that is no longer supported."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import cmp_to_key
from pathlib import Path
from typing import NamedTuple

from collector import advisories, hostsets
from collector.advisories import Feed, csaf
from collector.advisories.model import DRIVER, Advisory, Conditions, Release, on_driver
from collector.inventory.model import Fleet
from collector.schema import conditions, fields, version_order
from db.queries import Connection, inventories
from reports import phrases
from reports.rows import Table
from reports.selection import state, when
from reports.selection.spans import OPEN
from reports.selection.timeline import Test, Timeline

_BY_VERSION = cmp_to_key(lambda a, b: version_order.compare(str(a), str(b)) or 0)


class Exposed(NamedTuple):
    """One CVE that affects the version of a product on one host."""

    host: str
    product: str
    version: str
    cve: str
    score: float | None
    bulletin: str | None
    fixed: str | None
    #: The host has had an affected version from this time on, without a break.
    exposed_since: datetime


class Unsupported(NamedTuple):
    """The version of a product on one host, and why it gets no fixes or cannot be judged."""

    host: str
    product: str
    version: str
    reason: str


@dataclass(frozen=True)
class Advisories:
    """All that a feed says about a set of hosts."""

    feed: Feed
    exposed: list[Exposed]
    waived: list[Exposed]
    unsupported: list[Unsupported]
    #: Drivers that are unknown, or too new for the feed to say anything of them.
    uncovered: list[Unsupported]


def table(exposures: Iterable[Exposed]) -> Table:
    """Return a row for each CVE on each host."""
    types: dict[str, type] = dict.fromkeys(Exposed._fields, str) | {"score": float, "exposed_since": datetime}
    return Table(list(Exposed._fields), [exposure._asdict() for exposure in exposures], types)


def of_fleet(
    connection: Connection,
    hosts: Sequence[str] | None,
    at: str | None,
    folders: Sequence[Path] = (),
) -> Advisories:
    """Return the known vulnerabilities and the unsupported versions on the chosen hosts.

    If `folders` are given, the feed is read from them, and not from the folders that the inventory names.

    The feed is the site's collection of security bulletins and end-of-life dates.
    """
    until = when.until(at, connection)
    fleet = inventories.current(connection)
    seen = state.last_seen(connection, state.select_hosts(connection, hosts, until), until)
    names = {last.host_id: name for name, last in seen.items()}
    return match(Timeline(connection, until), advisories.read(folders or fleet.feeds), names, fleet, until)


def match(
    timeline: Timeline, feed: Feed, names: dict[int, str], fleet: Fleet, until: datetime | None
) -> Advisories:
    """Return the vulnerabilities and unsupported versions that a feed of advisories finds on some hosts.

    `names` has the hosts' names by id, in the order to report. CVEs that the inventory waives are listed
    separately.
    """
    now = when.at_most_now(until)
    cve_waivers = [waiver for waiver in fleet.waivers if waiver.cves]
    exposed, waived = [], []
    for exposure in _all_exposures(timeline, feed, names, until):
        ids = exposure.cve, exposure.bulletin or ""
        if any(waiver.covers_advisory(exposure.host, ids, now) for waiver in cve_waivers):
            waived.append(exposure)
        else:
            exposed.append(exposure)

    today = now.astimezone().date().isoformat()
    unsupported = _with_release(timeline, feed.unsupported(today), names)
    uncovered = _uncovered_drivers(timeline, feed, names, unsupported)
    return Advisories(feed, exposed, waived, unsupported, uncovered)


def _all_exposures(
    timeline: Timeline, feed: Feed, names: dict[int, str], until: datetime | None
) -> Iterator[Exposed]:
    """Yield each CVE of each host once, ordered by host, product and CVE."""
    by_host: dict[str, dict[tuple[str, str], Exposed]] = {name: {} for name in names.values()}
    for advisory in feed.advisories():
        for exposure in _exposed(timeline, advisory, names, until):
            host_exposures = by_host[exposure.host]
            key = exposure.product, exposure.cve
            earlier = host_exposures.get(key)
            # If two bulletins or two packages have the same CVE, the higher version fixes both.
            if earlier is None or _BY_VERSION(exposure.fixed) > _BY_VERSION(earlier.fixed):
                host_exposures[key] = exposure
    for host_exposures in by_host.values():
        for key in sorted(host_exposures):
            yield host_exposures[key]


def _uncovered_drivers(
    timeline: Timeline, feed: Feed, names: dict[int, str], unsupported: Sequence[Unsupported]
) -> list[Unsupported]:
    """Return the NVIDIA drivers that cannot be checked for vulnerabilities.

    Their version is unknown, or is newer than all the bulletins. Drivers that are already in `unsupported`
    are left out.
    """
    unknown_driver = Release(
        DRIVER, on_driver(["unknown"]), "no driver is loaded, or its version was not read"
    )
    releases = [*csaf.newer_branches(feed.bulletins.values()), unknown_driver]
    reported = {(row.host, row.product) for row in unsupported}
    return [
        row for row in _with_release(timeline, releases, names) if (row.host, row.product) not in reported
    ]


def _tests(affected: Conditions) -> list[Test]:
    """Return a test for each field in the conditions of an advisory or a release."""
    return [Test(fields.find(name), alternatives) for name, alternatives in affected.items()]


def _exposed(
    timeline: Timeline, advisory: Advisory, names: dict[int, str], until: datetime | None
) -> Iterator[Exposed]:
    """Yield a row for each host that one advisory still affects at `until`."""
    product, cve, score, bulletin, *_ = advisory
    tests = _tests(advisory.when)
    field = tests[0].field
    versions: dict[int, tuple[str, str | None]] = {}
    for (value, *_), host_ids in timeline.values(tests).items():
        fixes = (fix for text, fix in advisory.fixed.items() if conditions.holds(text, value, field.fact))
        highest_fix = max(fixes, key=_BY_VERSION, default=None)
        versions |= dict.fromkeys(host_ids, (phrases.value(field.name, value), highest_fix))
    for host_id, spans in timeline.matching(tests).items():
        start, end = spans[-1]
        is_still_affected = end > until if until else end == OPEN
        if host_id in names and is_still_affected:
            version, fixed = versions.get(host_id) or ("none", next(iter(advisory.fixed.values()), None))
            yield Exposed(names[host_id], product, version, cve, score, bulletin, fixed, start)


def _with_release(
    timeline: Timeline, releases: Iterable[Release], names: dict[int, str]
) -> list[Unsupported]:
    """Return a row for each host that runs one of these releases, such as a driver branch out of support.

    If several releases match a product on a host, the row gives the reason of the first one.
    """
    rows: dict[tuple[str, str], Unsupported] = {}
    for product, release_conditions, reason in releases:
        for (version, *_), host_ids in timeline.values(_tests(release_conditions)).items():
            for host_id in host_ids & names.keys():
                host = names[host_id]
                rows.setdefault(
                    (host, product), Unsupported(host, product, str(version or "unknown"), reason)
                )
    return sorted(rows.values(), key=lambda row: (hostsets.natural_order(row.host), row.product))


class Version(NamedTuple):
    """The CVEs of one version of a product, its end of support, and the hosts that have it."""

    product: str
    version: str
    hosts: set[str]
    #: The CVE with the highest score comes first.
    cves: list[Exposed]
    since: datetime | None
    unsupported: str | None

    @property
    def worst(self) -> float | None:
        """The highest score of the CVEs, or None if there is no CVE or no score."""
        return self.cves[0].score if self.cves else None

    @property
    def fixed_in(self) -> str | None:
        """The lowest version that fixes all the CVEs."""
        return max(filter(None, (cve.fixed for cve in self.cves)), key=_BY_VERSION, default=None)

    @property
    def bulletins(self) -> list[str]:
        """The bulletins' numbers, highest first. The highest is usually the newest."""
        names = {cve.bulletin for cve in self.cves if cve.bulletin}
        return sorted(names, key=hostsets.natural_order, reverse=True)

    def describe(self) -> str:
        """Say in one line what is wrong with this version."""
        problems = []
        if self.cves:
            problems.append(self._describe_cves())
        if self.unsupported:
            problems.append(f"unsupported, as {self.unsupported}")
        return f"{self.product} {self.version}: {'; '.join(problems)}"

    def _describe_cves(self) -> str:
        """Name the worst CVE, count the others, and say which version fixes them."""
        text = self.cves[0].cve
        if self.worst is not None:
            text += f" ({self.worst:g})"
        if len(self.cves) > 1:
            text += f" and {len(self.cves) - 1} more"
        if self.fixed_in:
            text += f", fixed in {self.fixed_in}"
        if self.bulletins:
            noun = "bulletins" if len(self.bulletins) > 1 else "bulletin"
            text += f" ({noun} {phrases.some(self.bulletins)})"
        return text


def by_version(matches: Advisories) -> list[Version]:
    """Group the hosts by product and version, with the worst version first.

    Hosts with the same version form separate groups if their CVEs differ, for example because of a waiver.
    """
    cves_of: dict[tuple[str, str, str], list[Exposed]] = defaultdict(list)
    for exposure in matches.exposed:
        cves_of[exposure.host, exposure.product, exposure.version].append(exposure)
    reasons = {(row.host, row.product, row.version): row.reason for row in matches.unsupported}

    groups = defaultdict(list)
    for key in dict.fromkeys([*cves_of, *reasons]):
        host, product, version = key
        cve_ids = tuple(exposure.cve for exposure in cves_of[key])
        groups[product, version, reasons.get(key), cve_ids].append(host)

    versions = []
    for (product, version, reason, _), hosts in groups.items():
        cves = sorted(cves_of[hosts[0], product, version], key=_highest_score_first)
        starts = [exposure.exposed_since for host in hosts for exposure in cves_of[host, product, version]]
        versions.append(Version(product, version, set(hosts), cves, min(starts, default=None), reason))
    return sorted(versions, key=_worst_version_first)


def _highest_score_first(exposure: Exposed) -> float:
    return -(exposure.score or 0)


def _worst_version_first(version: Version) -> tuple[object, ...]:
    return -(version.worst or 0), version.product, _BY_VERSION(version.version)


def describe_feed(feed: Feed, today: date) -> list[str]:
    """Return lines that say how old the feed is, and what it does not cover."""

    def with_age(day: str) -> str:
        age_in_days = (today - date.fromisoformat(day)).days
        return f"{day}, {phrases.counted(age_in_days, 'day')} ago"

    lines = []
    not_covered = ["AMD's drivers and ROCm", "firmware", "vGPU", "the kernel and other packages"]
    if feed.bulletins:
        newest = max(bulletin.revised for bulletin in feed.bulletins.values())
        count = phrases.counted(len(feed.bulletins), "bulletin")
        lines.append(f"the advisories include {count} from NVIDIA; the newest is from {with_age(newest)}")
    if not any(bulletin.branches for bulletin in feed.bulletins.values()):
        not_covered.insert(0, "NVIDIA's driver")

    newest = max((calendar.newest_release for calendar in feed.calendars.values()), default="")
    if newest:
        products = ", ".join(sorted(feed.calendars))
        lines.append(
            f"the advisories include end-of-life dates for {products};"
            f" the newest release that it lists is from {with_age(newest)}"
        )
    else:
        not_covered.append("any end of life")

    title = "not covered, except by your own advisories" if feed.site_advisories else "not covered"
    lines.append(f"{title}: {', '.join(not_covered)}")
    return lines
