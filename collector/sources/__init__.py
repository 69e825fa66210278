"""The sources that an observation can come from. A new one is a module here, and an entry in `SOURCES`."""

from collections.abc import Container
from dataclasses import replace

from collector.capture import Capture, Observation
from collector.schema import HOST, SUBJECTS_BY_NAME, Host, Snapshot, host_of
from collector.sources import (
    amd_smi,
    bundle,
    kernel_log,
    nvidia_smi,
    probe,
    redfish,
    scheduler,
    sysinfo,
    without_bus,
)
from collector.sources.source import Source

#: A bundle comes before the tools whose output it may hold.
SOURCES = (
    probe.PROBE,
    bundle.BUNDLE,
    nvidia_smi.NVIDIA_SMI,
    amd_smi.AMD_SMI,
    sysinfo.SYSINFO,
    kernel_log.KERNEL_LOG,
    redfish.REDFISH,
    scheduler.SCHEDULER,
)

#: The names of the sources that mark a host as up or down.
STATUS_SOURCES = tuple(source.name for source in SOURCES if source.sets_status)
NOT_PROVISIONAL = tuple(source.name for source in SOURCES if not (source.provisional or source.track))
#: The track of each subject that the host does not report itself.
_TRACKS = {subject: source.track for source in SOURCES if source.track for subject in source.covers}
TRACKS = sorted(set(_TRACKS.values()))
#: The subjects that only provisional sources cover.
_PROVISIONAL_SUBJECTS = SUBJECTS_BY_NAME.keys() - {
    name.partition(".")[0] for source in SOURCES if not source.provisional for name in source.covers
}


def of(section_names: Container[str]) -> Source:
    """Return a capture's source: the one that a section is named after, or else the probe."""
    return next((source for source in SOURCES if source.name in section_names), probe.PROBE)


def track_of(subject: str) -> str | None:
    """Return the track that reports a subject, or None if the host reports it itself."""
    return _TRACKS.get(subject)


def on_track(track: str | None) -> list[str]:
    """Return the names of a track's sources."""
    return [source.name for source in SOURCES if source.track == track]


def of_observation(observation: Observation) -> Source:
    """Return the source of an observation, whether it has a capture or a failure."""
    outcome = observation.outcome
    return of(outcome.digests) if isinstance(outcome, Capture) else of([observation.source])


def hostname(capture: Capture) -> str | None:
    """Return the host's name as a capture gives it, if it does."""
    source = of(capture.digests)
    if source.find_hostname:
        return source.find_hostname(capture)
    return host_of(source.snapshot(capture.evidence())).hostname


def is_provisional(facts: Snapshot) -> bool:
    """Return whether all of a host's records come from provisional sources."""
    return host_of(facts).probed is False


def comparable(known: Snapshot, snapshot: Snapshot) -> tuple[Snapshot, Snapshot]:
    """Return a host's stored records and its next snapshot, reduced to what can be compared between the two.

    A provisional source, such as a sysinfo.csv, spells values in its own way, so its records are compared
    only with those of the same source. A snapshot without the PCI bus is adjusted to match one that has it.
    """
    if HOST not in snapshot:
        return known, snapshot
    if is_provisional(known):  # Any snapshot but a provisional one replaces all of this.
        return (known if is_provisional(snapshot) else {HOST: Host()}), snapshot
    if is_provisional(snapshot):  # It may add only its own subjects to what other sources have found.
        provisional_records = {
            ref: record for ref, record in snapshot.items() if ref.subject in _PROVISIONAL_SUBJECTS
        }
        return known, {HOST: Host()} | provisional_records
    known = {ref: record for ref, record in known.items() if ref.subject not in _PROVISIONAL_SUBJECTS}
    return without_bus.aligned(known, snapshot)


def for_diff(snapshot: Snapshot, other: Snapshot) -> Snapshot:
    """Prepare a snapshot for comparison with `other` in `inv diff`.

    If only this one is from a provisional source, such as a sysinfo.csv, its hostname is left out. Such a
    source may give the full name where the probe gives the short one.
    """
    is_mixed = is_provisional(snapshot) and not is_provisional(other)
    return snapshot | {HOST: replace(host_of(snapshot), hostname=None)} if is_mixed else snapshot
