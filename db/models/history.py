"""The history: what the record means. All of it can be derived again."""

from datetime import datetime

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, declared_attr, mapped_column

from db.models.base import Base


class Versioned(Base):
    """A row holds from `valid_from` up to but not at `valid_to`, which is null while it still does."""

    __abstract__ = True

    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-1)
    host_id: Mapped[int] = mapped_column(ForeignKey("host_names.id"), sort_order=-1)
    valid_from: Mapped[datetime] = mapped_column(sort_order=-1)
    valid_to: Mapped[datetime | None] = mapped_column(sort_order=-1)

    @declared_attr.directive
    def __table_args__(cls) -> tuple[Index]:
        return (Index(None, "host_id", "valid_to"),)


class Facts(Versioned):
    __abstract__ = True

    #: The columns whose null means "known not to be there". Any other null is unknown.
    absent: Mapped[str | None] = mapped_column(sort_order=2)


class StaleRow(Versioned):
    """Columns of one record that hold their last known values, and when those were read."""

    __tablename__ = "stale"

    subject: Mapped[str]
    component: Mapped[str]
    part: Mapped[str]
    columns: Mapped[str]
    last_read: Mapped[datetime]


class ChangeRow(Base):
    """It happened after `last_seen_old` and by `first_seen`. Values are text; null is not there."""

    __tablename__ = "changes"
    __table_args__ = (Index(None, "host_id", "first_seen"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    host_id: Mapped[int] = mapped_column(ForeignKey("host_names.id"))
    observation_id: Mapped[int] = mapped_column(ForeignKey("observations.id"), index=True)
    last_seen_old: Mapped[datetime]
    first_seen: Mapped[datetime] = mapped_column(index=True)
    field: Mapped[str]
    kind: Mapped[str]
    component: Mapped[str | None]
    part: Mapped[str | None]
    old: Mapped[str | None]
    new: Mapped[str | None]
    cause: Mapped[str | None]
