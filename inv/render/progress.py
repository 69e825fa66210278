"""Show how far a long job has come."""

import contextlib
import math
import sys
import time
from collections.abc import Callable, Iterator

from inv.render import output


@contextlib.contextmanager
def of_scan(total: int, quiet: bool) -> Iterator[Callable[[], None]]:
    """Show a progress bar on a terminal. Yield the function to call for each host that is done."""
    if quiet or not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = "scanning", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=total)
        yield lambda: bar.advance(task)


def of_replay() -> Callable[[int, int], None]:
    """Return a callback that reports progress while the hosts' histories are rebuilt.

    It prints a plain line after every 5% of the hosts, so that the progress shows in a log file too.
    """
    start, shown = time.monotonic(), 0

    def show(done: int, total: int) -> None:
        """Print the progress and the time left, if another 5% of the hosts are done."""
        nonlocal shown
        twentieths = 20 * done // total
        if twentieths > shown:
            shown = twentieths
            seconds_left = (time.monotonic() - start) * (total - done) / done
            minutes_left = math.ceil(seconds_left / 60)
            output.note(f"rebuilt the history of {done:,} of {total:,} hosts; about {minutes_left} min to go")

    return show
