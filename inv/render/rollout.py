"""Rollouts, laid out for `inv rollout`."""

from collections.abc import Sequence

from collector import hostsets
from db.queries import Connection
from inv.options import Format, FormatOrNodeset
from inv.render import output
from reports import rollouts
from reports.audit.progress import Progress, State
from reports.ledger.listing import Listing
from reports.phrases import counted
from reports.rollouts import Side


def print_rollouts(
    connection: Connection,
    chosen: Sequence[Progress],
    listing: Listing,
    only: Sequence[State],
    format: FormatOrNodeset,
) -> None:
    """Print some rollouts, naming only the hosts that are in one of the states in `only`."""
    if format is FormatOrNodeset.JSON:
        output.print_json({"rollouts": [_document(connection, rollout, listing, only) for rollout in chosen]})
    elif format is FormatOrNodeset.CSV:
        output.print_table(rollouts.table(chosen, only), Format.CSV)
    elif format is FormatOrNodeset.TEXT:
        for rollout in chosen:
            _print_rollout(connection, rollout, listing, only)
        if not chosen:
            output.note("no rollout is declared in the inventory, and inv has detected none in the history")
    elif hosts := {host for rollout in chosen for state in only for host in rollout.with_state(state)}:
        print(hostsets.fold(hosts))


def _document(
    connection: Connection, rollout: Progress, listing: Listing, only: Sequence[State]
) -> dict[str, object]:
    """Return a rollout for JSON output, with the hosts of the states in `only`.

    It also has the numbers of incidents and findings on the upgraded hosts, and on the rest.
    """
    other_states: dict[str, object] = {state.value: [] for state in State if state not in only}
    new, rest = rollouts.sides(connection, rollout, listing)
    sides = {"upgraded": new.document(), "rest": rest.document()}
    return rollouts.document(rollout, listing) | other_states | sides


def _print_rollout(
    connection: Connection, rollout: Progress, listing: Listing, only: Sequence[State]
) -> None:
    """Print one rollout: its progress, its hosts by state, and the faults with each version."""
    name = rollout.plan.name
    output.print_lines([[f"{name}: {rollouts.targets(rollout)}" if rollout.is_declared else name]])
    output.print_lines([[rollouts.headline(rollout, listing)]], indent="  ")
    rows = [
        [rollouts.WORDS[state], hostsets.fold(hosts)]
        for state in only
        if (hosts := rollout.with_state(state))
    ]
    new, rest = rollouts.sides(connection, rollout, listing)
    if new.host_days:
        rows += [["with the new version", _side(new)], ["with the old version", _side(rest)]]
    output.print_lines(rows, indent="  ")
    print()


def _side(side: Side) -> str:
    """Describe the faults on either the upgraded hosts of a rollout or the others.

    For example: "40 host-days, 2 incidents (0.05 a host-day), 0 new findings".
    """

    def rated(count: int, noun: str) -> str:
        rate = side.per_host_day(count)
        return counted(count, noun) + (f" ({rate:.2g} a host-day)" if rate and round(side.host_days) else "")

    counts = rated(side.incidents, "incident"), rated(side.findings, "new finding")
    return ", ".join([counted(round(side.host_days), "host-day"), *counts])
