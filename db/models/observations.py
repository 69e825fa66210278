"""The tables of what was seen. What an observation or a capture says never changes."""

from datetime import datetime

from sqlalchemy import Boolean, Column, ForeignKey, Index, LargeBinary, Named, Table, Text, TypedColumns

from db.models.base import METADATA, Int64, Microseconds, Numbered, Utc


class _HostName(Numbered):
    """A host is its inventory name, whatever it calls itself."""

    name: Named[str] = Column(Text, unique=True)
    #: The `normalize.VERSION` that its history was derived with.
    derived_with: Named[int] = Column(Int64, index=True)
    #: This rises whenever its history is, or is to be, derived again.
    replays: Named[int] = Column(Int64, server_default="0")
    #: Reports leave the host out from this time on. It follows from `RETIREMENTS` and the host's captures.
    retired_at: Named[datetime | None] = Column(Utc)


class _Retirement(TypedColumns):
    """Someone retired a host. The row stays when the host is read again, since that run may be forgotten."""

    host_id: Named[int] = Column(Int64, ForeignKey("host_names.id"), primary_key=True)
    #: What the clock said. A merge recognises the retirement by this.
    stamped_at: Named[datetime] = Column(Utc, primary_key=True)
    #: When it took effect. This differs if the clock was wrong.
    at: Named[datetime] = Column(Utc)
    #: True once someone has restored the host. The row stays, so that a merge does not retire it again.
    is_undone: Named[bool] = Column(Boolean)


class _FormerName(TypedColumns):
    """A name by which a renamed host is still found."""

    name: Named[str] = Column(Text, primary_key=True)
    host_id: Named[int] = Column(Int64, ForeignKey("host_names.id"))
    renamed_at: Named[datetime] = Column(Utc)


class _Inventory(Numbered):
    """Groups, labels, expectations and waivers as JSON, once for all scans that share them."""

    digest: Named[str] = Column(Text, unique=True)
    document: Named[str] = Column(Text)


class _Scan(Numbered):
    command: Named[str] = Column(Text)
    started_at: Named[datetime] = Column(Utc)
    #: Null while it runs, and if it was interrupted.
    finished_at: Named[datetime | None] = Column(Utc)
    inventory_id: Named[int | None] = Column(Int64, ForeignKey("inventories.id"))


class _Section(Numbered):
    digest: Named[str] = Column(Text, unique=True)
    #: Canonical JSON, or the text of a walk, compressed with zlib.
    body: Named[bytes] = Column(LargeBinary)


class _Capture(Numbered):
    digest: Named[str] = Column(Text, unique=True)


class _CaptureSection(TypedColumns):
    capture_id: Named[int] = Column(Int64, ForeignKey("captures.id"), primary_key=True)
    name: Named[str] = Column(Text, primary_key=True)
    section_id: Named[int] = Column(Int64, ForeignKey("sections.id"), index=True)


class _Observation(Numbered):
    """A host gave this capture at this time, or gave none, and why. A saved log has neither."""

    host_id: Named[int] = Column(Int64, ForeignKey("host_names.id"))
    scan_id: Named[int] = Column(Int64, ForeignKey("scans.id"), index=True)
    observed_at: Named[datetime] = Column(Utc)
    capture_id: Named[int | None] = Column(Int64, ForeignKey("captures.id"), index=True)
    failure: Named[str | None] = Column(Text)
    detail: Named[str | None] = Column(Text)
    #: The capture's own time, if that cannot be right. It identifies the capture if that is ingested again.
    claimed_at: Named[datetime | None] = Column(Utc)
    #: The name of one of `collector.sources`.
    source: Named[str] = Column(Text, server_default="probe")
    #: Set if its source is kept apart from the host's own word, as a BMC is. See `Source.track`.
    track: Named[str | None] = Column(Text)
    #: The row of `counters` with its counts above 0. It is no foreign key, since that needs an index, which
    #: would grow every night.
    counters_id: Named[int | None] = Column(Int64)
    #: The section with its kernel's log, and the host's uptime. See `db.write.logs.RawLog`.
    log_id: Named[int | None] = Column(Int64)
    uptime_ms: Named[int | None] = Column(Int64)
    #: The other runs that brought this very observation. One takes over if its own run is forgotten.
    repeats_id: Named[int | None] = Column(Int64)


class _PrunedNight(TypedColumns):
    """What a prune leaves of an observation. In all else it equals the one before it and the one after it."""

    host_id: Named[int] = Column(Int64, ForeignKey("host_names.id"), primary_key=True)
    source: Named[str] = Column(Text, primary_key=True)
    observed_at: Named[datetime] = Column("observed_at_us", Microseconds, key="observed_at", primary_key=True)
    scan_id: Named[int] = Column(Int64)
    uptime_ms: Named[int | None] = Column(Int64)
    repeats_id: Named[int | None] = Column(Int64)


class _Repeats(Numbered):
    """A set of runs, once for all the observations that these runs brought again."""

    #: The ids of the runs as ranges, such as "3-9/2,12".
    runs: Named[str] = Column(Text)


class _Counters(Numbered):
    """See `collector/counters.py`. A host's nights share a row as long as it stays the same."""

    counts: Named[str] = Column(Text)


class _Readings(TypedColumns):
    """The volatile readings of a host's latest capture: JSON by path, compressed with zlib."""

    host_id: Named[int] = Column(Int64, ForeignKey("host_names.id"), primary_key=True)
    body: Named[bytes] = Column(LargeBinary)


class _Bookmark(TypedColumns):
    """See `db.queries.bookmarks`."""

    name: Named[str] = Column(Text, primary_key=True)
    observation_id: Named[int] = Column(Int64)
    set_at: Named[datetime] = Column(Utc)


class _ToldFinding(TypedColumns):
    """A finding that a release up to 0.2.0 reported. The first update of the ledger takes these over."""

    peers: Named[str] = Column(Text, primary_key=True)
    host: Named[str] = Column(Text, primary_key=True)
    digest: Named[str] = Column(Text, primary_key=True)
    rule: Named[str | None] = Column(Text)
    field: Named[str | None] = Column(Text)
    component: Named[str | None] = Column(Text)
    value: Named[str | None] = Column(Text)


HOST_NAMES = Table("host_names", METADATA, _HostName)
RETIREMENTS = Table("retirements", METADATA, _Retirement)
FORMER_NAMES = Table("former_names", METADATA, _FormerName)
INVENTORIES = Table("inventories", METADATA, _Inventory)
SCANS = Table("scans", METADATA, _Scan)
SECTIONS = Table("sections", METADATA, _Section)
CAPTURES = Table("captures", METADATA, _Capture)
CAPTURE_SECTIONS = Table("capture_sections", METADATA, _CaptureSection, sqlite_with_rowid=False)
OBSERVATIONS = Table("observations", METADATA, _Observation, Index(None, "host_id", "observed_at"))
_IS_APART = OBSERVATIONS.c.track.is_not(None)
Index(
    "ix_observations_apart",
    *OBSERVATIONS.c["host_id", "track", "observed_at"],
    sqlite_where=_IS_APART,
    postgresql_where=_IS_APART,
)
PRUNED_NIGHTS = Table("pruned_nights", METADATA, _PrunedNight, sqlite_with_rowid=False)
REPEATS = Table("repeats", METADATA, _Repeats)
COUNTERS = Table("counters", METADATA, _Counters)
READINGS = Table("readings", METADATA, _Readings)
BOOKMARKS = Table("bookmarks", METADATA, _Bookmark)
TOLD_FINDINGS = Table("told_findings", METADATA, _ToldFinding)
