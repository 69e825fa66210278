from typing import Annotated

import typer

from inv import completion, options
from inv.options import Format
from inv.render import output


def fields(
    patterns: Annotated[
        list[str] | None,
        typer.Argument(metavar="GLOB", help="[default: all]", autocompletion=completion.fields),
    ] = None,
    format: options.TableFormat = Format.TEXT,
    # These two options are unused, but a script may pass them to every command.
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """List the fields, and what each means.

    \b
    Example: inv fields 'gpu.*'
    Exit codes: 0 fine; 2 bad input.
    """
    from reports import field_reference

    output.print_table(field_reference.table(patterns), format, ["field", "kind", "unit", "help"])
