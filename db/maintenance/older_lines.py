"""When a run is deleted, give the kernel log lines that a release up to 0.2.0 stored for it to other probes.

Those releases kept no logs, and noted only the first probe that saw a line or a boot. So the boot of any
other probe is worked out from its capture. A line is kept if such a probe, an *heir*, may have seen it.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from functools import cache, partial
from typing import Any

from sqlalchemy import Connection, select, update

from collector.capture import Evidence
from collector.events import lines
from collector.events.boots import Boot
from collector.events.lines import MICROSECOND, Line
from collector.probe.kernel_log import BOOT_ID, UPTIME
from db.maintenance.machine_marks import MachineMarks
from db.models.events import BOOTS, LOG_LINES, OLDER_BOOTS
from db.queries import captures, observations
from db.write import logs
from db.write.logs import RawLog


def pass_on(connection: Connection, probe: Any, probes: Sequence[Any]) -> None:
    """Give the kernel log lines and boots of a probe that is being deleted to other probes of the same boot.

    A line is kept only if one of those probes, the "heirs", may have seen it too. `probes` are the rows of
    all the host's probes, in order of time.
    """
    query = select(LOG_LINES.c.id, *LOG_LINES.c[Line._fields]).filter_by(observation_id=probe.id)
    lines_by_id = {line_id: Line(*cells) for line_id, *cells in connection.execute(query)}
    finder = _BootFinder(connection, probe.host_id, probes)
    boot = finder.boot_of(probe) or finder.add_lost_boot(probe, list(lines_by_id.values()))
    heirs = [other for other in probes if other.scan_id != probe.scan_id and finder.is_in(other, boot)]
    if not heirs:
        return
    start = _start(boot, probe, heirs, finder)
    _pass_boots(connection, probe, heirs[0], start)
    if probe.log_id is not None:  # This probe has only inherited older boots. Its lines are in its log.
        return
    lines_by_heir: dict[Any, dict[int, Line]] = defaultdict(dict)
    for line_id, line in lines_by_id.items():
        is_of_boot = line.boot_id == boot.boot_id and line.uptime is not None
        if is_of_boot and _has_moved(line.booted_at, start, line.at):
            line = line._replace(at=start + (line.uptime or 0) * MICROSECOND)
        if heir := _first_to_see(line, probe, heirs):
            lines_by_heir[heir][line_id] = line._replace(at=min(line.at, heir.observed_at))
    for heir, inherited in lines_by_heir.items():
        _pass_lines(connection, heir, inherited)


def _pass_lines(connection: Connection, heir: Any, lines_by_id: Mapping[int, Line]) -> None:
    """Make kernel log lines belong to the probe `heir`, because the probe that found them is being deleted.

    If `heir` has a stored log, the lines are added to that log. Otherwise their rows are updated.
    """
    if heir.log_id is None:
        for line_id, line in lines_by_id.items():
            row = update(LOG_LINES).filter_by(id=line_id)
            connection.execute(row.values(observation_id=heir.id, at=line.at))
        return
    files = dict(Evidence.from_body(logs.body_of(connection, heir.log_id)).files)
    for line in lines_by_id.values():
        path = f"older/{line.boot_id or '#0'}"
        files[path] = files.get(path, "") + _as_run(line)
    logs.replace_files(connection, heir, files)


def _as_run(line: Line) -> str:
    """Format a kernel log line as the probe writes it in its log.

    `lines.RUN` is the pattern that reads it.
    """
    since_1970 = (line.at - lines.EPOCH) // MICROSECOND
    uptime = "-" if line.uptime is None else line.uptime
    return f"{since_1970} {uptime} {line.span} {line.errors} {line.text}\n"


def _start(boot: Boot, probe: Any, heirs: Sequence[Any], finder: "_BootFinder") -> datetime:
    """Return when a boot began, for use after `probe` is deleted.

    If the stored time came from `probe`, whose clock may have been wrong, it is checked against the uptime of
    the `heirs`, the remaining probes of that boot. If they clearly disagree, the time from an heir is
    returned.
    """
    if boot.observation_id != probe.id:
        return boot.started_at
    for heir in heirs:
        shown = finder.shown_boot(heir)
        if shown and shown.started_at < heirs[0].observed_at:
            is_wrong = _has_moved(boot.started_at, shown.started_at, heir.observed_at)
            return shown.started_at if is_wrong else boot.started_at
    return boot.started_at


def _has_moved(old_start: datetime, new_start: datetime, at: datetime) -> bool:
    """Return whether two times for a boot's start differ by more than the clock can have drifted by `at`."""
    return abs(old_start - new_start) > lines.drift_after(at - new_start)


def _pass_boots(connection: Connection, probe: Any, heir: Any, start: datetime) -> None:
    """Give the boots that `probe` found to the probe `heir`, because `probe` is being deleted.

    These are the boot in which it ran, which began at `start`, and the earlier boots that it found in the
    journal.
    """
    rows = update(OLDER_BOOTS).filter_by(host_id=probe.host_id, observation_id=probe.id)
    running = rows.where(OLDER_BOOTS.c.probed_at.is_not(None))
    connection.execute(running.values(started_at=start, probed_at=heir.observed_at))
    connection.execute(rows.values(observation_id=heir.id))


def _first_to_see(line: Line, probe: Any, heirs: Sequence[Any]) -> Any:
    """Return the probe that would have found a kernel log line if `probe` had never run, or None.

    `heirs` are the host's other probes in the same boot. Of those that may have seen the line, the one that
    was stored first is chosen.
    """
    for heir in sorted(heirs, key=lambda heir: heir.id):
        # If a probe that was stored earlier had seen the line, it would have brought the line itself. Probes
        # with the same time are the exception, since a merge may swap their ids.
        was_stored_later = heir.id > probe.id or heir.observed_at == probe.observed_at
        ran_later = heir.observed_at >= min(probe.observed_at, line.at - lines.DRIFT)
        if was_stored_later and ran_later:
            return heir
    return None


class _BootFinder:
    """Works out in which boot each of a host's probes ran."""

    def __init__(self, connection: Connection, host_id: int, probes: Sequence[Any]) -> None:
        """Load the boots in which a host's probes are known to have run, and the host's last readings."""
        self._probes = {probe.id: probe for probe in probes}
        self._marks = cache(partial(MachineMarks.of_capture, connection))
        self._log_body = cache(partial(logs.body_of, connection))
        self._readings = captures.last_readings(connection, host_id)
        own_captures = [
            row for row in observations.rows_of_host(connection, host_id) if row.capture_id and not row.track
        ]
        self._last_id = own_captures[-1].id
        self._boots: list[Boot] = []
        for table in (OLDER_BOOTS, BOOTS):
            query = select(*table.c[Boot._fields]).filter_by(host_id=host_id)
            boots = map(Boot._make, connection.execute(query.where(table.c.probed_at.is_not(None))))
            self._boots += [boot for boot in boots if boot.observation_id in self._probes]

    def is_in(self, probe: Any, boot: Boot) -> bool:
        own_boot = self.boot_of(probe)
        return own_boot is not None and own_boot.is_same(boot)

    def boot_of(self, probe: Any) -> Boot | None:
        """Return the boot in which a probe ran, or None if that is not known.

        If the probe does not show its boot, this is the last boot in which the same machine had been seen by
        then.
        """
        for boot in self._boots:
            if boot.observation_id == probe.id:
                return boot
        if shown := self.shown_boot(probe):
            return next((boot for boot in self._boots if boot.is_same(shown)), shown)
        for boot in sorted(self._boots, key=self._probed_at, reverse=True):
            first_probe = self._probes[boot.observation_id]
            if self._probed_at(boot) <= probe.observed_at and self._may_share_boot(first_probe, probe):
                return boot
        return None

    def shown_boot(self, probe: Any) -> Boot | None:
        """Return the boot that a probe's log or readings show, or None.

        Of the probes without a log, only the host's last one still has its readings.
        """
        if probe.log_id is not None:
            capture = RawLog(self._log_body(probe.log_id), probe.uptime_ms).as_capture(probe.source)
            readings = capture.readings
        elif probe.id == self._last_id:
            readings = self._readings
        else:
            return None
        seconds = re.match(r"\d{1,9}", readings.get(UPTIME, ""))
        if not seconds or not readings.get(BOOT_ID):
            return None
        start = probe.observed_at - timedelta(seconds=int(seconds[0]))
        return Boot(start, readings[BOOT_ID], probe.observed_at, probe.id)

    def add_lost_boot(self, probe: Any, own_lines: Sequence[Line]) -> Boot:
        """Work out the boot in which a probe ran from its last kernel log line.

        Remember that boot and return it.

        This is for an archive from which release 0.2.0 has deleted the boot's row.
        """
        last_line = max(own_lines, key=lambda line: line.at, default=None)
        boot = Boot(probe.observed_at, None, probe.observed_at, probe.id)
        if last_line:
            boot = boot._replace(started_at=last_line.booted_at, boot_id=last_line.boot_id)
        self._boots.append(boot)
        return boot

    def _probed_at(self, boot: Boot) -> datetime:
        return boot.probed_at or boot.started_at

    def _may_share_boot(self, first: Any, second: Any) -> bool:
        if first.capture_id == second.capture_id:
            return True
        return self._marks(first.capture_id).may_share_boot(self._marks(second.capture_id))
