from typing import Annotated

import typer

from inv import completion, options
from inv.options import Exit, Format
from inv.render import output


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
    from inv.render import common
    from inv.render import diff as render
    from reports.changes import diff_many
    from reports.selection import state

    with options.reading(db, inventory) as connection:
        old = state.of_host(connection, a)
        new = (
            state.of_host(connection, b[0])
            if diff_many.is_one_host(b)
            else diff_many.compare(connection, old, b, everything)
        )
    if isinstance(new, diff_many.ManyDiffs):
        differ, sides = render.print_many(old, new, a, format), [old]
    else:
        differ, sides = render.print_one(old, new, (a, b[0]), everything, format), [old, new]
    for caveat in dict.fromkeys(caveat for side in sides for caveat in common.caveats(side)):
        output.note(caveat)
    raise typer.Exit(Exit.FOUND if differ else Exit.FINE)
