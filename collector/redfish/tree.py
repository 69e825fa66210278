"""Follow a Redfish service's links, within limits, whatever it answers."""

import json
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from collector.errors import HostError, Reason
from collector.redfish.evidence import ROOT, get
from collector.text import decode

MAX_REQUESTS = 2000
MAX_ANSWER_BYTES = 8 << 20
MAX_PAGES = 100
EXPAND = "$expand=.($levels=1)"
Resource = dict[str, Any]
#: After one of these failures, no more requests are sent to the BMC. What it has already answered is kept.
_FINAL_REASONS = (Reason.BUSY, Reason.TIMEOUT, Reason.ENDLESS, Reason.REFUSED, Reason.UNREACHABLE)


class UnreadError(Exception):
    """One resource could not be read, but the others still can.

    `reason` is the reason for the BMC's failure if nothing else can be read either.
    """

    def __init__(self, detail: str, reason: Reason = Reason.BAD_ANSWER) -> None:
        super().__init__(detail)
        self.reason = reason


def parse_answer(body: bytes) -> object:
    """Parse an answer's JSON leniently. BMCs copy control characters and bad bytes from EEPROMs into it."""
    try:
        return json.loads(decode(body, errors="replace"), strict=False)
    except (ValueError, RecursionError) as error:
        raise UnreadError("its answer is not JSON") from error


def path_of(link: object) -> str | None:
    """Return a link's path without a final slash, or None if it leads out of this service."""
    target = link if isinstance(link, str) else get(link, "@odata.id")
    if not isinstance(target, str) or not re.fullmatch(rf"(?i){ROOT}(/[ -~]{{0,1000}})?", target):
        return None
    return None if ".." in unquote(target) else target.partition("#")[0].rstrip("/")


def links(resource: Resource, name: str) -> list[str]:
    """Return the paths of the resources that one is related to, such as those under Links/ManagedBy."""
    related = get(resource, "Links", name)
    paths = map(path_of, related if isinstance(related, list) else [related])
    return [path for path in paths if path]


class Tree:
    """Reads the resources and collections of one Redfish service."""

    def __init__(self, fetch: Callable[[str], object], may_expand: bool) -> None:
        """Read the service's root.

        `fetch` returns a path's JSON. It raises UnreadError if one resource fails, and HostError to stop
        reading altogether.
        """
        self._fetch, self._requests = fetch, 0
        self._final_error: HostError | None = None
        self.root = self.resource(ROOT + "/")
        features = get(self.root, "ProtocolFeaturesSupported", "ExpandQuery")
        self._expands = may_expand and get(features, "NoLinks") is True

    def resource(self, path: str) -> Resource:
        """Return the resource at a path. Raise UnreadError if it cannot be read."""
        if self._final_error:
            raise UnreadError(self._final_error.detail, self._final_error.reason)
        try:
            answer = self._ask(path)
        except HostError as error:
            if error.reason not in _FINAL_REASONS:
                raise
            self._final_error = error
            raise UnreadError(error.detail, error.reason) from error
        if not isinstance(answer, dict) or "error" in answer:
            raise UnreadError("its answer is not a Redfish resource")
        return answer

    def _ask(self, path: str) -> object:
        """Fetch a path. Raise HostError once the limit on requests is passed."""
        self._requests += 1
        if self._requests > MAX_REQUESTS:
            raise HostError(
                Reason.ENDLESS, f"inv stopped at its limit of {MAX_REQUESTS:,} requests to one BMC"
            )
        return self._fetch(path)

    def members(self, path: str, expand: bool = True) -> dict[str, Resource | None]:
        """Return a collection's members by path. A member is None if the collection has only a link to it."""
        if expand and self._expands:
            try:
                return self._pages(f"{path}?{EXPAND}")
            except UnreadError:
                members = self._pages(path)
                self._expands = False  # It was advertised, but needs a licence or does not work.
                return members
        return self._pages(path)

    def _pages(self, first: str) -> dict[str, Resource | None]:
        """Read all pages of a collection, from the path `first` on, and return its members by path."""
        members: dict[str, Resource | None] = {}
        visited: set[str] = set()
        path = first
        while True:
            visited.add(path)
            page, count_before = self.resource(path), len(members)
            page_members = _members_of(page)
            _add_members(members, page_members)
            # Older BMCs use the second name.
            link = page.get("Members@odata.nextLink") or page.get("@odata.nextLink")
            if not link or (not page_members and len(visited) > 1):
                return members
            if (next_path := path_of(link)) is None:
                raise UnreadError("the link to this list's next page leads outside the BMC's Redfish service")
            only_repeats = len(members) == count_before and len(visited) > 2
            if next_path in visited or len(visited) >= MAX_PAGES or only_repeats:
                raise UnreadError("the pages of this list go in a loop, or have no end", Reason.ENDLESS)
            path = next_path


def _add_members(members: dict[str, Resource | None], page_members: list[Any]) -> None:
    """Add a page's members by path: the resource if the page has its content, and None for a bare link."""
    for member in page_members:
        path = path_of(member)
        if path is None:
            raise UnreadError("a link in this list leads outside the BMC's Redfish service")
        if not members.get(path):
            # A bare link has at most two keys: "@odata.id" and "@odata.type".
            has_content = isinstance(member, dict) and len(member) > 2
            members[path] = member if has_content else None


def _members_of(page: Resource) -> list[Any]:
    """Return the list of members on one page of a collection."""
    members = page.get("Members")
    if members is None and page.get("Members@odata.count") == 0:  # A DGX gives an empty log in this form.
        return []
    if not isinstance(members, list):
        raise UnreadError("its answer is not a Redfish collection")
    return members
