"""What a rule's check returns."""

from dataclasses import dataclass
from datetime import datetime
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
    #: The thing at fault, if other faults can share it. A host's faults with the same origin become one
    #: finding.
    origin: str | None = None
    #: What distinguishes this fault from others of the same rule, field and device: a port's number, an Xid,
    #: or the ids of advisories. Each aspect has a lifetime of its own.
    aspects: tuple[str, ...] = ()
    #: The number of parts that it is about, if it cannot name them.
    unnamed_parts: int = 0
    #: When it happened, if no change of a field shows that.
    happened_at: datetime | None = None
    #: The boot that it belongs to, if a reboot ends it. In another boot, the same fault is a new finding.
    boot_id: str | None = None

    @classmethod
    def on(
        cls, record: Record, name: str, expected: Value, detail: str | None = None, **more: Any
    ) -> "Fault":
        """Return a fault in the attribute `name` of a record. `more` sets other attributes of the fault."""
        components = record.ref.components
        detail = "; ".join(filter(None, (record.label(), detail))) or None
        if record.ref.part and not record.open_prefix:
            more.setdefault("aspects", (record.ref.part,))
        return Fault(record.field_name(name), getattr(record, name), expected, components, detail, **more)
