"""Read counts of errors out of evidence: ABSENT where there is no such file, and None where it is unread."""

from collections.abc import Iterable

from collector.capture import Evidence
from collector.normalize.values import integer, search
from collector.schema import ABSENT, Absent

Count = int | Absent | None


def count(evidence: Evidence, path: str, label: str = "") -> Count:
    """The number in a file, or on its line that starts with `label`."""
    if path not in evidence.files:
        return None if evidence.failed(path) else ABSENT
    return integer(search(rf"^{label} *(\d+)$", evidence.files[path]))


def total(counts: Iterable[Count]) -> Count:
    """The sum of those that exist. A sum that lacked an unread count would seem to fall, and then to rise."""
    present = [each for each in counts if each is not ABSENT]
    numbers = [each for each in present if isinstance(each, int)]
    if len(numbers) < len(present):
        return None
    return sum(numbers) if numbers else ABSENT
