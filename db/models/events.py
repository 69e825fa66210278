"""The tables of what happened to a host: its boots, its kernel's lines, incidents and notes."""

from datetime import datetime

from sqlalchemy import Boolean, Column, ForeignKey, Index, Named, Table, Text

from db.models.base import METADATA, Int64, Numbered, Utc


class _OfHost(Numbered):
    host_id: Named[int] = Column(Int64, ForeignKey("host_names.id"))


class _Boot(_OfHost):
    """See `collector.events.boots.Boot`."""

    started_at: Named[datetime] = Column(Utc)
    boot_id: Named[str | None] = Column(Text)
    probed_at: Named[datetime | None] = Column(Utc)
    observation_id: Named[int] = Column(Int64, server_default="0")


class _Line(_OfHost):
    """See `collector.events.lines.Line`. A line is stored once from the probe, and once from saved logs."""

    at: Named[datetime] = Column(Utc)
    is_dated: Named[bool] = Column(Boolean)
    uptime: Named[int | None] = Column(Int64)
    span: Named[int] = Column(Int64)
    boot_id: Named[str | None] = Column(Text)
    errors: Named[int] = Column(Int64)
    text: Named[str] = Column(Text)
    observation_id: Named[int] = Column(Int64, ForeignKey("observations.id"), index=True)


class _Incident(_OfHost):
    """See `collector.events.incidents.Incident`. These can be derived again from the lines and the boots."""

    at: Named[datetime] = Column(Utc)
    began_at: Named[datetime] = Column(Utc)
    last_at: Named[datetime] = Column(Utc)
    boot_id: Named[str | None] = Column(Text)
    component: Named[str | None] = Column(Text)
    logged_id: Named[str | None] = Column(Text)
    kind: Named[str] = Column(Text)
    code: Named[str | None] = Column(Text)
    errors: Named[int] = Column(Int64)
    severity: Named[str] = Column(Text, index=True)
    action: Named[str] = Column(Text)
    summary: Named[str] = Column(Text)
    also: Named[str | None] = Column(Text)
    xids: Named[str | None] = Column(Text)
    reset: Named[str | None] = Column(Text)
    blames_part: Named[bool] = Column(Boolean)
    text: Named[str] = Column(Text)
    observation_id: Named[int] = Column(Int64, ForeignKey("observations.id"), index=True)


class _Note(Numbered):
    """A note is on a host or on a part."""

    host_id: Named[int | None] = Column(Int64, ForeignKey("host_names.id"))
    serial: Named[str | None] = Column(Text)
    at: Named[datetime] = Column(Utc)
    #: Null once it has been taken back. The row stays, so that a merge does not bring the note back.
    text: Named[str | None] = Column(Text)
    #: What the clock said when it was written. A merge recognises the note by this, since `at` is corrected
    #: if the clock was wrong.
    stamped_at: Named[datetime | None] = Column(Utc)


BOOTS = Table("boots", METADATA, _Boot, Index(None, "host_id"))
#: The boots as releases up to 0.2.0 stored them. They are kept apart, because no log has them, and a new log
#: may change their rows in `BOOTS`.
OLDER_BOOTS = Table("older_boots", METADATA, _Boot, Index(None, "host_id"))
LOG_LINES = Table("log_lines", METADATA, _Line, Index(None, "host_id", "at"))
INCIDENTS = Table("incidents", METADATA, _Incident, Index(None, "host_id", "last_at"))
NOTES = Table("notes", METADATA, _Note)
