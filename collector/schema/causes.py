"""The causes that the fields declare. Drift and the audit use them to group consequences."""

from collector.schema import DEVICE_SUBJECTS, fields

_FACTS = {name: field.fact for name, field in fields.all_fields().items()}
#: The docstring of `Fact` explains host_wide, sweeping and separates.
HOST_WIDE = {name for name, fact in _FACTS.items() if fact.host_wide} | {
    device.subject + kind
    for device in DEVICE_SUBJECTS
    if device.host_wide
    for kind in ("", " added", " removed")
}
SWEEPING = {name for name, fact in _FACTS.items() if fact.sweeping}
SEPARATES = {name: fields.find(fact.separates) for name, fact in _FACTS.items() if fact.separates}


def field_of(cause: str) -> str:
    """A cause without its kind of change: "dimm removed" gives "dimm"."""
    return cause.partition(" ")[0]
