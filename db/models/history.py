"""The tables of what the observations mean. All of this can be derived again."""

from datetime import datetime
from typing import Any

from sqlalchemy import Column, ForeignKey, Index, Named, Table, Text, TypedColumns, UniqueConstraint

from db.models.base import METADATA, Int64, Numbered, Utc


def versioned(name: str, *columns: Column[Any]) -> Table:
    """Define a table that keeps every version of hosts' records, with these columns.

    A row is valid from `valid_from` until just before `valid_to`, which is null for a current row.
    """
    return Table(
        name,
        METADATA,
        Column("id", Int64, primary_key=True),
        Column("host_id", Int64, ForeignKey("host_names.id"), nullable=False),
        Column("valid_from", Utc, nullable=False),
        Column("valid_to", Utc),
        *columns,
        Index(None, "host_id", "valid_to"),
    )


#: Columns of one record that hold their last known values, and when those were read.
STALE = versioned(
    "stale",
    *(Column(name, Text, nullable=False) for name in ("subject", "component", "part", "columns")),
    Column("last_read", Utc, nullable=False),
)


class _Change(Numbered):
    """A change happened after `last_seen_old` and by `first_seen`. Values are text; null is not there."""

    host_id: Named[int] = Column(Int64, ForeignKey("host_names.id"))
    observation_id: Named[int] = Column(Int64, ForeignKey("observations.id"), index=True)
    last_seen_old: Named[datetime] = Column(Utc)
    first_seen: Named[datetime] = Column(Utc, index=True)
    field: Named[str] = Column(Text)
    kind: Named[str] = Column(Text)
    component: Named[str | None] = Column(Text)
    part: Named[str | None] = Column(Text)
    old: Named[str | None] = Column(Text)
    new: Named[str | None] = Column(Text)
    cause: Named[str | None] = Column(Text)


CHANGES = Table(
    "changes", METADATA, _Change, Index(None, "host_id", "first_seen"), Index(None, "field", "new")
)


class _CountSeries(Numbered):
    """One counter of one record, once it has been above 0. `counter` is the name of its attribute."""

    host_id: Named[int] = Column(Int64, ForeignKey("host_names.id"))
    subject: Named[str] = Column(Text)
    component: Named[str] = Column(Text)
    part: Named[str] = Column(Text)
    counter: Named[str] = Column(Text)


class _Count(TypedColumns):
    """A count holds until the next of its series. Before the first, the count is 0."""

    series_id: Named[int] = Column(Int64, ForeignKey("count_series.id"), primary_key=True)
    valid_from: Named[datetime] = Column(Utc, primary_key=True)
    #: Null if the record has gone, or no longer has a count.
    value: Named[int | None] = Column(Int64)


COUNT_SERIES = Table(
    "count_series",
    METADATA,
    _CountSeries,
    UniqueConstraint("host_id", "subject", "component", "part", "counter"),
)
COUNTS = Table("counts", METADATA, _Count, sqlite_with_rowid=False)
