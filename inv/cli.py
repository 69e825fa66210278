"""The command line: its commands, and how each way of ending becomes an exit code."""

import gc
import io
import os
import signal
import sys
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

import inv
from collector.errors import InputError
from inv import completion, launcher
from inv.commands import (
    audit,
    count,
    db,
    diff,
    drift,
    explain,
    export,
    fields,
    history,
    hosts,
    ingest,
    probe,
    report,
    scan,
    scans,
    show,
    topo,
)
from inv.options import Exit
from inv.render import output

app = typer.Typer(
    rich_markup_mode=None,  # Or gpu[001-064] would be taken for markup.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    scan.scan,
    probe.probe,
    ingest.ingest,
    hosts.hosts,
    scans.scans,
    show.show,
    topo.topo,
    diff.diff,
    drift.drift,
    audit.audit,
    count.count,
    history.history,
    explain.explain,
    export.export,
    report.report,
    fields.fields,
):
    app.command(cls=export.Command if command is export.export else None)(command)
app.add_typer(db.app, name="db")


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """The inventory of record for GPU fleets: what is in every node, what differs, and what changed.

    \b
    Examples: inv scan 'gpu[001-016]' --accept-new-keys
              inv audit
              inv diff gpu016 gpu017
              inv drift --since tuesday
              inv count gpu.driver_version host.reboot_pending
              inv diff --help
    Exit codes: 0 fine; 1 something was found; 2 bad input;
                3 some hosts failed.
    """
    if version:
        print(f"inv {inv.__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help(), file=sys.stderr)
        raise typer.Exit(Exit.BAD_INPUT)


def main() -> NoReturn:
    # Imports and a fleet's records make many objects and little garbage. Searching them costs a third.
    # Only the commands that write run long enough for garbage to matter.
    gc.set_threshold(200_000 if {"scan", "ingest", "db"} & set(sys.argv) else 0)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # Closed, as by >&-.
            setattr(sys, name, Path(os.devnull).open("w"))  # noqa: SIM115
        stream = getattr(sys, name)
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if os.environ.keys() & {"_INV_COMPLETE", "_FLEETINV_COMPLETE"}:
        completion.mend_bash_words()
    elif not {"--quiet", "-q", "--new"} & set(sys.argv):  # Or cron would mail it every night.
        launcher.warn_if_shadowed()
    status = run(sys.argv[1:])
    gc.freeze()  # Nor need they be searched on the way out.
    sys.exit(status)


@cache
def _command() -> Any:
    return typer.main.get_command(app)


def run(arguments: list[str]) -> int:
    try:
        status = _command().main(arguments, standalone_mode=False)
        sys.stdout.flush()
    except InputError as error:
        output.complain(str(error))
    except typer.TyperException as error:
        output.complain(f"{error.format_message().rstrip('.')} (see --help)")
    except (KeyboardInterrupt, typer.Abort):
        return Exit.INTERRUPTED
    except SystemExit as error:
        # Typer ends a closed pipe with 1, which here would mean that something was found.
        if not isinstance(error.__context__, BrokenPipeError):
            raise
        return Exit.BROKEN_PIPE
    except OSError as error:
        # What could not be written must not be tried again on the way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return Exit.BROKEN_PIPE
        output.complain(f"{error.filename or 'cannot go on'}: {error.strerror}")
    else:
        return int(status or Exit.FINE)
    return Exit.BAD_INPUT
