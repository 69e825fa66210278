"""Work out which periods of a host's kernel log the probe and saved log files could have seen."""

import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import Connection, select

from collector.capture import Evidence
from collector.events import saved
from collector.events.boots import Boots
from collector.events.coverage import Coverage, Stretch
from collector.events.lines import MICROSECOND, Line
from collector.probe.kernel_log import LINES, READ_FROM
from db.bulk import rows_among
from db.models.observations import CAPTURE_SECTIONS, OBSERVATIONS, SECTIONS
from db.queries.events import is_probe


def of_lines(
    connection: Connection, host_id: int, lines: Sequence[Line], boots: Boots, up_to_id: int | None = None
) -> Coverage:
    """Return when each of these kernel log lines was collected, and which periods the probe has read.

    This is needed to match the lines of saved log files with those of the probe. If no line is from a saved
    log, the result is empty.
    """
    saved_lines = list(filter(saved.is_saved, lines))
    if not saved_lines:
        return Coverage({}, {})
    query = select(OBSERVATIONS.c.id, OBSERVATIONS.c.observed_at)
    rows = rows_among(connection, query, OBSERVATIONS.c.id, {line.observation_id for line in lines})
    observed_at = {row.id: row.observed_at for row in rows}
    if all(line.is_dated for line in saved_lines):
        return Coverage(observed_at, {})
    return Coverage(observed_at, _stretches(connection, host_id, boots, up_to_id))


def _stretches(
    connection: Connection, host_id: int, boots: Boots, up_to_id: int | None
) -> dict[int, list[Stretch]]:
    """Return, by the number of a boot, the ranges of uptime for which the probe has read the kernel log.

    Boots without an id are left out.
    """
    query = (
        select(OBSERVATIONS.c.observed_at, OBSERVATIONS.c.uptime_ms, SECTIONS.c.body)
        .join(CAPTURE_SECTIONS, CAPTURE_SECTIONS.c.capture_id == OBSERVATIONS.c.capture_id)
        .join(SECTIONS, SECTIONS.c.id == CAPTURE_SECTIONS.c.section_id)
        .where(is_probe(host_id, up_to_id), OBSERVATIONS.c.uptime_ms.is_not(None))
        .where(CAPTURE_SECTIONS.c.name == LINES)
    )
    stretches = defaultdict(list)
    for observed_at, uptime_ms, body in connection.execute(query):
        number = boots.number(None, observed_at)
        read_from = Evidence.from_body(zlib.decompress(body)).files.get(READ_FROM, "")
        if number >= 0 and boots.all[number].boot_id and re.fullmatch(r"[0-9]{1,16}", read_from):
            stretch = Stretch(int(read_from) * MICROSECOND, timedelta(milliseconds=uptime_ms or 0))
            stretches[number].append(stretch)
    return stretches
