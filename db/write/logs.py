"""Keep each observation's raw kernel log, so that a host's log lines and boots can be derived again.

A line or a boot is stored once, and names the first observation that brought it. Only the logs say which
other observations saw it too, and how they would have dated it.
"""

import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Self

from sqlalchemy import Connection, delete, insert, select, update

from collector import sources
from collector.capture import Capture, Evidence
from collector.errors import InputError
from collector.events import lines
from collector.events.boots import Boot
from collector.events.lines import Log
from collector.probe.kernel_log import BOOT_ID, LINES, UPTIME
from collector.probe.wire import canonical
from db.models.events import BOOTS, LOG_LINES, OLDER_BOOTS
from db.models.observations import OBSERVATIONS, SECTIONS
from db.write import captures, events, pruned_nights

#: Two nights with the same log are of one boot if their uptimes put its start this close together.
JITTER = timedelta(seconds=30)


class RawLog(NamedTuple):
    """The kernel's log as one capture brought it.

    The uptime is kept apart, so that quiet nights share the body.
    """

    #: A section with the log's files and the boot's id.
    body: bytes | None
    uptime_ms: int | None

    @classmethod
    def of(cls, capture: Capture) -> Self:
        """Take the kernel log out of a capture.

        For a probe's capture, keep the boot's id and the uptime too.
        """
        is_sent = capture.digests.get(LINES) in capture.bodies
        files = dict(capture.section(LINES).files) if is_sent else {}
        for path in lines.STATE_FILES:
            files.pop(path, None)
        uptime_ms = None
        if sources.of(capture.digests).sets_status:
            if BOOT_ID in capture.readings:
                files[BOOT_ID] = capture.readings[BOOT_ID]
            if seconds := re.match(r"\d{1,9}(\.\d+)?\b", capture.readings.get(UPTIME, "")):
                uptime_ms = round(float(seconds[0]) * 1000)
        if not files and uptime_ms is None:
            return cls(None, None)
        return cls(canonical(vars(Evidence("ok", files=files))), uptime_ms)

    def as_capture(self, source: str) -> Capture:
        """Wrap this kernel log in an otherwise empty capture, so that it can be parsed again.

        `source` names where the log came from, such as "probe".
        """
        section = Evidence.from_body(self.body or b"")
        files, readings = dict(section.files), {}
        if sources.of([source]).sets_status:
            if BOOT_ID in files:
                readings[BOOT_ID] = files.pop(BOOT_ID)
            if self.uptime_ms is not None:
                readings[UPTIME] = f"{self.uptime_ms / 1000:.3f}"
        capture = Capture.of_sections({source: Evidence("ok"), LINES: replace(section, files=files)})
        return replace(capture, readings=readings)


def parse(capture: Capture, at: datetime, last_probed_at: datetime | None) -> tuple[Capture, Log]:
    """Return a capture without its log, and that log's lines and boots."""
    capture, log = lines.split(capture, at, is_probed=sources.of(capture.digests).sets_status)
    if last_probed_at is None or last_probed_at > at:
        return capture, log
    # Without its id, a boot is new only if it began since the host was last probed.
    boots = [
        boot for boot in log.boots if boot.boot_id or not boot.probed_at or boot.started_at > last_probed_at
    ]
    return capture, log._replace(boots=boots)


def read_again(connection: Connection, host_id: int) -> None:
    """Derive a host's lines, boots and incidents from the logs of the observations that it has now.

    Releases up to 0.2.0 kept no logs, so the lines and boots that they stored are the starting point.
    """
    _drop_lines_from_logs(connection, host_id)
    connection.execute(delete(BOOTS).filter_by(host_id=host_id))
    events.add(connection, {host_id: Log([], _older_boots(connection, host_id))})
    for row, last_probed_at in _new_logs(connection, host_id):
        capture = RawLog(body_of(connection, row.log_id), row.uptime_ms).as_capture(row.source)
        _, log = parse(capture, row.observed_at, last_probed_at)
        events.add(connection, {host_id: log.brought_by({0: row.id})}, up_to_id=row.id)
    events.replay(connection, host_id)


def body_of(connection: Connection, log_id: int) -> bytes:
    """Return the body of a stored log."""
    packed = connection.scalar(select(SECTIONS.c.body).filter_by(id=log_id))
    try:
        return zlib.decompress(packed or b"")
    except (zlib.error, TypeError) as error:
        raise InputError("a kernel's log is damaged in the archive; run `inv db check`") from error


def replace_files(connection: Connection, observation: Any, files: Mapping[str, str]) -> None:
    """Store a new log with these files for the row of an observation. Call `read_again` afterwards."""
    body = canonical(vars(Evidence("ok", files=dict(files))))
    pruned_nights.restore_around(connection, observation.host_id, [observation.observed_at])
    log_id = captures.add_texts(connection, [body])[body]
    connection.execute(update(OBSERVATIONS).filter_by(id=observation.id).values(log_id=log_id))


def of_older_releases(connection: Connection, host_id: int) -> Log:
    """Return a host's kernel log lines and boots that were stored by a release up to 0.2.0.

    Those releases kept no raw logs, so these cannot be derived again.
    """
    log = events.whole_log(connection, host_id)._replace(boots=_older_boots(connection, host_id))
    without_log = select(OBSERVATIONS.c.id).filter_by(host_id=host_id, track=None, log_id=None)
    return log.brought_by(
        {observation_id: observation_id for observation_id in connection.scalars(without_log)}
    )


def add_older(connection: Connection, host_id: int, log: Log) -> None:
    """Store kernel log lines and boots of a release up to 0.2.0 for a host, in a merge or a renaming.

    `log` is what `of_older_releases` returned for the other archive or the old name. Call `read_again`
    afterwards.
    """
    known = set(_older_boots(connection, host_id))
    if boots := [boot._asdict() | {"host_id": host_id} for boot in log.boots if boot not in known]:
        connection.execute(insert(OLDER_BOOTS), boots)
    # Store a line even if a log has it too, since that log's run may be forgotten later.
    _drop_lines_from_logs(connection, host_id)
    events.add(connection, {host_id: log})


def _drop_lines_from_logs(connection: Connection, host_id: int) -> None:
    with_log = select(OBSERVATIONS.c.id).filter_by(host_id=host_id).where(OBSERVATIONS.c.log_id.is_not(None))
    connection.execute(delete(LOG_LINES).where(LOG_LINES.c.observation_id.in_(with_log)))


def _older_boots(connection: Connection, host_id: int) -> list[Boot]:
    query = select(*OLDER_BOOTS.c[Boot._fields]).filter_by(host_id=host_id).order_by(OLDER_BOOTS.c.id)
    return list(map(Boot._make, connection.execute(query)))


def _new_logs(connection: Connection, host_id: int) -> Iterator[tuple[Any, datetime | None]]:
    """Yield a host's observations whose kernel log may be new, each with the previous probe's time.

    They come in the order in which they were stored, so that a line that has been mailed is not mailed again.
    """
    query = select(OBSERVATIONS).filter_by(host_id=host_id, track=None).order_by(OBSERVATIONS.c.id)
    newest = last_read = None
    for row in connection.execute(query).all():
        if row.log_id is not None and not (last_read and _only_repeats(row, last_read)):
            was_probed = newest is not None and newest.source in sources.STATUS_SOURCES
            yield row, newest.observed_at if newest and was_probed else None
            last_read = row
        if row.capture_id is not None and (newest is None or newest.observed_at <= row.observed_at):
            newest = row


def _only_repeats(row: Any, earlier: Any) -> bool:
    """Return whether an observation has the same kernel log as an earlier one, with no reboot since."""
    if row.log_id != earlier.log_id or row.uptime_ms is None or earlier.uptime_ms is None:
        return False
    passed = row.observed_at - earlier.observed_at
    gained = timedelta(milliseconds=row.uptime_ms - earlier.uptime_ms)
    return bool(passed >= timedelta(0) and abs(passed - gained) < JITTER)


class WholeLogs(NamedTuple):
    """A capture that may hold complete logs, as a BMC's does.

    `span` has the times of the previous capture and of this one.
    """

    observation_id: int
    span: tuple[datetime | None, datetime]
    packed: Mapping[str, bytes]


def read_entries_again(connection: Connection, host_id: int, whole_logs: Iterable[WholeLogs]) -> None:
    """Delete the stored entries of a host's BMC logs, and read them again from its captures.

    The captures in `whole_logs` must be in order of time. Derive the host's incidents again afterwards.
    """
    of_tracks = select(OBSERVATIONS.c.id).filter_by(host_id=host_id).where(OBSERVATIONS.c.track.is_not(None))
    is_entry = (LOG_LINES.c.host_id == host_id) & LOG_LINES.c.observation_id.in_(of_tracks)
    dropped = delete(LOG_LINES).where(is_entry).returning(LOG_LINES.c.text, LOG_LINES.c.observation_id)
    former_ids = dict(connection.execute(dropped).all())
    for observation_id, span, packed in whole_logs:
        sections = {name: Evidence.from_body(zlib.decompress(body)) for name, body in packed.items()}
        if entries := sources.of(sections).find_entries(Capture.of_sections(sections)):
            events.add_entries(connection, host_id, entries, span, observation_id)
    # An entry that has been mailed must not become news again because a late capture has it too.
    query = select(LOG_LINES.c.id, LOG_LINES.c.text, LOG_LINES.c.observation_id).where(is_entry)
    for line_id, text, observation_id in connection.execute(query).all():
        if former_ids.get(text, observation_id) < observation_id:
            connection.execute(
                update(LOG_LINES).filter_by(id=line_id).values(observation_id=former_ids[text])
            )
