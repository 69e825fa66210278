"""Refuse a run that a wrong clock would put before the runs that are stored."""

import logging
import time
from datetime import UTC, datetime, timedelta

from collector.clock import FIRST_RUN
from collector.errors import InputError
from db.archive import Archive
from db.queries import clock

#: A pause between runs that is longer than this is more likely a clock that has jumped.
LONGEST_PAUSE = timedelta(days=5 * 365)
_log = logging.getLogger(__name__)


def before_run(archive: Archive) -> None:
    """Wait until the clock is past every stored run. Raise an error if a run is too far ahead for that.

    In that case either this clock is behind, or the clock of that run was ahead. Only the owner knows which,
    so nothing is changed.
    """
    with archive.transaction() as connection:
        now = datetime.now(UTC)
        ahead, last_start = clock.later_than(connection, now), clock.last_start(connection, now)
    clock_says = f"the clock says {clock.written(now)}"
    if now < FIRST_RUN:
        raise InputError(f"{clock_says}, which cannot be right; nothing was stored")
    if in_future := [run for run in ahead if run.at > now + clock.TOLERANCE]:
        raise InputError(
            f"{clock_says}, but {in_future[-1]}; nothing was stored. If this clock is wrong, set it."
            f" If it is right, run {clock.forget_command(in_future)}, or wait until then"
        )
    if ahead:
        time.sleep((ahead[-1].at - now).total_seconds())
    if last_start and now - last_start > LONGEST_PAUSE:
        _log.warning(
            "%s, but the last run was on %s; if it is wrong, `inv db forget` undoes this run",
            clock_says,
            last_start.date(),
        )
