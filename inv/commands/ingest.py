import contextlib
from pathlib import Path
from typing import Annotated

import typer

from collector.errors import HostError, InputError
from inv import options, output
from inv.options import Exit, TextOrJson


def ingest(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH",
            help="Captures, root folders, root tarballs or sysinfo.csv; - reads one.",
            readable=False,
        ),
    ],
    host: Annotated[
        str | None, typer.Option(metavar="NAME", help="[default: the hostname inside, else the file's name]")
    ] = None,
    at: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="When it was seen. [default: a capture's own time, else now]"),
    ] = None,
    format: options.DocumentFormat = TextOrJson.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Store captures, root folders, root tarballs or sysinfo.csv files.

    \b
    Example: inv ingest bundle.tar.gz --host gpu017 --at 2026-06-30
    Exit codes: 0 all stored; 3 some were refused; 2 all were, or bad input.
    """
    import migrations
    from collector.intake import Intake
    from db.writer import ScanWriter
    from inv import summary
    from reports import when

    intake = Intake(host, when.parse_past(at) if at is not None else None)
    fleet = options.current_fleet(db, inventory)
    stored: list[str] = []
    failed: dict[str, HostError] = {}
    refused: dict[str, str] = {}
    with contextlib.ExitStack() as stack:
        writer = None  # Bad input alone leaves no trace, not even an empty archive.
        for path in paths:
            try:
                entries = intake.read(path)
            except InputError as error:
                refused[str(path)] = str(error)
                output.note(f"{path}: {error}")
                continue
            if writer is None:
                archive = stack.enter_context(migrations.writing(options.archive_location(db, inventory)))
                writer = ScanWriter(archive, "ingest", fleet)
                known = {*writer.host_names(), *(fleet.hosts if fleet else ())}
            for entry in entries:
                name = intake.host(entry, known)
                if entry.source.doubt and at is None:
                    output.note(f"{path}: {entry.source.doubt}")
                if failure := writer.store(name, entry.at, entry.source.capture):
                    failed[name] = failure
                else:
                    stored.append(name)
        if writer:
            writer.finish()
            summary.print_run(writer.archive, writer.scan_id, stored, failed, format, refused)
    raise typer.Exit(Exit.of_run(len(stored), len(failed) + len(refused)))
