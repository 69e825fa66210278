from typing import Annotated

import typer

from inv import options
from inv.options import TextOrJson
from inv.render import output


def show(
    host: options.HostAt,
    everything: Annotated[
        bool, typer.Option("--all", help="Links, agents, PCI, kernel settings, packages and more.")
    ] = False,
    env: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE", help="Show instead which GPUs a job would get with this variable."
        ),
    ] = None,
    format: options.DocumentFormat = TextOrJson.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Show one host's facts.

    \b
    Examples: inv show gpu017@yesterday
              inv show gpu017 --env ROCR_VISIBLE_DEVICES=2,0
    Exit codes: 0 fine; 2 bad input.
    """
    from inv.render import common
    from inv.render import show as render
    from reports import notes
    from reports.export import subject_tables
    from reports.selection import state, when
    from reports.topology import visibility

    with options.reading(db, inventory) as connection:
        found = state.of_host(connection, host)
        sections = state.sections(connection, found)
        own_notes = notes.by_host(connection, when.until(host.partition("@")[2] or None, connection))[
            found.name
        ]
    head = {"host": found.name, "observed_at": found.seen.at, "status": found.last.failure or "ok"}
    if env:
        job = visibility.of_host(found, env)
        if format is TextOrJson.JSON:
            seen_by = {library: job.rows(library) for library in job.seen_by}
            answer = {
                "environment": job.environment,
                "visible": seen_by,
                "openmp_default": job.openmp_default,
            }
            output.print_json(head | answer | {"warnings": job.warnings})
        else:
            render.print_visibility(job)
        for warning in [*job.warnings, *common.caveats(found)]:
            output.note(warning)
    elif format is TextOrJson.JSON:
        more = {"sections": sections.rows, "notes": notes.table(own_notes).rows}
        output.print_json(head | subject_tables.of_host(found.known) | more)
    else:
        render.print_host(found, sections, own_notes, everything)
