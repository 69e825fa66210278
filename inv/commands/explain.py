from typing import Annotated

import typer

from inv import completion, options
from inv.options import TextOrJson
from inv.render import output


def explain(
    host: options.HostAt,
    field: Annotated[
        str,
        typer.Argument(
            metavar="FIELD", help="The field; `inv fields` lists them.", autocompletion=completion.fields
        ),
    ],
    component: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Only this device. [default: all]")
    ] = None,
    format: options.DocumentFormat = TextOrJson.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Show where a value came from.

    It prints the file or library call, its raw text, and any formula.

    \b
    Examples: inv explain gpu017 gpu.vbios
              inv explain gpu017@7d gpu.serial --component 0000:05:00.0
    Exit codes: 0 fine; 2 bad input.
    """
    from collector.schema import plain
    from inv.render import explain as render
    from reports.lookups.explain import explain
    from reports.selection import state

    with options.reading(db, inventory) as connection:
        host_state = state.of_host(connection, host)
        fact, explanations = explain(connection, host_state, field, component)
    if format is TextOrJson.TEXT:
        render.print_explanations(field, fact, explanations)
        return
    values = [
        vars(explanation)
        | {
            "value": plain(explanation.value),
            "evidence": [excerpt._asdict() for excerpt in explanation.evidence],
        }
        for explanation in explanations
    ]
    output.print_json(
        {
            "host": host_state.name,
            "field": field,
            "help": fact.help,
            "formula": fact.formula,
            "values": values,
        }
    )
