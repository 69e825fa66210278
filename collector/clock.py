"""Limits that show when a clock was wrong."""

from datetime import UTC, datetime, timedelta

#: No run of inv or of its probe can be older than this.
FIRST_RUN = datetime(2020, 1, 1, tzinfo=UTC)
#: No other file about a GPU can be older than this.
FIRST_FILE = datetime(1990, 1, 1, tzinfo=UTC)
#: A clock that is off by less than this is accepted. It may be badly set, or in the wrong zone.
SLACK = timedelta(days=1)


def remark_on(claimed: datetime) -> str:
    """Return the remark that is stored for a capture whose own time was impossible."""
    return f"its clock said {claimed.isoformat()}"
