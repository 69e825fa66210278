from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from collector.errors import InputError
from inv import completion, options
from inv.options import Exit, FormatOrNodeset

if TYPE_CHECKING:
    from reports.ledger import Request


class Severity(StrEnum):
    CRITICAL = "critical"
    WARNING = "warning"


def audit(
    hosts: options.Hosts = None,
    at: options.At = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="List all findings that were open at any time since then."),
    ] = None,
    by: options.By = None,
    severity: Annotated[
        Severity, typer.Option(help="Only findings of at least this severity.", case_sensitive=False)
    ] = Severity.WARNING,
    strict: Annotated[
        bool,
        typer.Option(
            "--strict", help="Also exit 1 if a host was never read, or a rule could not be checked."
        ),
    ] = False,
    new: Annotated[
        bool, typer.Option("--new", help="Only findings that the last run with --new did not list.")
    ] = False,
    pin: Annotated[
        str | None,
        typer.Option(
            metavar="HOST[@WHEN]",
            help="Do not audit; print a known-good host's values as an `expect:` block for the inventory.",
            autocompletion=completion.host,
        ),
    ] = None,
    everything: Annotated[
        bool,
        typer.Option(
            "--all", help="With --pin: print every field. Without this, a terminal shows only the main ones."
        ),
    ] = False,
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
              inv audit gpu017 --since 90d
              inv audit --pin gpu001
    Exit codes: 0 no finding; 2 bad input;
                1 a finding, or with --strict a check that could not be made.
    """
    from inv.render import audit as render
    from reports import ledger
    from reports.events import notes
    from reports.ledger import past
    from reports.selection import when

    if pin is not None:
        if hosts or by or new or strict or since or format in (FormatOrNodeset.CSV, FormatOrNodeset.NODESET):
            raise InputError(
                "--pin prints the `expect:` block of one host, as text or JSON; leave out HOSTS, --by,"
                " --new, --since and"
                " --strict"
            )
        _print_pinned(pin if at is None else f"{pin}@{at}", everything, format, inventory, db)
        return
    if everything:
        raise InputError("--all goes only with --pin")
    if new and (at is not None or since is not None):
        raise InputError("--new lists only findings that are open now; leave out --at and --since")
    if new and strict:
        raise InputError("--strict and --new cannot be used together; leave out one of them")
    if by and since is not None:
        raise InputError(
            "--since and --by cannot be used together, because past findings were made with the usual peers"
        )
    request = ledger.Request(hosts, at, by or ())
    if new:
        request = request._replace(fleet=options.current_fleet(db, inventory))
        _print_new(options.archive_location(db, inventory), request, severity, format)
    with options.reading(db, inventory, judges=True) as connection:
        start, _ = when.span(since, at, connection)
        listing = ledger.read(connection, request)
        if start:
            listing = past.with_past(connection, listing, start, with_retired=not hosts)
        host_notes = notes.by_host(connection, listing.until)
    if severity is Severity.CRITICAL:
        listing = listing.only_critical()
    failing = {finding.host for finding in listing.findings}
    if strict:
        failing.update(unchecked.host for unchecked in listing.unchecked)
    render.print_audit(listing, failing, host_notes, format, with_dates=start is not None)
    if format is not FormatOrNodeset.JSON:
        render.print_summary(listing)
    raise typer.Exit(Exit.FOUND if failing or listing.fabric else Exit.FINE)


def _print_pinned(
    host_at: str, everything: bool, format: FormatOrNodeset, inventory: Path | None, db: str | None
) -> None:
    """Print the `expect:` block of one host. `host_at` is `HOST` or `HOST@WHEN`."""
    from inv.render import audit as render
    from reports.audit import expectations
    from reports.selection import state

    with options.reading(db, inventory) as connection:
        host = state.of_host(connection, host_at)
        pinned = expectations.pin(host.known, expectations.per_host_arguments(connection))
    render.print_pinned(pinned, format, everything)


def _print_new(location: str, request: "Request", severity: Severity, format: FormatOrNodeset) -> NoReturn:
    """Do the work of `inv audit --new`, and exit.

    Print the findings that the last such run with the same options did not report. Then store what has been
    reported, for the next run.
    """
    from db.archive import open_existing
    from db.queries import announcements
    from inv.render import audit as render
    from inv.render import output
    from reports import ledger
    from reports.events import notes
    from reports.ledger import announcing

    is_critical_only = severity is Severity.CRITICAL
    reader = ",".join([*request.by, "--severity=critical"] if is_critical_only else request.by)
    with open_existing(location) as archive:
        ledger.update(archive, request.fleet)
        with archive.transaction() as connection:
            listing = ledger.read(connection, request)
            announced = announcements.load(connection, reader)
            host_notes = notes.by_host(connection)
        if is_critical_only:
            listing = listing.only_critical()
        news = announcing.new_findings(listing.findings, announced)
        fabric_news = announcing.new_findings(listing.fabric, announced)
        shown = replace(listing, findings=news, fabric=fabric_news)
        render.print_audit(shown, {row.host for row in news}, host_notes, format)
        output.confirm_delivery(has_news=bool(news or fabric_news))
        listed = [*listing.findings, *listing.fabric]
        known = announcing.after_report(listing, listed, announced, with_ids=not request.by)
        with archive.transaction(write=True) as connection:
            announcements.replace(connection, reader, known)
    raise typer.Exit(Exit.FOUND if news or fabric_news else Exit.FINE)
