"""Replace the ids in a BMC's evidence. Its BIOS settings and its log are left out entirely."""

import re
from collections.abc import Callable, Iterable

from collector.capture import Evidence
from collector.normalize.values import identifier
from collector.redfish import evidence

SECTIONS = (evidence.SYSTEMS, evidence.CHASSIS, evidence.FIRMWARE, evidence.FAULTS)
_IDS = ("SerialNumber", "SKU", "UUID")
#: People may have put a host's name or address in these.
_LABELS = ("Name", "Description")


def ids(sections: Iterable[Evidence]) -> re.Pattern[str]:
    """Return a pattern that matches the BMC's serials and UUIDs. Some BMCs repeat them in names and paths."""
    resources = (evidence.parse(text) for section in sections for text in section.files.values())
    id_values = {resource[name] for resource in resources for name in _IDS if identifier(resource.get(name))}
    alternatives = "|".join(map(re.escape, sorted(id_values, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?i)(?<![^\W_])(?:{alternatives})(?![^\W_])")


def redact(
    section: Evidence,
    id_pattern: re.Pattern[str],
    stand_in: Callable[[str], int],
    hide_names: Callable[[str], str],
) -> Evidence:
    """Return a copy of a BMC's section with its serials, UUIDs and host names replaced.

    `id_pattern` matches the serials and UUIDs. `stand_in` gives equal numbers for equal ids, and `hide_names`
    takes the host's names out of a text.
    """

    def hide_ids(text: str) -> str:
        return id_pattern.sub(lambda match: f"SERIAL{stand_in(match[0].lower()):06d}", text)

    def redact_resource(text: str) -> str:
        labels = {name: hide_names(label) for name, label in evidence.parse(text).items() if name in _LABELS}
        return hide_ids(evidence.lines(evidence.parse(text) | labels))

    return Evidence(
        section.status,
        section.reason and hide_ids(section.reason),
        files={hide_ids(path): redact_resource(text) for path, text in section.files.items()},
        dirs={hide_ids(path): list(map(hide_ids, names)) for path, names in section.dirs.items()},
        unread={hide_ids(path): why for path, why in section.unread.items()},
    )
