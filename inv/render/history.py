"""A host's history, laid out for `inv history`."""

from datetime import datetime
from itertools import groupby

from inv.render import output
from reports import changes, phrases
from reports.changes.history import HostHistory
from reports.changes.parts import Arrival
from reports.rows import Cell
from reports.selection import when

MAX_STAYS_NAMED = 3


def print_history(history: HostHistory, with_outages: bool) -> None:
    events = [(history.first_seen, "", "first seen")]
    for at, found in groupby(history.changes, key=lambda item: item.first_seen):
        events += [(at, fold.field, phrases.change(fold)) for fold in changes.fold(found)]
    events += [(each.first_seen, each.subject, _earlier_slots(each)) for each in history.arrivals]
    for outage in history.outages if with_outages else ():
        tries = "1 try" if outage.tries == 1 else f"{outage.tries} tries"
        events.append((outage.first_failed, "", f"could not be read in {tries}: {outage.detail}"))
        events.insert(0, (outage.back_at, "", "back again"))
    events += [(history.last_seen, "", "last seen"), (history.retired_at, "", "retired")]
    dated = sorted(((at, field, text) for at, field, text in events if at), key=lambda event: event[0])
    output.print_lines([when.local(at), field, text] for at, field, text in dated)


def _earlier_slots(part: Arrival) -> str:
    if not part.earlier:
        return f"{part.id} had not been seen before, on any host"
    stays = [
        f"{stay['host']} {stay['component']} ({_day(stay['first_seen'])}..{_day(stay['last_seen'])})"
        for stay in part.earlier[-MAX_STAYS_NAMED:]
    ]
    rest = len(part.earlier) - len(stays)
    return f"{part.id} had been in {', '.join(stays)}" + (f" and {rest} more" if rest else "")


def _day(instant: Cell) -> str:
    assert isinstance(instant, datetime)
    return when.local(instant)[:10]
