"""Read a site's extra fields: the files and commands that its inventory names."""

from typing import List, Optional, Sequence

from .section import Section

PREFIX = "extra"
MAX_TEXT = 64 * 1024


def files(section: Section) -> None:
    """Read the file of each extra field that has one."""
    for name, _, path, _ in _entries(section, "file"):
        key = f"{PREFIX}/{name}"
        section.links[key] = path
        _keep(section, key, section.peek(path))


def commands(section: Section) -> None:
    """Run the command of each extra field that has one, and keep its output."""
    for name, _, line, seconds in _entries(section, "command"):
        from . import command  # subprocess is slow to import.

        key = f"{PREFIX}/{name}"
        _keep(section, key, command.run(section, key, ["/bin/sh", "-c", line], float(seconds)))


def _entries(section: Section, kind: str) -> List[Sequence[str]]:
    """Return the extra fields of one kind, "file" or "command", and list their names in the section."""
    if section.job.options.extra is None:
        section.absent_because = "no inventory says which there are"
        return []
    entries = [entry for entry in section.job.options.extra if entry[1] == kind]
    section.dirs[PREFIX] = [entry[0] for entry in entries]
    return entries


def _keep(section: Section, key: str, text: Optional[str]) -> None:
    """Keep a field's text, or record an error if it is too long."""
    if text is not None and len(text) > MAX_TEXT:
        section.unread[key] = f"error: its text is over {MAX_TEXT >> 10} KiB"
    else:
        section.keep(key, text)
