"""Pass the kernel's lines of a run that is to be forgotten to the next probe of the same boot.

A scan reads the log only from where the one before it stopped. Had that one never happened, it would have
read those lines itself.
"""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, select, update

from collector.capture import Evidence
from collector.events.lines import RUN
from collector.probe.kernel_log import BOOT_ID
from collector.probe.wire import canonical
from collector.sources import STATUS_SOURCES
from db.models.events import LOG_LINES, OLDER_BOOTS
from db.models.observations import OBSERVATIONS, SCANS
from db.queries import events
from db.write import captures, derivation, logs, pruned_nights

_PROBES = (
    select(OBSERVATIONS, SCANS.c.command)
    .join(SCANS)
    .where(OBSERVATIONS.c.source.in_(STATUS_SOURCES), OBSERVATIONS.c.track.is_(None))
    .where(OBSERVATIONS.c.capture_id.is_not(None))
    .order_by(OBSERVATIONS.c.observed_at, OBSERVATIONS.c.id)
)


def pass_on(connection: Connection, scan_id: int) -> None:
    """Pass on the lines of each of a run's probes. The logs of their hosts must then be read again."""
    has_lines = select(LOG_LINES.c.id).where(LOG_LINES.c.observation_id == OBSERVATIONS.c.id).exists()
    for probe in connection.execute(_PROBES.where(OBSERVATIONS.c.scan_id == scan_id, has_lines)).all():
        later_probes = _PROBES.where(
            OBSERVATIONS.c.host_id == probe.host_id,
            OBSERVATIONS.c.observed_at > probe.observed_at,
            OBSERVATIONS.c.scan_id != scan_id,
        )
        heir = connection.execute(later_probes.limit(1)).first()
        if heir is None:
            continue
        if probe.log_id is None:
            _keep_older_lines(connection, probe, heir)
        elif heir.log_id is not None and heir.command == "scan":  # An ingested capture has the whole ring.
            _join_logs(connection, probe, heir)


def _join_logs(connection: Connection, probe: Any, heir: Any) -> None:
    earlier, later = (Evidence.from_body(logs.body_of(connection, row.log_id)).files for row in (probe, heir))
    if not earlier.get(BOOT_ID) or earlier[BOOT_ID] != later.get(BOOT_ID):
        return
    body = canonical(vars(Evidence("ok", files=joined_files(earlier, later))))
    pruned_nights.restore_around(connection, heir.host_id, [heir.observed_at])
    log_id = captures.add_logs(connection, [body])[body]
    connection.execute(update(OBSERVATIONS).filter_by(id=heir.id).values(log_id=log_id))


def joined_files(earlier: Mapping[str, str], later: Mapping[str, str]) -> dict[str, str]:
    """Return the files of a later log, with the lines of an earlier one that are from before its own."""
    files = {**earlier, **later}
    for path in earlier.keys() & later.keys():
        if later_runs := _runs(later[path]):
            first_uptime = min(start for start, _, _ in later_runs)
            missed = [text for _, end, text in _runs(earlier[path]) if end < first_uptime]
            files[path] = "\n".join([*missed, later[path]])
        elif _runs(earlier[path]):
            files[path] = earlier[path]
    return files


def _runs(text: str) -> list[tuple[int, int, str]]:
    """Return the runs of lines in a file of the probe's log, each with its first and last uptime."""
    runs = []
    for match in RUN.finditer(text):
        _, uptime, span, _, _ = match.groups()
        if uptime != "-":
            runs.append((int(uptime), int(uptime) + int(span), match[0]))
    return runs


def _keep_older_lines(connection: Connection, probe: Any, heir: Any) -> None:
    """Keep the lines that a release up to 0.2.0 stored, if kept probes saw their boot before and after.

    There is no log to join, so they go to the probe that first saw the boot, and are dated by it.
    """
    boots = events.boots(connection, [probe.host_id])[probe.host_id]
    number = boots.number(None, heir.observed_at)
    if number < 0 or boots.all[number].boot_id is None:
        return
    same_boot = {"host_id": probe.host_id, "boot_id": boots.all[number].boot_id}
    others = select(OLDER_BOOTS).filter_by(**same_boot).where(OLDER_BOOTS.c.observation_id != probe.id)
    if boot := connection.execute(others).first():
        query = select(LOG_LINES).filter_by(**same_boot, observation_id=probe.id)
        for line in connection.execute(query.where(LOG_LINES.c.uptime.is_not(None))).all():
            at = boot.started_at + timedelta(microseconds=line.uptime)
            moved = update(LOG_LINES).filter_by(id=line.id)
            connection.execute(moved.values(observation_id=boot.observation_id, at=at))
        derivation.postpone_replay(connection, probe.host_id)
