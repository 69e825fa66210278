import sys
from typing import Annotated

import typer

from collector.errors import InputError
from inv import completion, options
from inv.options import Exit, Format
from inv.render import output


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
    from db.archive import editing, reading
    from inv.render import audit as verdicts
    from reports.audit import audit, new_findings

    location = options.archive_location(db, inventory)
    if pin is not None:
        if hosts or by or new or format is Format.CSV:
            raise InputError(
                "--pin prints one host's block, and goes with neither HOSTS, --by, --new nor CSV"
            )
        _pin(location, pin + (f"@{at}" if at is not None else ""), format)
        return
    if new and at is not None:
        raise InputError("--new is about the present, and does not go with --at")
    fleet = options.current_fleet(db, inventory)
    with reading(location) as connection:
        found = audit(connection, hosts, at, by or (), fleet)
        findings = new_findings.unreported(connection, found, by or ()) if new else found.findings
    verdicts.print_audit(found, findings, format, only_findings=new)
    if new:
        sys.stdout.flush()  # What could not be delivered is still new.
        with editing(location) as connection:
            new_findings.mark_reported(connection, found, by or ())
    raise typer.Exit(Exit.FOUND if findings else Exit.FINE)


def _pin(location: str, host: str, format: Format) -> None:
    from db.archive import reading
    from reports.audit import expectations
    from reports.selection import state

    with reading(location) as connection:
        pinned = expectations.pin(
            state.of_host(connection, host).known, expectations.own_arguments(connection)
        )
    if format is Format.JSON:
        output.print_json({"expect": pinned})
    else:
        output.write_data(expectations.as_yaml(pinned))
