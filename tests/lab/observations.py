"""Observations that tests hand directly to the writer."""

from datetime import UTC, datetime

from collector import capture
from collector.errors import HostError, Reason
from tests.lab import roots

START = datetime(2026, 1, 1, tzinfo=UTC)
DOWN = HostError(Reason.UNREACHABLE, "no route")


def taken(machine):
    return capture.from_document(roots.capture(machine))
