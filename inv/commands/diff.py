from typing import Annotated

import typer

from inv import completion, options
from inv.options import Exit, Format
from inv.render import output


def diff(
    a: Annotated[
        str,
        typer.Argument(
            metavar="A[@WHEN]",
            help="The first side: a host now or in the past, or a set of hosts.",
            autocompletion=completion.hosts,
        ),
    ],
    b: Annotated[
        list[str],
        typer.Argument(
            metavar="B[@WHEN]",
            help="The second side: a host, or groups and ranges.",
            autocompletion=completion.hosts,
        ),
    ],
    at: options.At = None,
    everything: Annotated[
        bool,
        typer.Option(
            "--all",
            help="Also show serials, readings such as temperatures, and side effects of other differences.",
        ),
    ] = False,
    format: options.TableFormat = Format.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Compare hosts, sets of hosts, or one host at two times.

    Each of many hosts is compared with A, unless A is a set too. A finding
    that only one side has is a difference.

    \b
    Examples: inv diff gpu016 gpu017
              inv diff gpu017@7d gpu017
              inv diff gpu001 'gpu[002-017]'
              inv diff 'gpu[009,017]' @mi300x --at tuesday
    Exit codes: 0 no difference; 1 they differ, or one of many was never read;
                2 bad input.
    """
    from inv.render import common, diff_sets
    from inv.render import diff as render
    from reports.comparison import diff_many, sets, sides

    with options.reading(db, inventory) as connection:
        timed = [sides.with_time(spec, at) for spec in b]
        side_a, side_b = sides.load(connection, sides.with_time(a, at), timed, readings=everything)
    titles = a, " ".join(b)
    if not sides.is_one_host([a]):
        differ = diff_sets.print_sets(sets.compare(side_a, side_b, everything), titles, everything, format)
        raise typer.Exit(Exit.FOUND if differ else Exit.FINE)

    old = sides.only_member(side_a)
    caveats = common.caveats(old.state)
    if sides.is_one_host(b):
        new = sides.only_member(side_b)
        differ = render.print_one(old.state, diff_many.compare_one(old, new, everything), titles, format)
        caveats += common.caveats(new.state)
    else:
        differ = render.print_many(old.state, diff_many.compare(old, side_b, everything), a, format)
    for caveat in dict.fromkeys(caveats):
        output.note(caveat)
    raise typer.Exit(Exit.FOUND if differ else Exit.FINE)
