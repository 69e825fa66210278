"""Work out what captures will change. This needs no lock, so several collectors can do it at once."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from sqlalchemy import Connection

from collector import counters, normalize, sources
from collector.capture import Capture, Observation
from collector.errors import HostError, Reason
from collector.events.lines import Log
from collector.sources.source import Source
from db.models.observations import OBSERVATIONS
from db.queries import observations
from db.queries.observations import StoredObservation
from db.write import captures, derivation, logs, registry
from db.write.logs import RawLog
from db.write.registry import Registered
from db.write.worker import Derived


@dataclass
class Incoming:
    """A new capture, what the archive has of its host, and what the capture changes."""

    seen: Observation
    #: The capture is without its counters and its log, which are stored apart.
    capture: Capture
    counts: str | None
    log: Log
    raw_log: RawLog
    host: Registered | None
    previous: StoredObservation | None
    #: Set if the archive has this very observation, as when a spool is ingested again.
    stored_id: int | None = None
    #: These are set if it differs from the previous one: its compressed sections by digest, and the outcome.
    packed: dict[str, bytes] = field(default_factory=dict)
    derived: Derived | HostError | None = None

    @classmethod
    def of(cls, seen: Observation, host: Registered | None, previous: StoredObservation | None) -> Self:
        """Split an observation's capture into its kernel log, its error counts and the rest.

        `previous` is the host's last stored observation that has a capture.
        """
        full_capture = seen.outcome
        assert isinstance(full_capture, Capture)
        last_probed_at = previous.at if previous and previous.source in sources.STATUS_SOURCES else None
        capture, log = logs.parse(full_capture, seen.at, last_probed_at)
        return cls(seen, *counters.split(capture), log, RawLog.of(full_capture), host, previous)

    @property
    def at(self) -> datetime:
        return self.seen.at

    @property
    def source(self) -> Source:
        return sources.of(self.capture.digests)

    @property
    def is_late(self) -> bool:
        """Whether the archive already has a newer capture of the host."""
        return self.previous is not None and self.at < self.previous.at

    @property
    def needs_replay(self) -> bool:
        """Whether the host's whole history must be derived again, and not just one step."""
        return self.is_late or (self.host is not None and self.host.derived_with != normalize.VERSION)


def is_current(connection: Connection, prepared: Sequence[Incoming]) -> bool:
    """Return whether the rows and last captures of these hosts are unchanged since `prepare` read them.

    They have changed if another process has stored something about one of the hosts meanwhile.
    """
    before = [(arrival.host, arrival.previous) for arrival in prepared]
    return not prepared or _known(connection, [arrival.seen for arrival in prepared]) == before


def _known(
    connection: Connection, batch: Sequence[Observation]
) -> list[tuple[Registered | None, StoredObservation | None]]:
    """Return, for each observation, its host's row and that host's last capture."""
    names, track = [arrival.host for arrival in batch], sources.of_observation(batch[0]).track
    hosts = registry.known(connection, names)
    previous = observations.latest(connection, hosts=names, successful=True, track=track)
    return [(hosts.get(name), previous.get(name)) for name in names]


def prepare(
    reading: Callable[[], AbstractContextManager[Connection]], batch: Sequence[Observation]
) -> list[Incoming]:
    """Work out what each capture of a batch changes. The captures are of one track, and of different hosts.

    `reading` opens a transaction. It is closed again before the slow work of deriving begins.
    """
    with reading() as connection:
        prepared = []
        for seen, (host, previous) in zip(batch, _known(connection, batch), strict=True):
            prepared.append(Incoming.of(seen, host, previous))
        changed = _with_sections(connection, _changed(connection, prepared))
        jobs = derivation.jobs(connection, list(map(_new_capture, changed)))
    for arrival, outcome in zip(changed, derivation.derive(jobs), strict=True):
        arrival.derived = outcome
    return prepared


def _changed(connection: Connection, prepared: Sequence[Incoming]) -> list[Incoming]:
    """Return the new captures that differ from their hosts' last ones.

    An observation that the archive already has is left out, and gets its `stored_id` set.
    """
    capture_ids = captures.ids(connection, (arrival.capture.digest for arrival in prepared))
    changed = []
    for arrival in prepared:
        if not arrival.source.covers:
            continue
        evidence = capture_ids.get(arrival.capture.digest), arrival.counts
        arrival.stored_id = _stored_id(connection, arrival, evidence)
        is_unchanged = arrival.previous and arrival.previous.evidence == evidence
        if not arrival.stored_id and not is_unchanged:
            changed.append(arrival)
    return changed


def _with_sections(connection: Connection, changed: Sequence[Incoming]) -> list[Incoming]:
    """Give each capture all its sections, and return those that are complete. The others are refused.

    A host sends only the sections that the archive lacks, but a prune may have dropped one in the meantime.
    """
    packed = captures.pack(connection, [arrival.capture for arrival in changed])
    complete = []
    for arrival in changed:
        digests = arrival.capture.digests.values()
        arrival.packed = {key: packed[key] for key in digests if key in packed}
        if arrival.packed.keys() >= set(digests):
            complete.append(arrival)
        else:
            arrival.derived = HostError(
                Reason.BAD_ANSWER,
                "the host sent only its changes, but the archive no longer has the earlier data;"
                " scan it again",
            )
    return complete


def _new_capture(arrival: Incoming) -> derivation.NewCapture:
    """Return a capture in the form that `derivation.jobs` takes."""
    return derivation.NewCapture(
        arrival.host.id if arrival.host else 0,
        arrival.at,
        {name: arrival.packed[key] for name, key in arrival.capture.digests.items()},
        arrival.counts,
        # For a host that will be replayed, this only checks that the capture can be parsed.
        arrival.previous.at if arrival.previous and not arrival.needs_replay else None,
        arrival.source.track,
    )


def _stored_id(
    connection: Connection, arrival: Incoming, evidence: tuple[int | None, str | None]
) -> int | None:
    """Return the id of the same observation, if the archive has it already, as when a file is ingested twice.

    `evidence` is the capture's id and its error counts. A capture with an impossible time gets a new time at
    each ingest, so it is recognised by the time that it claims.
    """
    claimed, previous = arrival.capture.taken_at, arrival.previous
    is_from_file = arrival.seen.claimed_at is not None or claimed == arrival.at
    capture_id, _ = evidence
    if capture_id is None or previous is None or (previous.at < arrival.at and not is_from_file):
        return None
    is_same_time = (OBSERVATIONS.c.observed_at == arrival.at) | (OBSERVATIONS.c.claimed_at == claimed)
    candidates = observations.rows_of_host(connection, previous.host_id, is_same_time)
    return next((row.id for row in candidates if row.evidence == evidence), None)
