from typing import Annotated

import typer

from collector.errors import InputError
from inv import completion, options
from inv.options import TextOrJson
from inv.render import output


def show(
    host: options.HostAt,
    fields: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FIELD", help="Only these fields, or globs of them.", autocompletion=completion.fields
        ),
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Every fact, finding and note, and not only a summary.")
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
    """Show one host's health and main facts, or any of its facts.

    \b
    Examples: inv show gpu017
              inv show gpu017@yesterday --all
              inv show gpu017 gpu.vbios 'nic.*'
              inv show gpu017 --env ROCR_VISIBLE_DEVICES=2,0
    Exit codes: 0 fine; 2 bad input.
    """
    from collector.schema import plain
    from db.queries import inventories, observations
    from inv.render import common, host_summary
    from inv.render import show as render
    from reports.events import notes
    from reports.export import subject_tables
    from reports.lookups import values
    from reports.one_host import health
    from reports.selection import field_names, labels, state, when
    from reports.topology import visibility

    if fields and env:
        raise InputError("--env shows a job's GPUs, and does not go with a FIELD")
    with options.reading(db, inventory) as connection:
        found = state.of_host(connection, host)
        sections = state.sections(connection, found)
        at = host.partition("@")[2] or None
        until = when.until(at, connection)
        own_notes = notes.by_host(connection, until)[found.name]
        own_labels = labels.at(connection, until).get(found.name, {})
        if fields and fields[0] not in own_labels and fields[0] in observations.host_names(connection):
            raise InputError(f"show takes one host; to compare two, run: inv diff {found.name} {fields[0]}")
        patterns = field_names.check(connection, fields or (), until)
        health_lines = None
        if format is TextOrJson.TEXT and not fields and not env:
            health_lines = health.of_host(connection, found.name, at, inventories.given(connection))
    head = {"host": found.name, "observed_at": found.seen.at, "status": found.last.failure or "ok"}
    if patterns:
        chosen = values.of_host(labels.add(found.known, own_labels), patterns)
        if format is TextOrJson.JSON:
            output.print_json(
                head | {"values": [each._asdict() | {"value": plain(each.value)} for each in chosen]}
            )
        else:
            render.print_values(found, chosen)
    elif env:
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
        more = {"sections": sections.rows, "notes": notes.table(own_notes).rows, "labels": own_labels}
        output.print_json(head | subject_tables.of_host(found.known) | more)
    else:
        caveats = render.caveats(found, sections)
        if everything:
            host_summary.print_whole_head(found, health_lines, own_notes)
            render.print_facts(found.known, own_labels)
        else:
            host_summary.print_summary(found, health_lines, own_notes, own_labels, caveats)
        for caveat in caveats:
            output.note(caveat)
