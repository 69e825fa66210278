"""The hosts, BMCs and fabrics whose last attempt failed."""

from collections.abc import Iterator

from collector.schema import HOST as HOST_RECORD
from collector.schema import scheduler_of
from db.queries import fabrics
from reports.audit.fleet_state import FleetState
from reports.selection.source_status import FABRIC, HOST, HOST_CHANNELS, SourceStatus

WALK_FAILED = "walk_failed"


def of_fleet(state: FleetState) -> Iterator[SourceStatus]:
    """Yield the status of each host, BMC and fabric whose last attempt failed."""
    for channel in HOST_CHANNELS.values():
        attempts = state.track_attempts[channel.track] if channel.track else state.tried
        for host, last in attempts.items():
            if not last.failure:
                continue
            known = state.known.get(host) if channel is HOST else None
            last_seen = known.seen_at if known and HOST_RECORD in known.facts else None
            drain_reason = _drain_reason(state, host) if known else None
            yield SourceStatus(host, channel, last.failure, last.detail, last.id, last_seen, drain_reason)
    for name, walk in fabrics.latest(state.connection, state.until).items():
        if walk.failure and name in state.fleet.fabrics:
            yield SourceStatus(name, FABRIC, WALK_FAILED, walk.failure, observation_id=0)


def _drain_reason(state: FleetState, host: str) -> str | None:
    """Return why the scheduler gives a host no jobs, or None if it takes jobs or gives no reason."""
    scheduler = scheduler_of(state.known[host].facts)
    if scheduler.takes_jobs or not isinstance(scheduler.reason, str):
        return None
    return f"{scheduler.state} in {scheduler.name}: {scheduler.reason}"
