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
        bool, typer.Option("--all", help="Show every fact, finding and note, and not only a summary.")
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
    from db.queries import inventories, observations
    from inv.render import host_summary
    from inv.render import show as render
    from reports.events import notes
    from reports.export import subject_tables
    from reports.lookups import values
    from reports.one_host import health
    from reports.selection import field_names, labels, state, when
    from reports.topology import visibility

    if fields and env:
        raise InputError("--env cannot be used with a FIELD; leave out one of them")
    with options.reading(db, inventory) as connection:
        host_state = state.of_host(connection, host)
        sections = state.sections(connection, host_state)
        at = host.partition("@")[2] or None
        until = when.until(at, connection)
        host_notes = notes.by_host(connection, until)[host_state.name]
        host_labels = labels.at(connection, until).get(host_state.name, {})
        if fields and fields[0] not in host_labels and fields[0] in observations.host_names(connection):
            raise InputError(
                f"show takes one host; to compare two, run: inv diff {host_state.name} {fields[0]}"
            )
        patterns = field_names.check(connection, fields or (), until)
        health_lines = None
        if format is TextOrJson.TEXT and not fields and not env:
            health_lines = health.of_host(connection, host_state.name, at, inventories.given(connection))

    if patterns:
        chosen = values.of_host(labels.add(host_state.known, host_labels), patterns)
        render.print_values(host_state, chosen, format)
    elif env:
        render.print_visibility(host_state, visibility.of_host(host_state, env), format)
    elif format is TextOrJson.JSON:
        more = {"sections": sections.rows, "notes": notes.table(host_notes).rows, "labels": host_labels}
        output.print_json(render.json_head(host_state) | subject_tables.of_host(host_state.known) | more)
    else:
        caveats = render.caveats(host_state, sections)
        if everything:
            host_summary.print_whole_head(host_state, health_lines, host_notes)
            render.print_facts(host_state.known, host_labels)
        else:
            host_summary.print_summary(host_state, health_lines, host_notes, host_labels, caveats)
        for caveat in caveats:
            output.note(caveat)
