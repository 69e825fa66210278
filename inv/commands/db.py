import contextlib
import re
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from collector.errors import InputError
from inv import options
from inv.options import Exit, TextOrJson
from inv.render import output

app = typer.Typer(rich_markup_mode=None)


@app.callback()
def _db() -> None:
    """Look after the archive.

    \b
    Examples: inv db check
              inv db backup
    Exit codes: 0 fine; 1 check found damage; 2 bad input;
                3 merge left some hosts out.
    """


@app.command()
def upgrade(
    replay: Annotated[
        bool,
        typer.Option(
            "--replay",
            help="Rebuild every host's history from its stored captures, even if that is not needed.",
        ),
    ] = False,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Create the archive, or bring it up to this release.

    It makes a backup first. It can be interrupted and run again.

    \b
    Example: inv db upgrade --db /srv/inv/inventory.db
    Exit codes: 0 fine; 2 bad input.
    """
    import migrations
    from collector import normalize
    from db.archive import Archive, Schema
    from db.write import derivation
    from inv.render import progress
    from reports import ledger
    from reports.phrases import counted

    with Archive(options.archive_location(db, inventory), write=True) as archive:
        before = migrations.upgrade(archive)
        try:
            older_than = normalize.VERSION + 1 if replay else normalize.VERSION
            replayed = derivation.replay_all(archive, older_than, progress.of_replay())
        except KeyboardInterrupt:
            output.note("interrupted; the finished work is kept. Run `inv db upgrade` again to continue")
            raise
        ledger.update(archive)
    copy = migrations.backup_path(archive)
    upgraded = f"upgraded, after a backup to {copy.name}" if copy else "upgraded"
    done = {Schema.NONE: "created", Schema.OLDER: upgraded, Schema.CURRENT: "up to date"}[before]
    history = f"; rebuilt the history of {counted(replayed, 'host')}" if replayed else ""
    output.note(f"{archive.name}: {done}{history}")


@app.command()
def check(
    format: options.DocumentFormat = TextOrJson.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Check the archive for damage, and for a wrong history.

    \b
    Example: inv db check
    Exit codes: 0 no problem found; 1 it is damaged; 2 bad input.
    """
    from db.archive import Archive, Schema
    from db.maintenance.check import problems
    from reports.phrases import counted

    with Archive(options.archive_location(db, inventory), write=False) as archive:
        lines = list(problems(archive))
        is_empty = not lines and archive.current_schema() is Schema.NONE
    if format is TextOrJson.JSON:
        output.print_json({"problems": lines})
    else:
        output.print_lines([line] for line in lines)
        # A first scan that is killed at once leaves an empty file.
        fine = "empty; nothing is stored in it" if is_empty else "no problem found"
        output.note(f"{archive.name}: {counted(len(lines), 'problem') if lines else fine}")
    raise typer.Exit(Exit.FOUND if lines else Exit.FINE)


@app.command()
def backup(
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="FILE",
            help="The file or folder to write to. [default: beside the archive, with the time in its name]",
            readable=False,
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Copy the archive as it is at one moment, even during a scan.

    \b
    Example: inv db backup /backup/inv/
    Exit codes: 0 fine; 2 bad input, or it could not be written.
    """
    from db.archive import Archive
    from db.maintenance.backup import copy

    with Archive(options.archive_location(db, inventory), write=False) as archive:
        archive.require_content()
    if file is None or file.is_dir():
        file = (file or archive.path.parent) / f"{archive.path.name}.{datetime.now(UTC):%Y%m%dT%H%M%SZ}.bak"
    copy(archive.path, file, force)
    output.note(f"{archive.name}: backed up to {file}")


@app.command()
def merge(
    others: Annotated[
        list[str], typer.Argument(metavar="ARCHIVE", help="The archives to copy from. They are not changed.")
    ],
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Copy the observations of other archives into this one.

    It can be interrupted and run again.

    \b
    Example: inv db merge site2.db --db inventory.db
    Exit codes: 0 fine; 3 some of their hosts are damaged;
                2 all are, or bad input.
    """
    import migrations
    from collector import hostsets
    from db.archive import Archive
    from db.maintenance.merge import merge
    from migrations import upgraded_copy
    from reports import ledger
    from reports.phrases import counted

    with contextlib.ExitStack() as stack:
        sources = [stack.enter_context(Archive(other, write=False)) for other in others]
        for other in sources:
            other.require_content()
        archive = stack.enter_context(migrations.writing(options.archive_location(db, inventory), "merge"))
        if any(other.store.is_same(archive.store) for other in sources):
            raise InputError(f"{archive.name} is the archive itself; name another archive to merge into it")
        merged_count = damaged_count = 0
        for other in sources:
            with upgraded_copy.as_current(other) as source:
                merged = merge(archive, source.archive, source.damaged_hosts)
            taken = counted(merged.observations, "observation")
            output.note(f"{other.name}: merged {taken} of {counted(merged.hosts, 'host')}")
            for scan_id in merged.forgotten:
                output.note(
                    f"{other.name}: scan:{scan_id} was removed from that archive with `inv db forget`,"
                    " so it is now removed from this archive too"
                )
            if merged.damaged:
                output.note(
                    f"{other.name}: these hosts' data is damaged, and was not merged:"
                    f" {hostsets.fold(merged.damaged)}"
                )
            merged_count += merged.whole
            damaged_count += len(merged.damaged)
        ledger.update(archive)
    raise typer.Exit(Exit.of_run(merged_count, damaged_count))


@app.command()
def prune(
    before: Annotated[
        str, typer.Option(metavar="WHEN", help="Prune only the scans from before this time.")
    ] = "90d",
    retired: Annotated[
        bool, typer.Option("--retired", help="Also delete the hosts that were retired before then.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", "-n", help="Only say what would be dropped.")] = False,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Save space: of old nights with no change, keep only the time. No answer changes.

    \b
    Example: inv db prune --before 2026-01-01 --dry-run
    Exit codes: 0 fine; 2 bad input.
    """
    from collector import hostsets
    from db.archive import Archive, reading
    from db.maintenance.prune import prune
    from reports import ledger
    from reports.phrases import counted
    from reports.selection import when

    location = options.archive_location(db, inventory)
    with reading(location) as connection:
        limit = when.parse(before, connection).since
    with (
        Archive(location, write=not dry_run) as archive,
        contextlib.nullcontext() if dry_run else archive.alone("prune"),
    ):
        pruned = prune(archive, limit, retired, dry_run)
        if not dry_run:
            ledger.update(archive)
    hosts = f", with all data of {hostsets.fold(pruned.hosts)}" if pruned.hosts else ""
    verb = "would prune" if dry_run else "pruned"
    print(f"{verb} {counted(pruned.observations, 'observation')} from before {when.local(limit)}{hosts}")


Runs = Annotated[list[str], typer.Argument(metavar="scan:N", help="The runs, as `inv scans` lists them.")]


@app.command()
def forget(
    runs: Runs,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Drop scans or ingests, as if they had never happened.

    \b
    Example: inv db forget scan:12
    Exit codes: 0 fine; 2 bad input, or not confirmed.
    """
    import migrations
    from db.maintenance.forget import forget
    from db.queries import scans
    from reports import ledger
    from reports.phrases import counted
    from reports.selection import when

    numbers, location = _run_numbers(runs), _existing_archive(db, inventory)
    descriptions = []
    with migrations.writing(location) as archive, archive.transaction() as connection:
        for number in numbers:
            at = when.parse(f"scan:{number}", connection).until
            size = counted(scans.size(connection, number), "observation")
            descriptions.append(f"scan:{number} of {when.local(at)}, with {size}")
    description = "; ".join(descriptions)
    if not yes:
        print(f"Drop {description}, permanently? [y/N] ", end="", file=sys.stderr, flush=True)
        if not sys.stdin or sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise InputError("nothing was dropped; to confirm, answer y or add --yes")
    with migrations.writing(location, "forget") as archive:
        runs_with_same_files = forget(archive, numbers)
        ledger.update(archive)
    print(f"dropped {description}")
    for scan_id in sorted(runs_with_same_files):
        output.note(
            f"some of the same files were also ingested by scan:{scan_id}, so they stay in the archive"
        )


@app.command()
def bring_back(runs: Runs, inventory: options.Inventory = None, db: options.Db = None) -> None:
    """Restore runs that inv 0.2.0 set aside because of their dates.

    \b
    Example: inv db bring-back scan:12 scan:13
    Exit codes: 0 fine; 2 bad input.
    """
    import migrations
    from db.maintenance.set_aside import bring_back
    from reports import ledger

    numbers = _run_numbers(runs)
    with migrations.writing(_existing_archive(db, inventory), "bring-back") as archive:
        bring_back(archive, numbers)
        ledger.update(archive)
    print("brought back", ", ".join(f"scan:{number}" for number in numbers))
    output.note(
        "the kernel log lines of these runs were deleted when the runs were set aside. To get the lines back,"
        " run `inv db merge` with an older backup"
    )


def _run_numbers(runs: list[str]) -> list[int]:
    """Return the numbers of the runs that were named as scan:12, sorted and each once."""
    numbers = set()
    for run in runs:
        if not (match := re.fullmatch(r"(?:scan:)?([0-9]{1,18})", run)):
            raise InputError(f'"{run}": name the run as scan:12; `inv scans` lists them')
        numbers.add(int(match[1]))
    return sorted(numbers)


def _existing_archive(db: str | None, inventory: Path | None) -> str:
    """Return the archive's location, and raise an error if there is no archive there.

    Without this check, opening it for writing would create one.
    """
    from db.archive import Archive

    location = options.archive_location(db, inventory)
    with Archive(location, write=False) as archive:
        archive.require_content()
    return location
