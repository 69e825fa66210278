from inv import options, output
from inv.options import Format


def hosts(
    hosts: options.Hosts = None,
    format: options.TableFormat = Format.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """List the hosts, and how each was last seen.

    \b
    Example: inv hosts @mi300x
    Exit codes: 0 fine; 2 bad input.
    """
    from db.archive import reading
    from reports import listings

    with reading(options.archive_location(db, inventory)) as connection:
        table = listings.hosts(connection, hosts)
    output.print_table(table, format, [column for column in table.columns if column != "last_tried"])
