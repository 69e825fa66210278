from enum import StrEnum
from typing import Annotated

import typer

from collector.errors import InputError
from inv import completion, options
from inv.options import Exit, FormatOrNodeset


class Severity(StrEnum):
    CRITICAL = "critical"
    WARNING = "warning"


def audit(
    hosts: options.Hosts = None,
    at: options.At = None,
    by: options.By = None,
    severity: Annotated[
        Severity, typer.Option(help="Only findings that are at least this grave.", case_sensitive=False)
    ] = Severity.WARNING,
    strict: Annotated[
        bool, typer.Option("--strict", help="Fail also for a host never read, or a rule not checked.")
    ] = False,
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
    format: options.HostsFormat = FormatOrNodeset.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Find unhealthy hardware, broken expectations and outliers.

    \b
    Examples: inv audit
              inv audit @mi300x --by rack
              inv audit --severity critical --format nodeset
              inv audit --strict 'gpu[065-128]'
              inv audit --pin gpu001
    Exit codes: 0 no finding; 1 some, or a gap with --strict; 2 bad input.
    """
    from db.archive import editing
    from inv.render import audit as render
    from inv.render import output
    from reports import notes
    from reports.audit import audit, expectations, new_findings
    from reports.selection import state

    if pin is not None:
        if hosts or by or new or strict or format in (FormatOrNodeset.CSV, FormatOrNodeset.NODESET):
            raise InputError(
                "--pin prints one host's block, as text or JSON, and goes with neither HOSTS, --by, --new"
                " nor --strict"
            )
        with options.reading(db, inventory) as connection:
            host = state.of_host(connection, pin + (f"@{at}" if at is not None else ""))
            pinned = expectations.pin(host.known, expectations.per_host_arguments(connection))
        render.print_pinned(pinned, format)
        return
    if new and at is not None:
        raise InputError("--new is about the present, and does not go with --at")
    if new and strict:
        raise InputError("--strict is about all that stands, and does not go with --new")
    fleet, view = options.current_fleet(db, inventory), by or []
    with options.reading(db, inventory) as connection:
        found = audit(connection, hosts, at, by or (), fleet)
        if severity is Severity.CRITICAL:
            found, view = found.only_critical(), [*view, "--severity=critical"]
        findings = new_findings.unreported(connection, found, view) if new else found.findings
        own_notes = notes.by_host(connection, found.state.until)
    failing = {each.host for each in findings} | {gap.host for gap in found.unchecked if strict}
    render.print_audit(found, findings, failing, own_notes, format, only_findings=new)
    if new:
        output.confirm_delivery(has_news=bool(findings))
        with editing(options.archive_location(db, inventory)) as connection:
            new_findings.mark_reported(connection, found, view)
    raise typer.Exit(Exit.FOUND if failing else Exit.FINE)
