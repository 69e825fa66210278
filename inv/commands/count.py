from typing import Annotated

import typer

from inv import completion, options
from inv.options import Format
from inv.render import output


def count(
    fields: Annotated[
        list[str],
        typer.Argument(
            metavar="FIELD... [HOSTS]",
            help="Fields, which `inv fields` lists; then names, groups and ranges. [default: all hosts]",
            autocompletion=completion.fields_then_hosts,
        ),
    ],
    where: options.Where = None,
    hosts: Annotated[
        list[str] | None,
        typer.Option(
            "--hosts",
            metavar="HOSTS",
            help="Count only on these hosts. You can also name them after the fields.",
            autocompletion=completion.hosts,
        ),
    ] = None,
    at: options.At = None,
    format: options.TableFormat = Format.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Show which values exist, and where.

    A host is also listed as stale if its last scan did not read the value.

    \b
    Examples: inv count gpu.model gpu.vbios
              inv count gpu.driver_version host.reboot_pending @mi300x
              inv count rack nic.firmware --where gpu.vendor=amd
    Exit codes: 0 fine; 2 bad input.
    """
    from inv.render import common
    from reports.lookups import listings
    from reports.lookups.count import count, fields_and_hosts

    with options.reading(db, inventory) as connection:
        wanted, named = fields_and_hosts(connection, fields)
        counts = count(connection, wanted, [*named, *(hosts or ())], where or (), at)
        listed = {host for tally in counts.tallies for host in tally.hosts}
        warning = listings.too_early(connection, at) or ("no host matches" if where and not listed else None)
    if format is Format.TEXT:
        common.print_count(counts)
    else:
        output.print_table(counts.table(), format)
    if warning:
        output.note(warning)
