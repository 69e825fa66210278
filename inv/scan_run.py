"""Store a scan's observations as they arrive, and show its progress."""

import contextlib
import sys
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

import typer

from collector.capture import Observation
from collector.errors import NO_SUCH_HOST, HostError
from collector.events import lines
from collector.inventory.model import Inventory
from collector.probe import sudo
from db.write.write_queue import WriteQueue
from db.write.writer import ScanWriter
from inv.options import Exit
from inv.render import output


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
    known, queue = {*writer.host_names(), *inventory.targets}, WriteQueue(writer)
    mistyped, without_root, lost_records = {}, {}, []
    try:
        with queue, contextlib.closing(observations), _progress(total, quiet) as advance:
            for observation in observations:
                host, _, outcome, source = observation
                if source:
                    queue.put(observation)
                    continue
                # An unlisted name that leads to no host is probably mistyped, and is not stored.
                if isinstance(outcome, HostError) and outcome.reason in NO_SUCH_HOST and host not in known:
                    mistyped[host] = outcome
                else:
                    queue.put(observation)
                if not isinstance(outcome, HostError) and outcome.readings.get(sudo.STATUS, "ok") != "ok":
                    without_root[host] = outcome.readings[sudo.STATUS]
                if not isinstance(outcome, HostError) and lines.has_lost_records(outcome):
                    lost_records.append(host)
                advance()
    except KeyboardInterrupt:
        done = len(queue.stored) + len(queue.failed) + len(mistyped)
        output.note(f"interrupted; {done} of {total} hosts were done, and are kept")
        raise typer.Exit(Exit.INTERRUPTED) from None
    return Run(queue.stored, queue.failed | mistyped, without_root, lost_records)


@contextlib.contextmanager
def _progress(total: int, quiet: bool) -> Iterator[Callable[[], None]]:
    if quiet or not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = "scanning", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=total)
        yield lambda: bar.advance(task)
