import sys

from collector.errors import InputError
from inv import files, options
from inv.render import output


def report(
    hosts: options.Hosts = None,
    file: options.OutputFile = None,
    at: options.At = None,
    by: options.By = None,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Write the fleet report, as one HTML file that works offline.

    \b
    Example: inv report -o fleet.html
    Exit codes: 0 written, whatever it found; 2 bad input.
    """
    from db.queries import inventories
    from reports import page

    if file is None and sys.stdout.isatty():
        raise InputError("name a file for the report, as in: inv report -o fleet.html")
    with options.reading(db, inventory, judges=True) as connection:
        content = page.gather(connection, hosts, at, by or (), inventories.given(connection))
    files.write(file, page.render(content).encode())
    if content["nothing"]:
        output.note(str(content["nothing"]))
