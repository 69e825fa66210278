import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Annotated

import typer

from inv import options, output
from inv.options import Exit, TextOrJson

DEFAULT_WORKERS = 64


def scan(
    hosts: options.Hosts = None,
    quiet: Annotated[
        bool, typer.Option("--quiet", "-q", help="Print only news since the last quiet scan.")
    ] = False,
    accept_new_keys: Annotated[
        bool,
        typer.Option("--accept-new-keys", help="Trust and record unknown host keys; never changed ones."),
    ] = False,
    opt_in: options.With = None,
    workers: Annotated[
        int, typer.Option(min=1, max=4096, metavar="N", help="Hosts at once.")
    ] = DEFAULT_WORKERS,
    format: options.DocumentFormat = TextOrJson.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Probe the fleet and store it.

    \b
    Example: inv scan @mi300x 'login[1-2]'
    Exit codes: 0 all hosts stored; 3 some failed; 2 all failed, or bad input.
    """
    import migrations
    from collector import hostsets
    from collector.errors import HostError
    from collector.fanout import fan_out
    from collector.inventory.load import load
    from db.writer import ScanWriter
    from inv import summary

    loaded = load(inventory or options.DEFAULT_INVENTORY)
    names = hostsets.select(hosts, loaded.targets, loaded.fleet.groups) if hosts else list(loaded.targets)
    for warning in () if quiet else loaded.warnings:
        output.note(warning)
    stored: list[str] = []
    failed: dict[str, HostError] = {}
    without_root: dict[str, str] = {}
    with migrations.writing(options.archive_location(db, inventory)) as archive:
        writer = ScanWriter(archive, "scan", loaded.fleet)
        results = fan_out(
            [loaded.targets[name] for name in names],
            writer.held,
            workers,
            accept_new_keys,
            list(map(str, opt_in or ())),
        )
        try:
            with contextlib.closing(results), _progress(len(names), quiet) as advance:
                for result in results:
                    if failure := writer.store(result.host, result.at, result.outcome):
                        failed[result.host] = failure
                    else:
                        stored.append(result.host)
                    if result.sudo_refusal:
                        without_root[result.host] = result.sudo_refusal
                    advance()
        except KeyboardInterrupt:
            output.note(
                f"interrupted; {len(stored) + len(failed)} of {len(names)} hosts were done, and are kept"
            )
            raise typer.Exit(Exit.INTERRUPTED) from None
        writer.finish()
        if quiet:
            summary.print_news(archive, format)
        else:
            summary.print_refusals(without_root)
            summary.print_run(archive, writer.scan_id, stored, failed, format)
    raise typer.Exit(Exit.of_run(len(stored), len(failed)))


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
