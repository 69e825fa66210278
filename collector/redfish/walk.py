"""Read a Redfish tree's resources into the sections of a capture, and note those that cannot be read."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from collector.capture import Capture, Evidence
from collector.errors import HostError, Reason
from collector.redfish.evidence import FAULTS, LOG, id_in
from collector.redfish.tree import Resource, Tree, UnreadError, path_of

#: A collection that needs more requests than this is skipped, to leave time for the rest. This can happen
#: with a log that lists only links, as each entry then needs a request.
MAX_LINKS = 500
_TEMPORARY_REASONS = (
    Reason.TIMEOUT,
    Reason.BUSY,
    Reason.CUT,
    Reason.REFUSED,
    Reason.UNREACHABLE,
    Reason.ENDLESS,
)


class Walk:
    """One reading of a BMC's tree: the evidence that is kept so far, and the paths that could not be read."""

    def __init__(self, tree: Tree) -> None:
        """Start reading a BMC's Redfish tree, with nothing stored and no errors yet."""
        self._tree = tree
        self._sections: dict[str, dict[str, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
        #: The paths that went unread for a reason that may be gone on the next night.
        self.put_off: set[str] = set()
        #: The first problem in each section.
        self.problems: dict[str, HostError] = {}

    def capture(self) -> Capture:
        """Return all that was kept as a capture."""
        return Capture.of_sections({name: self._evidence(name) for name in self._sections})

    def _evidence(self, section: str) -> Evidence:
        """Return what was read into one section, with the status "error" if any of its resources failed."""
        problem = self.problems.get(section)
        return Evidence(
            "error" if problem else "ok", problem.detail if problem else None, **self._sections[section]
        )

    def keep(self, section: str, path: str, text: str) -> None:
        self._sections[section]["files"][path] = text

    def keep_link(self, section: str, path: str, target: str) -> None:
        self._sections[section]["links"][path] = target

    def forget(self, section: str) -> None:
        """Drop a section, so that all its fields are unknown."""
        self._sections.pop(section, None)

    def miss(self, section: str, path: str, error: UnreadError) -> None:
        """Record that a path could not be read."""
        self._sections[section]["unread"][path] = f"error: {error}"
        if error.reason in _TEMPORARY_REASONS:
            self.put_off.add(path)
        self.problems.setdefault(section, HostError(error.reason, f"{path}: {error}"))

    def missed_below(self, section: str, collection: str) -> list[str]:
        """Return the unread paths among a collection and its members."""
        unread = self._sections.get(section, {}).get("unread", ())
        return [path for path in unread if f"{path}/".lower().startswith(f"{collection}/".lower())]

    def _path(self, section: str, link: object) -> str | None:
        """Return a link's path. If the link leads outside this service, record that and return None."""
        if link and path_of(link) is None:
            self.miss(section, "/", UnreadError("a link leads outside the BMC's Redfish service"))
        return path_of(link)

    def resource(self, section: str, link: object) -> Resource | None:
        """Return the resource that a link leads to, or None if there is no link or it cannot be read."""
        if path := self._path(section, link):
            try:
                return self._tree.resource(path)
            except UnreadError as error:
                self.miss(section, path, error)
        return None

    def members(self, section: str, link: object, only: str = "") -> Iterator[tuple[str, Resource]]:
        """Yield the path and content of each member of a Redfish collection, such as each chassis.

        What cannot be read is recorded as unread in `section`. `only` is a pattern of the wanted paths.
        """
        if not (collection := self._path(section, link)):
            return
        try:
            members = self._tree.members(collection, expand=not only)
            wanted = sorted(path for path in members if re.search(only, path))
            if sum(members[path] is None for path in wanted) > MAX_LINKS:
                raise UnreadError(
                    f"skipped, because reading this list would take over {MAX_LINKS} requests", Reason.ENDLESS
                )
        except UnreadError as error:
            self.miss(section, collection, error)
            return
        if section not in (LOG, FAULTS):  # Of these, only the critical members are kept.
            self._sections[section]["dirs"][collection] = list(map(id_in, wanted))
        for path in wanted:
            if resource := members[path] or self.resource(section, path):
                yield path, resource
