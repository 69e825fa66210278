"""Observations that tests hand directly to the writer."""

from datetime import UTC, datetime

from collector import capture
from collector.capture import Observation
from collector.errors import HostError, Reason
from db.bulk import batches
from db.write import worker_pool
from tests.lab import roots

START = datetime(2026, 1, 1, tzinfo=UTC)
DOWN = HostError(Reason.UNREACHABLE, "no route")


def taken(machine, nvml_folder=None):
    """Return a machine's capture, as the collector has it after checking it."""
    return capture.from_document(roots.capture(machine, nvml_folder))


def store_run(writer, at, outcomes):
    """Store a whole run, and finish it. `outcomes` has a capture or a HostError for each host's name."""
    observations = [Observation(host, at, outcome) for host, outcome in outcomes.items()]
    # A larger batch would go to worker processes, which take more CPU time in all.
    for batch in batches(observations, worker_pool.MIN_ITEMS - 1):
        writer.store_all(batch)
    writer.finish(at)
