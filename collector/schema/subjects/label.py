"""What the inventory says of a host, such as its rack."""

from collections.abc import Mapping
from typing import ClassVar

from collector.schema.facts import key, setting
from collector.schema.records import Entry, Snapshot, record


@record
class Label(Entry):
    """No host reports it, so it has no table: reports add it to a host's facts from an inventory."""

    subject: ClassVar = "label"
    table: ClassVar = "labels"
    open_prefix: ClassVar = "label"

    name: str = key("Its name in the inventory", "labels")
    value: str | None = setting(
        "A label that the inventory gives the host, such as label.rack", "labels", among_peers=False
    )

    @classmethod
    def all_of(cls, labels: Mapping[str, str]) -> Snapshot:
        """Return a record for each of a host's labels."""
        records = (cls(name=name, value=value) for name, value in labels.items())
        return {label.ref: label for label in records}

    def is_counted_in(self, facts: Snapshot) -> bool:
        return True
