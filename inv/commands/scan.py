from functools import partial
from typing import Annotated, Final, Literal

import typer

from collector.errors import InputError
from inv import options
from inv.options import Exit, TextOrJson
from inv.render import output

DEFAULT_WORKERS = 64
#: The choice of --via that leaves each host to the transport that the inventory gives it.
AS_LISTED: Final = "ssh"


def scan(
    hosts: options.Hosts = None,
    quiet: Annotated[
        bool, typer.Option("--quiet", "-q", help="Print only what is new since the last scan with --quiet.")
    ] = False,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Only the hosts whose last scan failed.")
    ] = False,
    accept_new_keys: Annotated[
        bool,
        typer.Option(
            "--accept-new-keys",
            help="Trust and record the SSH keys of unknown hosts. A changed key is still refused.",
        ),
    ] = False,
    replace_keys: Annotated[
        bool,
        typer.Option(
            "--replace-keys",
            help="Accept the changed SSH keys of HOSTS. Use this after you have reinstalled them.",
        ),
    ] = False,
    shard: Annotated[
        str | None,
        typer.Option(metavar="K/N", help="Split the hosts into N parts, and scan only part number K."),
    ] = None,
    via: Annotated[
        Literal["ssh", "slurm"],
        typer.Option(help="How to reach hosts: `ssh` uses the inventory's settings, and `slurm` uses srun."),
    ] = AS_LISTED,
    opt_in: options.With = None,
    workers: Annotated[
        int, typer.Option(min=1, max=4096, metavar="N", help="How many hosts to read at once.")
    ] = DEFAULT_WORKERS,
    format: options.DocumentFormat = TextOrJson.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Probe the fleet and store it.

    \b
    Examples: inv scan 'gpu[001-016]' --accept-new-keys
              inv scan @mi300x 'login[1-2]'
              inv scan --quiet    # in cron, which then mails only news
              sinfo -hNo %N | inv scan -i -
    Exit codes: 0 all hosts stored; 3 some failed;
                2 all failed, bad input, or a scan is running.
    """
    import migrations
    from collector.scan import walking
    from collector.scan.fanout import FanOut
    from collector.scan.transport import ScanSettings
    from db.write.writer import ScanWriter
    from inv.render import news
    from inv.render import scan as render
    from inv.scanning import scan_run, scan_targets
    from inv.scanning.known_serials import known_serial
    from reports import ledger
    from reports.news import run_outcome

    if replace_keys and not hosts:
        raise InputError("name the hosts that were reinstalled: inv scan HOSTS --replace-keys")
    choice = scan_targets.ScanTargets(hosts or (), inventory, retry_failed, shard)
    if not quiet:
        for warning in choice.warnings():
            output.note(warning)
    location = options.archive_location(db, inventory)
    serial_of = partial(known_serial, location)
    settings = ScanSettings(workers, list(map(str, opt_in or ())), accept_new_keys, replace_keys, serial_of)
    new_fan_out = partial(FanOut, settings, None if via == AS_LISTED else via)
    fan_out = new_fan_out()
    with migrations.writing(location, "scan", str(choice.shard) if choice.shard else None) as archive:
        chosen = choice.targets(archive)
        ledger.update_after_upgrade(archive)
        writer = ScanWriter(archive, "scan", choice.fleet)
        observations = fan_out.scan(
            chosen, writer.stored_digests(target.name for target in chosen), writer.log_cursors()
        )
        run = scan_run.store(writer, observations, len(chosen), choice.inventory, quiet)
        for fabric in choice.fabrics(chosen):
            scan_run.store_walk(
                writer, walking.walk(fabric, choice.inventory.targets, run.failed, new_fan_out)
            )
        writer.finish()
        ledger.update(archive, may_postpone=not quiet)
        if quiet:
            news.print_news(archive, format)
        else:
            render.print_sudo_refusals(run.without_root)
            render.print_lost_records(run.lost_records)
            outcome = run_outcome.gather(archive, writer.scan_id, run.stored, run.failed, refused={})
            render.print_run(outcome, archive.name, format)
    raise typer.Exit(Exit.of_run(len(run.stored), len(run.failed)))
