"""When a run is deleted, give its kernel log lines to the next probe of the same boot.

A scan reads the log only from where the previous scan stopped. Without the forgotten scan, the next one would
have read those lines itself. The probe that takes the lines over is called the *heir*.
"""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, select

from collector.capture import Evidence
from collector.events.lines import RUN
from collector.probe.kernel_log import BOOT_ID
from collector.sources import STATUS_SOURCES
from db.maintenance import older_lines
from db.models.events import LOG_LINES, OLDER_BOOTS
from db.models.observations import OBSERVATIONS, SCANS
from db.write import logs

_PROBES = (
    select(OBSERVATIONS, SCANS.c.command)
    .join(SCANS)
    .where(OBSERVATIONS.c.source.in_(STATUS_SOURCES), OBSERVATIONS.c.track.is_(None))
    .where(OBSERVATIONS.c.capture_id.is_not(None))
    .order_by(OBSERVATIONS.c.observed_at, OBSERVATIONS.c.id)
)
_HAS_LINES = select(LOG_LINES.c.id).where(LOG_LINES.c.observation_id == OBSERVATIONS.c.id).exists()
_HAS_OLDER_BOOTS = (
    select(OLDER_BOOTS.c.id)
    .where(OLDER_BOOTS.c.host_id == OBSERVATIONS.c.host_id, OLDER_BOOTS.c.observation_id == OBSERVATIONS.c.id)
    .exists()
)


def pass_on(connection: Connection, scan_id: int) -> set[int]:
    """Give the kernel log lines and boots that a run found to each host's next probe.

    Call this before the run is deleted, since later scans did not read those lines again. Return the ids of
    the hosts whose stored logs must then be read again.
    """
    of_run = _PROBES.where(OBSERVATIONS.c.scan_id == scan_id, _HAS_LINES | _HAS_OLDER_BOOTS)
    probes = connection.execute(of_run.add_columns(_HAS_OLDER_BOOTS.label("has_older_boots"))).all()
    for probe in probes:
        of_host = _PROBES.where(OBSERVATIONS.c.host_id == probe.host_id)
        if probe.log_id is None or probe.has_older_boots:
            older_lines.pass_on(connection, probe, connection.execute(of_host).all())
        later_probes = of_host.where(
            OBSERVATIONS.c.observed_at > probe.observed_at, OBSERVATIONS.c.scan_id != scan_id
        )
        heir = connection.execute(later_probes.limit(1)).first()
        # Only a scan needs the lines. An ingested capture already has the kernel's whole buffer.
        if heir and probe.log_id is not None and heir.log_id is not None and heir.command == "scan":
            _join_logs(connection, probe, heir)
    return {probe.host_id for probe in probes}


def _join_logs(connection: Connection, probe: Any, next_probe: Any) -> None:
    """Add the kernel log of a probe that is being deleted to the log of `next_probe`.

    Nothing is done unless both probes ran in the same boot of the host.
    """
    earlier, later = (
        Evidence.from_body(logs.body_of(connection, row.log_id)).files for row in (probe, next_probe)
    )
    if not earlier.get(BOOT_ID) or earlier[BOOT_ID] != later.get(BOOT_ID):
        return
    logs.replace_files(connection, next_probe, joined_files(earlier, later))


def joined_files(earlier: Mapping[str, str], later: Mapping[str, str]) -> dict[str, str]:
    """Join two kernel logs of one boot. Each log is a mapping from a file's path to its text.

    The result has the later log, preceded by the earlier log's lines that ended before the later log begins.
    """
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
    """Split a file of the probe's kernel log into (first uptime, last uptime, text) for each message.

    The probe writes a message that repeats only once, so it can span some time. Messages without an uptime
    are left out.
    """
    runs = []
    for match in RUN.finditer(text):
        _, uptime, span, _, _ = match.groups()
        if uptime != "-":
            runs.append((int(uptime), int(uptime) + int(span), match[0]))
    return runs
