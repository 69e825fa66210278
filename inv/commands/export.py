import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from collector.errors import InputError
from collector.records import SUBJECTS
from inv import options, output


class FileFormat(StrEnum):
    CSV = "csv"
    JSON = "json"


def export(
    table: Annotated[
        str,
        typer.Argument(
            metavar="TABLE",
            help=", ".join(subject.table for subject in SUBJECTS)
            + ", changes or sysinfo; or, of one host, agent-info or capture.",
        ),
    ],
    hosts: options.Hosts = None,
    at: options.At = None,
    format: Annotated[
        FileFormat | None,
        typer.Option("--format", help="[default: json for a FILE that ends in .json, else csv]"),
    ] = None,
    file: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="[default: stdout]", readable=False)
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Passing readings too, such as counters.")
    ] = False,
    redact: Annotated[
        bool, typer.Option("--redact", help="Replace a capture's names, serials and ids.")
    ] = False,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Write a table for other tools.

    \b
    Examples: inv export gpus --at 2026-06-30 > gpus.csv
              inv export capture gpu017 --redact -o bug.json
    Exit codes: 0 fine; 2 bad input.
    """
    from db.archive import reading
    from reports import exports

    as_json = format is FileFormat.JSON or (format is None and file is not None and file.suffix == ".json")
    request = exports.Request(table, hosts, at, as_json, everything, redact)
    with reading(options.archive_location(db, inventory)) as connection:
        found = exports.gather(connection, request)
    text = exports.render(found, request)
    if file is None or file == Path("-"):
        output.write_data(text)
    else:
        _replace(file, text)


def _replace(file: Path, text: str) -> None:
    """A reader sees the old file or the new, never a part of one."""
    try:
        if file.exists() and not file.is_file():  # /dev/stdout, or a pipe
            file.write_text(text, encoding="utf-8")
            return
        target = file.resolve()
        if target.exists():
            with target.open("rb") as old:
                if old.read(16) == b"SQLite format 3\0":
                    raise InputError(f"{file}: this is a database, and will not be overwritten")
        draft = target.with_name(f".{target.name}.{os.getpid()}")
        try:
            draft.write_text(text, encoding="utf-8")
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from error
