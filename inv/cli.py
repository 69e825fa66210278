"""The command line: it registers the commands, and turns errors and signals into exit codes."""

import contextlib
import gc
import importlib
import io
import logging
import os
import signal
import sys
import traceback
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

import inv
from collector.errors import InputError
from inv import completion, launcher
from inv.commands import db
from inv.help import GROUPS, GroupedCommands
from inv.options import Exit
from inv.render import output

app = typer.Typer(
    cls=GroupedCommands,
    rich_markup_mode=None,  # Rich would take a range such as gpu[001-064] for markup.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name in chain(*GROUPS.values()):
    if name != "db":
        module = importlib.import_module(f"inv.commands.{name}")
        app.command(cls=getattr(module, "Command", None))(getattr(module, name))
app.add_typer(db.app, name="db")


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """The inventory of record for GPU fleets. `inv COMMAND --help` explains each.

    \b
    Examples: inv scan 'gpu[001-016]' --accept-new-keys
              inv status
              inv diff gpu016 gpu017
    Exit codes: 0 fine; 1 something was found; 2 bad input; 3 some hosts failed.
    """
    if version:
        print(f"inv {inv.__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help(), file=sys.stderr)
        raise typer.Exit(Exit.BAD_INPUT)


def main() -> NoReturn:
    """Run the program with the process's arguments, and exit with its status."""
    # Collect garbage seldom: records make little, and Python's default makes a large audit 20% slower.
    gc.set_threshold(200_000)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # The shell closed the stream, as with >&-.
            setattr(sys, name, Path(os.devnull).open("w"))  # noqa: SIM115
        stream = getattr(sys, name)
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if os.environ.keys() & {"_INV_COMPLETE", "_FLEETINV_COMPLETE"}:
        completion.rejoin_bash_words()
    # Under cron, the warning would be mailed every night.
    elif not {"--quiet", "-q", "--new"} & set(sys.argv):
        launcher.warn_if_shadowed()
    try:
        status = run(sys.argv[1:])
    except Exception:  # noqa: BLE001 - Python would exit 1, which here means that something was found
        status = Exit.BAD_INPUT
        with contextlib.suppress(OSError):
            traceback.print_exc()
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # Python would try again at its exit, and change the status.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    gc.freeze()  # This skips the garbage collection at exit.
    sys.exit(status)


@cache
def _command() -> Any:
    return typer.main.get_command(app)


class _Warnings(logging.Handler):
    """Prints the archive's logged warnings to stderr, as the commands print theirs."""

    def emit(self, record: logging.LogRecord) -> None:
        output.print_error(record.getMessage())


logging.getLogger("db").addHandler(_Warnings())


def run(arguments: list[str]) -> int:
    """Run one command, and return its exit code. Errors are printed as one line."""
    try:
        status = _command().main(arguments, standalone_mode=False)
        sys.stdout.flush()
    except InputError as error:
        output.print_error(str(error))
    except typer.TyperException as error:
        output.print_error(f"{error.format_message().rstrip('.')} (see --help)")
    except (KeyboardInterrupt, typer.Abort):
        return Exit.INTERRUPTED
    except SystemExit as error:
        # Typer ends a closed pipe with 1, which here would mean that something was found.
        if not isinstance(error.__context__, BrokenPipeError):
            raise
        return Exit.BROKEN_PIPE
    except OSError as error:
        if isinstance(error, BrokenPipeError):
            return Exit.BROKEN_PIPE
        output.print_error(f"{error.filename or 'cannot go on'}: {error.strerror}")
    else:
        return int(status or Exit.FINE)
    return Exit.BAD_INPUT
