"""What commands share: options and exit codes."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum, StrEnum
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from collector.errors import InputError
from inv import completion
from inv.default_paths import DEFAULT_INVENTORY as DEFAULT_INVENTORY
from inv.default_paths import archive_location as archive_location

if TYPE_CHECKING:
    from collector.inventory import model
    from db.queries import Connection


class Exit(IntEnum):
    FINE = 0
    FOUND = 1
    BAD_INPUT = 2
    PARTLY = 3
    INTERRUPTED = 130
    BROKEN_PIPE = 141

    @classmethod
    def of_run(cls, stored: int, failed: int) -> "Exit":
        """Return the exit code of a run that stored some hosts and failed on others."""
        if not failed:
            return cls.FINE
        return cls.PARTLY if stored else cls.BAD_INPUT


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    CSV = "csv"


class FormatOrNodeset(StrEnum):
    TEXT = "text"
    JSON = "json"
    CSV = "csv"
    NODESET = "nodeset"


class OptIn(StrEnum):
    RUNTIME = "runtime"
    COUNTERS = "counters"


class TextOrJson(StrEnum):
    TEXT = "text"
    JSON = "json"


Db = Annotated[
    str | None,
    typer.Option(
        "--db",
        envvar="INV_DB",
        metavar="PATH",
        help="The archive, as a path or URL. [default: inventory.db beside the inventory]",
    ),
]
Inventory = Annotated[
    Path | None,
    typer.Option(
        "--inventory",
        "-i",
        envvar="INV_INVENTORY",
        metavar="FILE",
        help="The inventory. [default: ./inventory.yaml]",
    ),
]
Hosts = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="HOSTS",
        help="Names, groups (@mi300x) and ranges (gpu[001-064]). [default: all]",
        autocompletion=completion.hosts,
    ),
]
At = Annotated[
    str | None,
    typer.Option(
        "--at",
        metavar="WHEN",
        help="Show the state at a past time: a date, a time, 7d (7 days ago), tuesday or scan:12.",
    ),
]
Since = Annotated[
    str | None, typer.Option(metavar="WHEN", help="From a date, a time, 7d, tuesday or scan:12.")
]
Until = Annotated[str | None, typer.Option(metavar="WHEN", help="Up to a date or a time.")]
HostAt = Annotated[
    str,
    typer.Argument(
        metavar="HOST[@WHEN]",
        help="A host. With @WHEN, such as gpu017@7d, the host as it was then.",
        autocompletion=completion.host,
    ),
]
With = Annotated[
    list[OptIn] | None,
    typer.Option(
        "--with",
        metavar="<runtime|counters>",
        help=(
            "For AMD GPUs: `runtime` also asks ROCm's libraries,"
            " and `counters` samples the counters of ROCm Data Center (RDC). Both open the GPU devices."
        ),
    ),
]
Where = Annotated[
    list[str] | None,
    typer.Option(
        "--where",
        metavar="CONDITION",
        help=(
            "Only what meets this condition, such as 'gpu.driver_version<6.10' or"
            " 'gpu.model=*H100*'; repeatable."
        ),
        autocompletion=completion.fields,
    ),
]
Fields = Annotated[
    list[str] | None,
    typer.Option(
        "--field", metavar="GLOB", help="Only these fields; repeatable.", autocompletion=completion.fields
    ),
]
Consequences = Annotated[bool, typer.Option("--all", help="Also show the side effects of each change.")]
By = Annotated[
    list[str] | None,
    typer.Option(
        "--by",
        metavar="LABEL|@GROUP",
        help="Compare a host only with peers that have the same value of this label, or are in this @group."
        " With the word `group`, each group is compared within itself. [default: the inventory's peers]",
    ),
]
OutputFile = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="Where to write. [default: stdout]", readable=False),
]
TableFormat = Annotated[Format, typer.Option("--format", help="How to print it.")]
HostsFormat = Annotated[FormatOrNodeset, typer.Option("--format", help="How to print it.")]
DocumentFormat = Annotated[TextOrJson, typer.Option("--format", help="How to print it.")]


UNUSED_INVENTORY = (
    f"./{DEFAULT_INVENTORY} is not used with --db or INV_DB; to use it, add -i {DEFAULT_INVENTORY}"
)


@contextmanager
def reading(
    db: str | None, inventory: Path | None, *, judges: bool = False, checks_clock: bool = True
) -> Iterator["Connection"]:
    """Open the archive that the options name, for one consistent read with their inventory.

    The inventory is loaded on first use. Set `judges` for a command that audits hosts. The inventory is then
    loaded at once, so that a mistake in it is reported first.

    With `checks_clock`, a warning is printed if the archive has runs that are dated in the future.
    """
    from db import archive
    from db.queries import clock, inventories

    load_fleet = cache(partial(current_fleet, db, inventory))
    if judges:
        load_fleet()
    with archive.reading(archive_location(db, inventory)) as connection:
        if checks_clock and (runs := clock.in_future(connection)):
            print(
                f"{runs[-1]}, which is in the future, so no scan can be stored."
                f" If this clock is right, run {clock.forget_command(runs)}",
                file=sys.stderr,
            )
        inventories.give(connection, load_fleet)
        with noting_unused_inventory(db, inventory):
            yield connection


def ignores_inventory(db: str | None, inventory: Path | None) -> bool:
    """Return whether ./inventory.yaml exists, but is ignored because only --db was given."""
    return db is not None and inventory is None and DEFAULT_INVENTORY.exists()


@contextmanager
def noting_unused_inventory(db: str | None, inventory: Path | None) -> Iterator[None]:
    """Say at the end that ./inventory.yaml was ignored, if it was.

    After an error, that is added to the error's message, since it may explain it.
    """
    if not ignores_inventory(db, inventory):
        yield
        return
    try:
        yield
    except InputError as error:
        raise InputError(f"{error}. Also, {UNUSED_INVENTORY}") from error
    print(UNUSED_INVENTORY, file=sys.stderr)


def current_inventory(db: str | None, inventory: Path | None) -> "model.Inventory | None":
    """Load the inventory, if any. With --db, ./inventory.yaml is ignored, as it may be unrelated."""
    from collector.inventory.load import load

    path = inventory or (DEFAULT_INVENTORY if db is None else None)
    return load(path) if path and (inventory or path.exists()) else None


def current_fleet(db: str | None, inventory: Path | None) -> "model.Fleet | None":
    loaded = current_inventory(db, inventory)
    return loaded.fleet if loaded else None
