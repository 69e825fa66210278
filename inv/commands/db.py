import contextlib

import typer

from inv import options, output

app = typer.Typer(help="Care of the archive.", rich_markup_mode=None)


@app.command()
def upgrade(inventory: options.Inventory = None, db: options.Db = None) -> None:
    """Create the archive, or bring it up to this release.

    It can be interrupted and run again.

    \b
    Example: inv db upgrade --db /srv/inv/inventory.db
    Exit codes: 0 fine; 2 bad input.
    """
    import migrations
    from collector import normalize
    from db import derivation
    from db.archive import Archive, Schema
    from reports.phrases import counted

    with contextlib.closing(Archive(options.archive_location(db, inventory), write=True)) as archive:
        before = migrations.upgrade(archive)
        replayed = derivation.replay_all(archive, older_than=normalize.VERSION)
    done = {Schema.NONE: "created", Schema.OLDER: "upgraded", Schema.CURRENT: "up to date"}[before]
    history = f"; derived the history of {counted(replayed, 'host')} again" if replayed else ""
    output.note(f"{archive.path}: {done}{history}")
