from typing import Annotated, Literal

import typer

from collector.errors import InputError
from inv import options, output
from inv.options import Exit, TextOrJson

DEFAULT_WORKERS = 64


def scan(
    hosts: options.Hosts = None,
    quiet: Annotated[
        bool, typer.Option("--quiet", "-q", help="Print only news since the last quiet scan.")
    ] = False,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Only the hosts that failed in the last scan.")
    ] = False,
    accept_new_keys: Annotated[
        bool,
        typer.Option("--accept-new-keys", help="Trust and record unknown host keys; never changed ones."),
    ] = False,
    replace_keys: Annotated[
        bool,
        typer.Option("--replace-keys", help="Take the new keys of the HOSTS named, which were reinstalled."),
    ] = False,
    shard: Annotated[
        str | None, typer.Option(metavar="K/N", help="Only the K-th of N shares of the hosts.")
    ] = None,
    via: Annotated[
        Literal["ssh", "slurm"], typer.Option(help="Reach hosts as the inventory says, or with srun.")
    ] = "ssh",
    opt_in: options.With = None,
    workers: Annotated[
        int, typer.Option(min=1, max=4096, metavar="N", help="Hosts at once.")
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
    from collector.fanout import fan_out
    from collector.inventory import document, load, selection
    from collector.shards import Shard
    from collector.transport.host_keys import Trust
    from collector.transport.ssh import Ssh
    from db import observations
    from db.writer import ScanWriter
    from inv import scanning, summary

    if replace_keys and not hosts:
        raise InputError("name the hosts that were reinstalled: inv scan HOSTS --replace-keys")
    share = Shard.parse(shard) if shard is not None else None
    path = inventory or options.DEFAULT_INVENTORY
    is_needed = inventory or path.exists() or not (hosts or retry_failed)
    loaded = load.load(path) if is_needed else load.of_names([])
    targets = selection.targets(loaded, hosts or ())
    for warning in () if quiet else [*loaded.warnings, *scanning.strangers(loaded, targets)]:
        output.note(warning)
    nodes = None
    if via == "slurm":
        from collector.slurm import cluster
        from collector.slurm import fanout as slurm_fanout

        nodes = cluster.nodes()
    location = options.archive_location(db, inventory)
    with migrations.writing(location, "scan", str(share) if share else None) as archive:
        if retry_failed:
            with archive.transaction() as connection:
                # The last scan may have been another shard's.
                find = observations.failed_at_last_try if share else observations.failed_in_last_scan
                targets = scanning.retried(loaded, targets if hosts else None, find(connection))
        targets = [target for target in targets if share is None or share.has(target.name)]
        # A list that is made for one run says nothing of the fleet's groups and waivers.
        writer = ScanWriter(archive, "scan", loaded.fleet if is_needed and path != document.STDIN else None)
        trust = Trust.REPLACE if replace_keys else Trust.NEW if accept_new_keys else Trust.KNOWN
        held = writer.held(target.name for target in targets)
        extras = list(map(str, opt_in or ()))
        if nodes is None:
            results = fan_out(targets, held, workers, Ssh(trust, accept_new_keys), extras)
        else:
            results = slurm_fanout.fan_out(targets, held, workers, nodes, extras)
        run = scanning.store(writer, results, len(targets), loaded, quiet)
        writer.finish()
        if quiet:
            summary.print_news(archive, format)
        else:
            summary.print_refusals(run.without_root)
            summary.print_run(archive, writer.scan_id, run.stored, run.failed, format)
    raise typer.Exit(Exit.of_run(len(run.stored), len(run.failed)))
