from typing import Annotated

import typer

from inv import completion, options
from inv.options import Format
from inv.render import output


def count(
    fields: Annotated[
        list[str],
        typer.Argument(metavar="FIELD", help="`inv fields` lists them.", autocompletion=completion.fields),
    ],
    hosts: Annotated[
        list[str] | None,
        typer.Option(
            "--hosts",
            metavar="HOSTS",
            help="Only these names, groups and ranges.",
            autocompletion=completion.hosts,
        ),
    ] = None,
    at: options.At = None,
    format: options.TableFormat = Format.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Show which values exist, and where.

    \b
    Examples: inv count gpu.model gpu.vbios
              inv count gpu.driver_version host.reboot_pending --hosts @mi300x
    Exit codes: 0 fine; 2 bad input.
    """
    from inv.render import common
    from reports import listings
    from reports.count import count

    with options.reading(db, inventory) as connection:
        found = count(connection, fields, hosts, at)
        warning = listings.too_early(connection, at)
    if format is Format.TEXT:
        common.print_count(found)
    else:
        output.print_table(found.table(), format)
    if warning:
        output.note(warning)
