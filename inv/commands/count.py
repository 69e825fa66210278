from typing import Annotated

import typer

from inv import options, output
from inv.options import Format


def count(
    fields: Annotated[list[str], typer.Argument(metavar="FIELD", help="`inv fields` lists them.")],
    hosts: Annotated[
        list[str] | None,
        typer.Option("--hosts", metavar="HOSTS", help="Only these names, groups and ranges."),
    ] = None,
    at: options.At = None,
    format: options.TableFormat = Format.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Show which values exist, and where.

    \b
    Example: inv count gpu.model gpu.vbios
    Exit codes: 0 fine; 2 bad input.
    """
    from db.archive import reading
    from inv import wording
    from reports.count import count

    with reading(options.archive_location(db, inventory)) as connection:
        found = count(connection, fields, hosts, at)
    if format is Format.TEXT:
        wording.print_count(found)
    else:
        output.print_table(found.table(), format)
