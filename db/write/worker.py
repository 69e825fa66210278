"""Work out what to write for a host's next capture. This does no I/O, so any process can do it."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import NamedTuple

from collector import counters, sources
from collector.capture import Evidence
from collector.errors import InputError
from collector.schema import SUBJECTS
from db.changes.history import DatedChange, PastChanges, advance
from db.rows import Counts, Edits, Records, Rows, Stored


class Job(NamedTuple):
    """A host's next capture, and all that the archive knows of the host."""

    at: datetime
    #: The capture's sections by name, as the archive keeps them.
    packed: Mapping[str, bytes]
    counts: str | None
    seen_at: datetime | None
    rows: Rows
    known_counts: Counts
    past: PastChanges


class Derived(NamedTuple):
    at: datetime
    edits: Edits
    changes: list[DatedChange]


def derive_all(jobs: Sequence[Job]) -> list[Derived | str]:
    """Return, for each job, what to write or an error message. Sections that hosts share are parsed once."""
    records = {subject.table: Records(subject) for subject in SUBJECTS}
    unpack = cache(lambda packed: Evidence.from_body(zlib.decompress(packed)))
    return [_derive(job, unpack, records) for job in jobs]


def _derive(job: Job, unpack: Callable[[bytes], Evidence], records: Mapping[str, Records]) -> Derived | str:
    """Parse one job's capture and compare it with the stored rows. Return the result, or an error message."""
    try:
        evidence = counters.joined({name: unpack(packed) for name, packed in job.packed.items()}, job.counts)
    except (zlib.error, ValueError, TypeError, LookupError):
        return "its capture is damaged in the archive; run `inv db check`"
    stored = Stored(job.rows, job.known_counts, job.seen_at, records)
    try:
        after, changes = advance(stored.known, sources.of(evidence).snapshot(evidence), job.at, job.past)
    except InputError as error:
        return str(error)
    except Exception as error:  # noqa: BLE001 - one host's odd evidence must not end the scan
        return f"inv cannot interpret this host's capture, which is probably a bug in inv: {error!r}"
    return Derived(job.at, stored.edits(after), changes)
