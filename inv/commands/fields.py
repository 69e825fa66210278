import contextlib
from typing import Annotated

import typer

from collector.errors import InputError
from inv import completion, options
from inv.options import Format
from inv.render import output


def fields(
    patterns: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="GLOB",
            help="Only the fields that match. [default: all]",
            autocompletion=completion.fields,
        ),
    ] = None,
    format: options.TableFormat = Format.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """List the fields, and what each means.

    \b
    Example: inv fields 'gpu.*'
    Exit codes: 0 fine; 2 bad input.
    """
    from reports import field_reference
    from reports.selection import field_names

    labels: set[str] = set()
    # The fields can be listed before there is an archive, which only adds the names of the labels.
    with contextlib.suppress(InputError), options.reading(db, inventory) as connection:
        labels = field_names.known_labels(connection)
    output.print_table(field_reference.table(patterns, labels), format, ["field", "kind", "unit", "help"])
