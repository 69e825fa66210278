from typing import TYPE_CHECKING, Annotated

import typer

from inv import completion, options
from inv.options import Exit, Format
from inv.render import output

if TYPE_CHECKING:
    from reports.changes.diff_many import ManyDiffs
    from reports.selection.state import HostState


def diff(
    a: Annotated[
        str,
        typer.Argument(
            metavar="A[@WHEN]", help="The old side, or the known-good host.", autocompletion=completion.host
        ),
    ],
    b: Annotated[
        list[str],
        typer.Argument(
            metavar="B[@WHEN]",
            help="The new side: a host, or groups and ranges.",
            autocompletion=completion.hosts,
        ),
    ],
    everything: Annotated[
        bool, typer.Option("--all", help="Identities, readings and consequences too.")
    ] = False,
    format: options.TableFormat = Format.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Compare two hosts, one host at two times, or many with one.

    \b
    Examples: inv diff gpu016 gpu017
              inv diff gpu017@7d gpu017
              inv diff gpu001 'gpu[002-017]'
    Exit codes: 0 no difference; 1 they differ, or one of many was never read;
                2 bad input.
    """
    from db.archive import reading
    from inv.render import wording
    from reports.changes import diff_many
    from reports.selection import state

    with reading(options.archive_location(db, inventory)) as connection:
        old = state.of_host(connection, a)
        new = (
            state.of_host(connection, b[0])
            if diff_many.is_one_host(b)
            else diff_many.compare(connection, old, b, everything)
        )
    if isinstance(new, diff_many.ManyDiffs):
        differ, sides = _with_many(old, new, a, format), [old]
    else:
        differ, sides = _with_one(old, new, (a, b[0]), everything, format), [old, new]
    for caveat in dict.fromkeys(caveat for side in sides for caveat in wording.caveats(side)):
        output.note(caveat)
    raise typer.Exit(Exit.FOUND if differ else Exit.FINE)


def _with_one(
    old: "HostState", new: "HostState", titles: tuple[str, str], everything: bool, format: Format
) -> bool:
    from inv.render import diff as contrast
    from reports import changes
    from reports.changes.diff import diff

    found = diff(old, new, everything)
    table = changes.table(found.changes, changes.COLUMNS)
    if format is Format.JSON:
        output.print_json(
            {"changes": table.rows, "a": _side(old), "b": _side(new), "not_compared": found.not_compared}
        )
    elif format is Format.CSV:
        output.print_table(table, format)
    else:
        contrast.print_diff(found, *titles)
    return bool(found.changes)


def _with_many(good: "HostState", found: "ManyDiffs", title: str, format: Format) -> bool:
    from inv.render import diff as contrast
    from reports import changes

    table = changes.table(found.changes, changes.COLUMNS)
    if format is Format.JSON:
        hosts = [
            {"host": each.host, "observed_at": each.observed_at, "verdict": each.verdict}
            for each in found.candidates
        ]
        output.print_json(
            {"changes": table.rows, "a": _side(good), "hosts": hosts, "not_compared": found.not_compared}
        )
    elif format is Format.CSV:
        output.print_table(table, format)
    else:
        contrast.print_lineup(found, title)
    return any(each.verdict != "same" for each in found.candidates)


def _side(host: "HostState") -> dict[str, object]:
    return {"host": host.name, "observed_at": host.seen.at}
