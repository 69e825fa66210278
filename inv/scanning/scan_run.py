"""Store a scan's observations as they arrive, and show its progress."""

import contextlib
from collections.abc import Generator, Sequence
from datetime import timedelta
from statistics import median_low
from typing import NamedTuple

import typer

from collector.capture import Observation
from collector.clock import SLACK
from collector.errors import NO_SUCH_HOST, HostError, InputError
from collector.events import lines
from collector.fabric.walk import WalkResult
from collector.inventory.model import Inventory
from collector.probe import sudo
from db.write.write_queue import WriteQueue
from db.write.writer import ScanWriter
from inv.options import Exit
from inv.render import output, progress


class Run(NamedTuple):
    stored: list[str]
    failed: dict[str, HostError]
    #: sudo's error message, for each host where it refused.
    without_root: dict[str, str]
    #: The hosts whose kernel had dropped lines before they were read.
    lost_records: list[str]


def store(
    writer: ScanWriter,
    observations: Generator[Observation, None, None],
    total: int,
    inventory: Inventory,
    quiet: bool,
) -> Run:
    """Store each observation as it arrives, and return which hosts were stored and which failed."""
    known, queue = {*writer.host_names(), *inventory.targets}, WriteQueue(writer)
    mistyped, without_root, lost_records, skews = {}, {}, [], []
    try:
        with queue, contextlib.closing(observations), progress.of_scan(total, quiet) as advance:
            for observation in observations:
                host, at, outcome, source, _ = observation
                if source:  # It is from another source than the host itself, such as its BMC.
                    queue.put(observation)
                    continue
                # An unlisted name that leads to no host is probably mistyped, and is not stored.
                if isinstance(outcome, HostError) and outcome.reason in NO_SUCH_HOST and host not in known:
                    mistyped[host] = outcome
                else:
                    queue.put(observation)
                if not isinstance(outcome, HostError):
                    if outcome.readings.get(sudo.STATUS, "ok") != "ok":
                        without_root[host] = outcome.readings[sudo.STATUS]
                    if lines.has_lost_records(outcome):
                        lost_records.append(host)
                    skews.append(at - outcome.taken_at)
                advance()
    except KeyboardInterrupt:
        done = len(queue.stored) + len(queue.failed) + len(mistyped)
        output.note(f"interrupted; {done} of {total} hosts were done, and are kept")
        raise typer.Exit(Exit.INTERRUPTED) from None
    _warn_of_clock(skews, writer.scan_id)
    return Run(queue.stored, queue.failed | mistyped, without_root, lost_records)


def store_walk(writer: ScanWriter, result: WalkResult) -> None:
    """Store the output of `ibnetdiscover` for one fabric.

    If it lists the switches of another fabric, store a failed attempt in its place.
    """
    try:
        writer.store_walk(result)
    except InputError as error:
        writer.store_walk(result._replace(text=None, failure=f"{error}; check its `device:`"))


def _warn_of_clock(skews: Sequence[timedelta], scan_id: int) -> None:
    """Warn if this machine's clock differs from the clocks of most hosts.

    `skews` has, for each host, how far this machine's clock is ahead.
    """
    if skews and abs(skew := median_low(skews)) > SLACK:
        side = "ahead of" if skew.days > 0 else "behind"
        output.note(
            f"this machine's clock is {round(abs(skew) / timedelta(days=1)):,} days {side} most hosts'"
            f" clocks. If it is wrong, correct it, and run `inv db forget scan:{scan_id}`"
        )
