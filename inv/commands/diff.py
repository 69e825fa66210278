from typing import Annotated

import typer

from inv import options, output
from inv.options import Exit, Format


def diff(
    a: Annotated[str, typer.Argument(metavar="A[@WHEN]", help="The old side.")],
    b: Annotated[str, typer.Argument(metavar="B[@WHEN]", help="The new side.")],
    everything: Annotated[
        bool, typer.Option("--all", help="Identities, readings and consequences too.")
    ] = False,
    format: options.TableFormat = Format.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Compare two hosts, or one host at two times.

    \b
    Examples: inv diff gpu016 gpu017
              inv diff gpu017@7d gpu017
    Exit codes: 0 no difference; 1 they differ; 2 bad input.
    """
    from db.archive import reading
    from inv import wording
    from reports import changes, state
    from reports.diff import diff

    with reading(options.archive_location(db, inventory)) as connection:
        old, new = state.of_host(connection, a), state.of_host(connection, b)
    found = diff(old, new, everything)
    table = changes.table(found.changes, changes.COLUMNS)
    if format is Format.JSON:
        sides = {
            key: {"host": side.name, "observed_at": side.seen.at} for key, side in (("a", old), ("b", new))
        }
        output.print_json({"changes": table.rows, **sides, "not_compared": found.not_compared})
    elif format is Format.CSV:
        output.print_table(table, format)
    else:
        wording.print_diff(found, a, b)
    for caveat in dict.fromkeys(caveat for side in (old, new) for caveat in wording.caveats(side)):
        output.note(caveat)
    raise typer.Exit(Exit.FOUND if found.changes else Exit.FINE)
