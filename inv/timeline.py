"""A host's life, laid out for `inv history`."""

from itertools import groupby

from inv import output
from reports import changes, phrases, when
from reports.history import Life


def print_life(life: Life) -> None:
    events = [(life.first_seen, "", "first seen")]
    for at, found in groupby(life.changes, key=lambda item: item.first_seen):
        events += [(at, fold.field, phrases.change(fold)) for fold in changes.fold(found)]
    for outage in life.outages:
        tries = "1 try" if outage.tries == 1 else f"{outage.tries} tries"
        events.append((outage.first_failed, "", f"could not be read in {tries}: {outage.detail}"))
        events.insert(0, (outage.back_at, "", "back again"))
    events += [(life.last_seen, "", "last seen"), (life.retired_at, "", "retired")]
    dated = sorted(((at, field, text) for at, field, text in events if at), key=lambda event: event[0])
    output.print_columns(([when.local(at), field, text] for at, field, text in dated), wrap=False)
