import sys
from typing import Annotated

import typer

from collector.errors import InputError
from inv import completion, options
from inv.options import Exit, Format


def audit(
    hosts: options.Hosts = None,
    at: options.At = None,
    by: options.By = None,
    new: Annotated[
        bool, typer.Option("--new", help="Only what the last run with --new did not have.")
    ] = False,
    pin: Annotated[
        str | None,
        typer.Option(
            metavar="HOST[@WHEN]",
            help="Print instead the expect: block of a known-good host.",
            autocompletion=completion.host,
        ),
    ] = None,
    format: options.TableFormat = Format.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Find outliers, broken expectations and unhealthy hardware.

    \b
    Examples: inv audit
              inv audit @mi300x --by rack
              inv audit --pin gpu001
    Exit codes: 0 no finding; 1 some; 2 bad input.
    """
    from db.archive import editing
    from inv.render import audit as render
    from reports.audit import audit, expectations, new_findings
    from reports.selection import state

    if pin is not None:
        if hosts or by or new or format is Format.CSV:
            raise InputError(
                "--pin prints one host's block, and goes with neither HOSTS, --by, --new nor CSV"
            )
        with options.reading(db, inventory) as connection:
            host = state.of_host(connection, pin + (f"@{at}" if at is not None else ""))
            pinned = expectations.pin(host.known, expectations.per_host_arguments(connection))
        render.print_pinned(pinned, format)
        return
    if new and at is not None:
        raise InputError("--new is about the present, and does not go with --at")
    fleet = options.current_fleet(db, inventory)
    with options.reading(db, inventory) as connection:
        found = audit(connection, hosts, at, by or (), fleet)
        findings = new_findings.unreported(connection, found, by or ()) if new else found.findings
    render.print_audit(found, findings, format, only_findings=new)
    if new:
        # If the output cannot be written, fail before the findings are marked as reported.
        sys.stdout.flush()
        with editing(options.archive_location(db, inventory)) as connection:
            new_findings.mark_reported(connection, found, by or ())
    raise typer.Exit(Exit.FOUND if findings else Exit.FINE)
