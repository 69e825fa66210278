import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from collector.clock import SLACK, remark_on
from collector.errors import HostError, InputError
from inv import options
from inv.options import Exit, TextOrJson
from inv.render import output

if TYPE_CHECKING:
    from collector.ingest.batch import Accepted, AcceptedWalk
    from db.write.writer import ScanWriter


def ingest(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH",
            help="Captures, spool folders, root folders and tarballs, sos reports, NVIDIA's bug reports,"
            " kernel logs, Redfish mockups, node lists of Slurm and Kubernetes,"
            " sysinfo.csv, or the output of nvidia-smi -q, amd-smi static, ibnetdiscover, clush or pdsh;"
            " - is standard input.",
            readable=False,
        ),
    ],
    host: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The host that the files describe. [default: the hostname inside, else the file's name]",
        ),
    ] = None,
    fabric: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help=(
                "For ibnetdiscover's output: the fabric's name. [default:"
                " the known fabric that has these switches]"
            ),
        ),
    ] = None,
    at: Annotated[
        str | None,
        typer.Option(
            metavar="WHEN", help="When the data was collected. [default: the file's own time, else now]"
        ),
    ] = None,
    format: options.DocumentFormat = TextOrJson.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Store what files say of hosts and fabrics.

    \b
    Examples: inv ingest bundle.tar.gz --host gpu017 --at 2026-06-30
              inv probe --script | clush -w @gpu python3 - | inv ingest -
    Exit codes: 0 all stored; 3 some were refused; 2 all were, or bad input.
    """
    import migrations
    from collector.ingest.batch import AcceptedWalk, Batch, RefusedFile, by_name
    from collector.ingest.reader import FailedHost, Input
    from db.queries.former_names import Forwarding
    from db.write.write_queue import WriteQueue
    from db.write.writer import ScanWriter
    from inv.render import scan as render
    from inv.scanning.known_serials import known_serial
    from reports import ledger
    from reports.news import run_outcome
    from reports.selection import when

    batch = Batch(host, when.parse_past(at) if at is not None else None, fabric)
    fleet = None
    if loaded := options.current_inventory(db, inventory):
        fleet = loaded.fleet
        for warning in loaded.warnings:
            output.note(warning)

    def serial_of(name: str) -> str | None:
        return known_serial(options.archive_location(db, inventory), name)

    failed: dict[str, HostError] = {}
    refused: dict[str, str] = {}
    walks: list[AcceptedWalk] = []
    with contextlib.ExitStack() as stack, contextlib.ExitStack() as queue_stack:
        writer = None  # The archive is opened only once a file is accepted, so that bad input creates none.
        for entry in batch.read(Input(path, serial_of=serial_of) for path in paths):
            if isinstance(entry, RefusedFile):
                refused[str(entry.path)] = entry.detail
                output.note(f"{entry.path}: {entry.detail}")
                continue
            if writer is None:
                archive = stack.enter_context(migrations.writing(options.archive_location(db, inventory)))
                ledger.update_after_upgrade(archive)
                writer = ScanWriter(archive, "ingest", fleet)
                names = {*writer.host_names(), *(fleet.hosts if fleet else ())}
                with archive.transaction() as connection:
                    known, forwarding = by_name(names), Forwarding(connection, names)
                queue = queue_stack.enter_context(WriteQueue(writer))
            if isinstance(entry, AcceptedWalk):
                walks.append(entry)
                continue
            if isinstance(entry, FailedHost):
                # The failure is not stored, because a label in clush's or pdsh's output may not be a host.
                failed[entry.host] = entry.error
                continue
            _print_warnings(entry, is_time_given=at is not None)
            observation = batch.observation(entry, known)
            taken_at = observation.at if at is None else None
            queue.put(observation._replace(host=host or forwarding.host(observation.host, taken_at)))
        if writer is None:
            raise typer.Exit(Exit.of_run(0, len(refused)))
        queue_stack.close()
        if options.ignores_inventory(db, inventory):
            output.note(options.UNUSED_INVENTORY)
        failed |= queue.failed | queue.failed_apart
        stored = [*queue.stored, *queue.stored_apart]
        walk_count = _store_walks(writer, walks, refused)
        writer.finish()
        ledger.update(writer.archive, may_postpone=not walks)
        outcome = run_outcome.gather(writer.archive, writer.scan_id, stored, failed, refused)
        render.print_run(outcome, writer.archive.name, format)
    raise typer.Exit(Exit.of_run(len(stored) + walk_count, len(failed) + len(refused)))


def _print_warnings(entry: "Accepted", is_time_given: bool) -> None:
    """Print the warnings about a file that is stored in spite of them."""
    from reports.selection import when

    if entry.file_capture.time_warning and not is_time_given:
        output.note(f"{entry.path}: {entry.file_capture.time_warning}")
    for warning in entry.file_capture.warnings:
        output.note(f"{entry.path}: {warning}")
    if entry.claimed_at and abs(entry.claimed_at - entry.at) > SLACK:
        remark = remark_on(entry.claimed_at)
        output.note(
            f"{entry.path}: {remark}, which cannot be right,"
            f" so the capture is stored with the time {when.local(entry.at)}"
        )


def _store_walks(writer: "ScanWriter", walks: list["AcceptedWalk"], refused: dict[str, str]) -> int:
    """Store outputs of `ibnetdiscover` ("walks") in order of time, and return how many were stored.

    The path of each one that cannot be stored is added to `refused`, with the reason.
    """
    stored_count = 0
    for path, result in sorted(walks, key=lambda walk: walk.result.at):
        try:
            writer.store_walk(result)
            stored_count += 1
        except InputError as error:
            refused[str(path)] = str(error)
            output.note(f"{path}: {error}")
    return stored_count
