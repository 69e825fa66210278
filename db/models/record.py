"""The record: what was seen. Observations and captures never change once written."""

from datetime import datetime

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from db.models.base import Base


class HostName(Base):
    """A host is its inventory name, whatever it calls itself."""

    __tablename__ = "host_names"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    #: The `normalize.VERSION` that its history was derived with.
    derived_with: Mapped[int] = mapped_column(index=True)
    #: From when reports leave it out.
    retired_at: Mapped[datetime | None]


class StoredInventory(Base):
    """Groups, labels, expectations and waivers as JSON, once for all scans that share them."""

    __tablename__ = "inventories"

    id: Mapped[int] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    document: Mapped[str]


class Scan(Base):
    __tablename__ = "scans"

    id: Mapped[int] = mapped_column(primary_key=True)
    command: Mapped[str]
    started_at: Mapped[datetime]
    #: Null while it runs, and if it was interrupted.
    finished_at: Mapped[datetime | None]
    inventory_id: Mapped[int | None] = mapped_column(ForeignKey("inventories.id"))


class Section(Base):
    __tablename__ = "sections"

    id: Mapped[int] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    #: Canonical JSON, compressed with zlib.
    body: Mapped[bytes]


class StoredCapture(Base):
    __tablename__ = "captures"

    id: Mapped[int] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)


class CaptureSection(Base):
    __tablename__ = "capture_sections"
    __table_args__ = ({"sqlite_with_rowid": False},)

    capture_id: Mapped[int] = mapped_column(ForeignKey("captures.id"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    section_id: Mapped[int] = mapped_column(ForeignKey("sections.id"))


class Observation(Base):
    """A host gave this capture at this time, or gave none, and why."""

    __tablename__ = "observations"
    __table_args__ = (Index(None, "host_id", "observed_at"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    host_id: Mapped[int] = mapped_column(ForeignKey("host_names.id"))
    scan_id: Mapped[int] = mapped_column(ForeignKey("scans.id"), index=True)
    observed_at: Mapped[datetime]
    capture_id: Mapped[int | None] = mapped_column(ForeignKey("captures.id"))
    #: True for a sysinfo.csv, which does not show that the host can be reached. Else null.
    imported: Mapped[bool | None]
    failure: Mapped[str | None]
    detail: Mapped[str | None]


class Readings(Base):
    """The passing readings of a host's latest capture: JSON by path, compressed with zlib."""

    __tablename__ = "readings"

    host_id: Mapped[int] = mapped_column(ForeignKey("host_names.id"), primary_key=True)
    body: Mapped[bytes]


class Bookmark(Base):
    """How far a report of news has got."""

    __tablename__ = "bookmarks"

    name: Mapped[str] = mapped_column(primary_key=True)
    observation_id: Mapped[int]
    set_at: Mapped[datetime]


class ToldFinding(Base):
    """A finding that the last `inv audit --new` had. `peers` is its `--by`."""

    __tablename__ = "told_findings"

    peers: Mapped[str] = mapped_column(primary_key=True)
    host: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(primary_key=True)
