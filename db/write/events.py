"""Store hosts' new boots and kernel log lines, and derive the incidents that they affect."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from sqlalchemy import Connection, delete, func, insert, or_, select, update

from collector.capture import LogEntry
from collector.events import context, entries, incidents, saved
from collector.events.boots import Boot, Boots
from collector.events.lines import REACH, Line, Log
from db.models.events import BOOTS, INCIDENTS, LOG_LINES, OLDER_BOOTS
from db.queries import coverage, events


def add(connection: Connection, logs: Mapping[int, Log], up_to_id: int | None = None) -> None:
    """Store the new lines and boots of each host's log, and derive the incidents that they affect.

    `logs` is by host id, and its lines must have the ids of their observations. When a stored log is read
    again, `up_to_id` is the id of its observation, so that later probes are ignored.
    """
    known_boots = events.boot_rows(connection, logs)
    for host_id, log in logs.items():
        lines = [line for part in log.parts for line in part]
        known = _may_be_same(connection, host_id, lines)
        if log.estimated_boots or any(saved.is_saved(part[0]) for part in log.parts):
            log = saved.fitted(log, known, events.boots(connection, [host_id], up_to_id=up_to_id)[host_id])
        new_boots = _add_boots(connection, host_id, known_boots[host_id], log.boots)
        boots = Boots(known_boots[host_id].values())
        covered = coverage.of_lines(connection, host_id, [*known, *lines], boots, up_to_id)
        new_lines: list[Line] = []
        for part in log.parts:
            new_lines += saved.unseen(part, [*known, *new_lines], boots, covered)
        _add_lines(connection, host_id, new_lines, boots, new_boots)
    _place_undated_lines_again(connection, logs)


def _place_undated_lines_again(connection: Connection, logs: Mapping[int, Log]) -> None:
    """Derive the incidents again for the hosts that were just probed and have log lines without a date.

    The boot of such a line is a guess. A probe can show that the guess was wrong, even if it brings no new
    lines.
    """
    starts = {}
    for host_id, log in logs.items():
        for boot in log.boots:
            if boot.probed_at:
                starts[host_id] = boot.started_at
    if starts:
        for host_id in sorted(events.hosts_with_undated_lines(connection, starts, min(starts.values()))):
            replay(connection, host_id)


def _stored_boots(connection: Connection, host_id: int) -> Boots:
    """Return all of a host's stored boots, to derive incidents with.

    Unlike those of `events.boots`, they do not change with a probe that brings nothing new.
    """
    return Boots(events.boot_rows(connection, [host_id])[host_id].values())


def add_entries(
    connection: Connection,
    host_id: int,
    logs: Mapping[str, Sequence[LogEntry]],
    span: tuple[datetime | None, datetime],
    observation_id: int,
) -> None:
    """Store the new entries of logs that are always read from their start, such as a BMC's event log.

    `span` has the times when the logs were read before, and now.
    """
    stored = events.lines(connection, host_id, LOG_LINES.c.text.startswith(entries.PREFIX))
    known = {line.text: line.at for line in stored}
    lines = [line._replace(observation_id=observation_id) for line in entries.unseen(logs, known, *span)]
    _add_lines(connection, host_id, lines, _stored_boots(connection, host_id))


def _add_lines(
    connection: Connection, host_id: int, lines: Sequence[Line], boots: Boots, new_boots: Sequence[Boot] = ()
) -> None:
    """Store new lines, and derive the incidents again from the earliest new line or boot on."""
    if lines:
        connection.execute(insert(LOG_LINES), [line._asdict() | {"host_id": host_id} for line in lines])
    if times := [*(boot.started_at for boot in new_boots), *(line.at for line in lines)]:
        _derive(connection, host_id, boots, min(times))


def _add_boots(
    connection: Connection, host_id: int, known: dict[int, Boot], seen: Iterable[Boot]
) -> list[Boot]:
    """Store a host's boots from `seen` that are new or have new details, and return those boots.

    `known` has the host's stored boots by row id, and is updated too.
    """
    new = []
    for boot in seen:
        same_ids = (key for key, known_boot in known.items() if known_boot.is_same(boot))
        row_id = max(same_ids, key=lambda key: bool(known[key].boot_id), default=None)
        if row_id is None:
            row = insert(BOOTS).values(host_id=host_id, **boot._asdict()).returning(BOOTS.c.id)
            row_id = connection.execute(row).scalar_one()
        elif (boot := known[row_id].joined(boot)) != known[row_id]:
            connection.execute(update(BOOTS).filter_by(id=row_id).values(**boot._asdict()))
        else:
            continue
        known[row_id] = boot
        new.append(boot)
    return new


def _may_be_same(connection: Connection, host_id: int, lines: Sequence[Line]) -> list[Line]:
    """Return a host's stored kernel log lines that could be duplicates of the new `lines`.

    This only narrows the search, by time and by boot. On most nights there are none.
    """
    if not lines:
        return []
    stored = LOG_LINES.c
    earliest = min(line.booted_at for line in lines) - REACH
    conditions = [or_(stored.at >= earliest, stored.boot_id.in_({line.boot_id for line in lines} - {None}))]
    if all(line.boot_id and line.uptime is not None for line in lines):
        first = min(line.uptime or 0 for line in lines)
        conditions.append(or_(stored.uptime.is_(None), stored.uptime + stored.span >= first))
    return events.lines(connection, host_id, *conditions)


def replay(connection: Connection, host_id: int) -> None:
    """Derive all of a host's incidents again from its stored lines."""
    connection.execute(delete(INCIDENTS).filter_by(host_id=host_id))
    boots = _stored_boots(connection, host_id)
    lines = events.lines(connection, host_id)
    covered = coverage.of_lines(connection, host_id, lines, boots)
    _insert(connection, host_id, incidents.fold(saved.reconciled(lines, boots, covered), boots))


def _derive(connection: Connection, host_id: int, boots: Boots, start: datetime) -> None:
    """Derive a host's incidents again from its kernel log lines, from `start` on.

    An earlier incident that lasts until about `start` is derived again too, since new lines may continue it.
    """
    while True:
        touched = INCIDENTS.c.host_id == host_id, INCIDENTS.c.last_at >= start - incidents.PAUSE
        began_at = connection.scalar(select(func.min(INCIDENTS.c.began_at)).where(*touched))
        if began_at is None or began_at >= start:
            break
        start = began_at
    if _has_saved_lines(connection, host_id, since=start - 2 * REACH):
        # New lines or boots may change the time, the boot or the count of saved lines.
        replay(connection, host_id)
        return
    connection.execute(delete(INCIDENTS).where(*touched))
    is_recent = LOG_LINES.c.at >= start - incidents.PAUSE
    if lines := events.lines(connection, host_id, is_recent):
        is_lasting = or_(*(LOG_LINES.c.text.contains(text) for text in context.LASTING_TEXTS))
        earlier_lines = events.lines(connection, host_id, ~is_recent, is_lasting)
        _insert(connection, host_id, incidents.fold(lines, boots, earlier_lines))


def _has_saved_lines(connection: Connection, host_id: int, since: datetime) -> bool:
    """Return whether a host has kernel log lines from `since` on that came from a saved log file."""
    query = select(LOG_LINES.c.id).filter_by(host_id=host_id, boot_id=None)
    query = query.where(LOG_LINES.c.at >= since, ~LOG_LINES.c.text.startswith(entries.PREFIX))
    return connection.scalar(query.limit(1)) is not None


def _insert(connection: Connection, host_id: int, new_incidents: Iterable[incidents.Incident]) -> None:
    if rows := [incident._asdict() | {"host_id": host_id} for incident in new_incidents]:
        connection.execute(insert(INCIDENTS), rows)


def whole_log(connection: Connection, host_id: int) -> Log:
    """Return all the lines and boots that are stored for a host, in the form that `add` takes."""
    lines = events.lines(connection, host_id)
    return Log([lines] if lines else [], list(events.boot_rows(connection, [host_id])[host_id].values()))


def forget(connection: Connection, host_id: int) -> None:
    """Delete a host's incidents, lines and boots."""
    for table in (INCIDENTS, LOG_LINES, BOOTS, OLDER_BOOTS):
        connection.execute(delete(table).where(table.c.host_id == host_id))
