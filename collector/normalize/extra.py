"""Parse the extra fields that a site defines in its inventory."""

from collector.capture import Evidence
from collector.normalize.values import listing, whole_text
from collector.probe.extra import PREFIX
from collector.schema import ABSENT, Absent, Extra, Host


def derive(*sections: Evidence) -> list[Extra | Host]:
    """Return a record for each extra field, and a Host with their count."""
    extras = [
        Extra(name=name, value=_value(section, f"{PREFIX}/{name}"))
        for section in sections
        for name in listing(section, PREFIX, r"[\w.-]{1,64}")
    ]
    is_complete = all(PREFIX in section.dirs for section in sections)
    return [*extras, Host(extra_count=len(extras) if is_complete else None)]


def _value(section: Evidence, key: str) -> str | Absent | None:
    """Return an extra field's text: ABSENT if its file does not exist, and None if it could not be read."""
    if key in section.files:
        return whole_text(section.files[key])
    file = section.links.get(key)
    return ABSENT if file and key not in section.unread and not section.failed(file) else None
