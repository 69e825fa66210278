from typing import Annotated

import typer

from collector.errors import InputError
from inv import completion, options
from inv.options import Format
from inv.render import output


def note(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="HOST-OR-SERIAL",
            help="A host, or a part's serial, UUID, GUID or MAC.",
            autocompletion=completion.host,
        ),
    ] = None,
    words: Annotated[
        list[str] | None, typer.Argument(metavar="TEXT", help="The note. Without it, the notes are listed.")
    ] = None,
    remove: Annotated[int | None, typer.Option(metavar="N", help="Remove the note with this id.")] = None,
    format: options.TableFormat = Format.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Add a dated note to a host or a part; or list the notes.

    \b
    Examples: inv note gpu017 'drained, ticket 4711'
              inv note 1653723052734 'sent back as RMA 88213'
              inv note --remove 2
    Exit codes: 0 fine; 2 bad input.
    """
    from db.archive import editing
    from reports.events import notes

    if remove is not None and name is not None:
        raise InputError("--remove takes only the note's id, which `inv note` lists")
    if remove is None and not words:
        with options.reading(db, inventory) as connection:
            listed = notes.everywhere(connection) if name is None else notes.on(connection, name)
        output.print_table(notes.table(listed), format, ["id", "at", "host", "serial", "text"])
        if not listed and format is Format.TEXT:
            output.note("no notes")
        return
    with editing(options.archive_location(db, inventory)) as connection:
        if remove is None:
            changed_note = notes.add(connection, name or "", " ".join(words or ()))
            outcome = f"; `inv note --remove {changed_note.id}` removes it"
        else:
            changed_note = notes.remove(connection, remove)
            outcome = f" was removed: {changed_note.text}"
    if format is not Format.TEXT:
        output.print_table(notes.table([changed_note]), format)
    output.note(f"note {changed_note.id} on {changed_note.host or changed_note.serial}{outcome}")
