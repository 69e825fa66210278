"""What a rule's check returns."""

from dataclasses import dataclass
from typing import Any

from collector.schema import Record, Value


@dataclass(frozen=True)
class Fault:
    """What a rule's check finds. The engine adds the host and the rule, which makes it a finding."""

    field: str
    value: Value
    expected: Value
    components: tuple[str, ...] = ()
    detail: str | None = None
    #: The fields and rules whose findings on this host would explain this one.
    causes: tuple[str, ...] = ()
    #: True if `expected` is what the host had before.
    was: bool = False
    #: What is at fault, if other faults can have it in common. A host's faults of one origin are one finding.
    origin: str | None = None
    #: If set, the finding is new when one of these is, and not when its value changes.
    aspects: tuple[str, ...] = ()

    @classmethod
    def on(
        cls, record: Record, name: str, expected: Value, detail: str | None = None, **more: Any
    ) -> "Fault":
        """Return a fault in one attribute of a record."""
        place = record.ref.components
        detail = "; ".join(filter(None, (record.label(), detail))) or None
        return Fault(record.field_name(name), getattr(record, name), expected, place, detail, **more)
