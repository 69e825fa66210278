"""The sources that an observation can come from. A new one is a module here, and an entry in `SOURCES`."""

from collections.abc import Container
from dataclasses import replace

from collector.capture import Capture
from collector.schema import HOST, Host, Snapshot, host_of
from collector.sources import probe, sysinfo
from collector.sources.source import Source

SOURCES = (probe.PROBE, probe.BUNDLE, sysinfo.SYSINFO)

#: These name the sources that mark a host as up or down, and the sources that are not provisional.
SETTING_STATUS = tuple(source.name for source in SOURCES if source.sets_status)
FIRM = tuple(source.name for source in SOURCES if not source.provisional)
_COVERED_FIRMLY = {
    name.partition(".")[0] for source in SOURCES if not source.provisional for name in source.covers
}


def of(section_names: Container[str]) -> Source:
    """The source of a capture. Only the probe has no section of its own name."""
    return next((source for source in SOURCES if source.name in section_names), probe.PROBE)


def hostname(capture: Capture) -> str | None:
    source = of(capture.digests)
    if source.find_hostname:
        return source.find_hostname(capture)
    return host_of(source.snapshot(capture.evidence())).hostname


def is_provisional(facts: Snapshot) -> bool:
    """Whether all of a host's records come from provisional sources."""
    return host_of(facts).probed is False


def comparable(known: Snapshot, snapshot: Snapshot) -> tuple[Snapshot, Snapshot]:
    """Drop from a host's known records and its next snapshot whatever cannot be compared between them."""
    blank: Snapshot = {HOST: Host()}
    if not is_provisional(snapshot):
        firm = {ref: record for ref, record in known.items() if ref.subject in _COVERED_FIRMLY}
        return blank if is_provisional(known) else firm, snapshot
    own = {ref: record for ref, record in snapshot.items() if ref.subject not in _COVERED_FIRMLY}
    return known, snapshot if is_provisional(known) else blank | own


def for_diff(side: Snapshot, other: Snapshot) -> Snapshot:
    """Drop a provisional side's hostname, which may be the full name where the probe has the short one."""
    is_mixed = is_provisional(side) and not is_provisional(other)
    return side | {HOST: replace(host_of(side), hostname=None)} if is_mixed else side
