from inv import options
from inv.options import Format
from inv.render import output


def scans(
    format: options.TableFormat = Format.TEXT, inventory: options.Inventory = None, db: options.Db = None
) -> None:
    """List the runs, and how each went.

    One with no finishing time is still running, or was interrupted.

    \b
    Example: inv scans | tail -7
    Exit codes: 0 fine; 2 bad input.
    """
    from reports.lookups import listings

    with options.reading(db, inventory) as connection:
        table = listings.scans(connection)
    output.print_table(table, format, [column for column in table.columns if column != "hosts"])
