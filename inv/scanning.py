"""The steps of `inv scan` between its options and its summary."""

import contextlib
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import NamedTuple

import typer

from collector import hostsets
from collector.errors import HostError, Reason, unknown
from collector.fanout import Result
from collector.inventory import selection
from collector.inventory.model import Inventory, Target
from db.feed import Feed
from db.writer import ScanWriter, Visit
from inv import output
from inv.options import Exit


class Run(NamedTuple):
    stored: list[str]
    failed: dict[str, HostError]
    #: sudo's words, for the hosts where it refused.
    without_root: dict[str, str]


def strangers(inventory: Inventory, targets: Sequence[Target]) -> Iterator[str]:
    names = [target.name for target in targets if target.name not in inventory.targets]
    if names and inventory.targets:
        named = hostsets.fold(names)
        yield (
            unknown("host", named, inventory.targets if len(names) == 1 else ())
            + ": not in the inventory, so it gets the defaults"
        )


def retried(inventory: Inventory, named: Sequence[Target] | None, failed: Sequence[str]) -> list[Target]:
    if named is not None:
        names = set(failed)
        return [target for target in named if target.name in names]
    # One that has left the inventory since is not wanted any more.
    wanted = [name for name in failed if name in inventory.targets or not inventory.targets]
    return selection.targets(inventory, wanted) if wanted else []


def store(
    writer: ScanWriter, results: Generator[Result, None, None], total: int, inventory: Inventory, quiet: bool
) -> Run:
    known, feed = {*writer.host_names(), *inventory.targets}, Feed(writer)
    mistyped, without_root = {}, {}
    try:
        with feed, contextlib.closing(results), _progress(total, quiet) as advance:
            for result in results:
                host, outcome = result.host, result.outcome
                # A typing mistake is no host, and leaves nothing in the archive.
                if (
                    isinstance(outcome, HostError)
                    and outcome.reason in (Reason.NO_SUCH_NAME, Reason.NOT_IN_SLURM)
                    and host not in known
                ):
                    mistyped[host] = outcome
                else:
                    feed.put(Visit(host, result.at, outcome))
                if result.sudo_refusal:
                    without_root[host] = result.sudo_refusal
                advance()
    except KeyboardInterrupt:
        done = len(feed.stored) + len(feed.failed) + len(mistyped)
        output.note(f"interrupted; {done} of {total} hosts were done, and are kept")
        raise typer.Exit(Exit.INTERRUPTED) from None
    return Run(feed.stored, feed.failed | mistyped, without_root)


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
