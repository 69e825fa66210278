"""The extra fields that a site defines in its inventory."""

from collector.capture import Evidence
from collector.normalize.values import listing, whole_text
from collector.probe.extra import PREFIX
from collector.schema import ABSENT, Absent, Extra, Host


def derive(*sections: Evidence) -> list[Extra | Host]:
    found = [
        Extra(name=name, value=_value(section, f"{PREFIX}/{name}"))
        for section in sections
        for name in listing(section, PREFIX, r"[\w.-]{1,64}")
    ]
    whole = all(PREFIX in section.dirs for section in sections)
    return [*found, Host(extra_count=len(found) if whole else None)]


def _value(section: Evidence, key: str) -> str | Absent | None:
    if key in section.files:
        return whole_text(section.files[key])
    file = section.links.get(key)
    return ABSENT if file and key not in section.unread and not section.failed(file) else None
