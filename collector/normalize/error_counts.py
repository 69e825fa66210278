"""Read counts of errors out of evidence: ABSENT where there is no such file, and None where it is unread."""

from collections.abc import Iterable

from collector.capture import Evidence
from collector.normalize.values import integer, search
from collector.schema import ABSENT, Absent

Count = int | Absent | None


def count(evidence: Evidence, path: str, label: str = "") -> Count:
    """Return the number in a file, or on its line that starts with `label`."""
    if path not in evidence.files:
        return None if evidence.failed(path) else ABSENT
    return integer(search(rf"^{label} *(\d+)$", evidence.files[path]))


def total(counts: Iterable[Count]) -> Count:
    """Return the sum of the counts that are not ABSENT, or None if any is unread.

    A sum that left out an unread count would seem to fall, and then to rise again.
    """
    present = [value for value in counts if value is not ABSENT]
    numbers = [value for value in present if isinstance(value, int)]
    if len(numbers) < len(present):
        return None
    return sum(numbers) if numbers else ABSENT
