"""Find the model of each part that was added or removed, so that equal parts can be reported together."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from collector.schema import DEVICE_SUBJECTS, Device
from db.queries import Connection, observations, subjects
from db.queries.changes import HostChange

#: The arrival or removal of a part: the host, the part's subject and component, "added" or "removed", and the
#: time.
Event = tuple[str, str, str | None, str, datetime | None]


def with_models(connection: Connection, changes: Sequence[HostChange]) -> list[HostChange]:
    """Return the changes, with `model` set on added or removed parts if there are several of one kind.

    A report can then show, for example, eight new GPUs of one model on one line.
    """
    models: dict[Event, str] = {}
    for subject in DEVICE_SUBJECTS:
        hosts = [
            host_change.host
            for host_change in changes
            if host_change.change.field == subject.subject and host_change.change.kind in ("added", "removed")
        ]
        if len(hosts) > 1:
            models |= _models(connection, subject, set(hosts))
    if not models:
        return list(changes)
    return [_with_model(host_change, models) for host_change in changes]


def _with_model(host_change: HostChange, models: dict[Event, str]) -> HostChange:
    """Return a change with the model of the added or removed part, if `models` has it."""
    change = host_change.change
    model = models.get(
        (host_change.host, change.field, change.component, change.kind, host_change.first_seen)
    )
    return replace(host_change, model=model) if model else host_change


def _models(connection: Connection, subject: type[Device], hosts: set[str]) -> dict[Event, str]:
    """Return the model of each device of one kind that these hosts have had.

    The key is (host, kind of device, address, "added" or "removed", time), so that it can be found from a
    change. The model is the device's description without ids such as the serial number.
    """
    host_ids = observations.host_ids(connection, hosts).values()
    left_out = *subject.keys, *subject.ids, *subject.counters()
    without_ids = [name for name in subject.stored() if name not in left_out]
    models: dict[Event, str] = {}
    for host, record, start, end in subjects.versions_on_hosts(connection, subject, host_ids, without_ids):
        component = record.ref.component
        models[host, subject.subject, component, "added", start] = record.describe()
        models[host, subject.subject, component, "removed", end] = record.describe()
    return models
