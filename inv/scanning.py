"""The steps of `inv scan` between its options and its summary."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import typer

from collector import hostsets
from collector.errors import HostError, Reason, unknown
from collector.fanout import Result
from collector.inventory import selection
from collector.inventory.model import Inventory, Target
from db.writer import ScanWriter
from inv import output
from inv.options import Exit


@dataclass
class Run:
    stored: list[str] = field(default_factory=list)
    failed: dict[str, HostError] = field(default_factory=dict)
    #: sudo's words, for the hosts where it refused.
    without_root: dict[str, str] = field(default_factory=dict)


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
    writer: ScanWriter, results: Iterable[Result], total: int, inventory: Inventory, quiet: bool
) -> Run:
    run, known = Run(), {*writer.host_names(), *inventory.targets}
    try:
        with _progress(total, quiet) as advance:
            for result in results:
                host, outcome = result.host, result.outcome
                # A typing mistake is no host, and leaves nothing in the archive.
                if (
                    isinstance(outcome, HostError)
                    and outcome.reason in (Reason.NO_SUCH_NAME, Reason.NOT_IN_SLURM)
                    and host not in known
                ):
                    run.failed[host] = outcome
                elif failure := writer.store(host, result.at, outcome):
                    run.failed[host] = failure
                else:
                    run.stored.append(host)
                if result.sudo_refusal:
                    run.without_root[host] = result.sudo_refusal
                advance()
    except KeyboardInterrupt:
        output.note(
            f"interrupted; {len(run.stored) + len(run.failed)} of {total} hosts were done, and are kept"
        )
        raise typer.Exit(Exit.INTERRUPTED) from None
    return run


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
