import typer

from inv import options
from inv.options import Exit, TextOrJson
from inv.render import output


def status(
    hosts: options.Hosts = None,
    at: options.At = None,
    format: options.DocumentFormat = TextOrJson.TEXT,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Show on one screen what needs attention.

    Hosts that are down, findings, a week's incidents, rollouts, advisories and a day's changes.

    \b
    Examples: inv status
              inv status @h100
              inv status --at tuesday
    Exit codes: 0 nothing needs attention; 1 something does; 2 bad input.
    """
    from inv.render import news as render
    from reports.lookups import listings
    from reports.news import present

    # Without --at, the status itself lists the runs with doubtful dates.
    with options.reading(db, inventory, judges=True, checks_clock=at is not None) as connection:
        news = present.gather(connection, hosts, at)
        warning = listings.too_early(connection, at)
    render.print_status(news, format)
    if warning:
        output.note(warning)
    raise typer.Exit(Exit.FOUND if news.needs_attention else Exit.FINE)
