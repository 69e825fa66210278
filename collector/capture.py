"""Parse and check captures. A capture comes from a host, so none of it is trusted."""

import base64
import binascii
import json
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NamedTuple, Self

from collector.errors import HostError, InputError
from collector.probe.wire import BEGIN, CAPTURE_FORMAT, END, canonical, digest

MAX_CAPTURE_BYTES = 64 * 1024 * 1024
MAX_SECTIONS = 256
MAX_NAMES_IN_FOLDER = 20_000
STATUSES = ("ok", "absent", "denied", "timeout", "error")
#: Matches the start of a capture in a file, even if another program has reordered its keys.
START = re.compile(r'\{\s*"inv_capture"|^\s*\{\s*"')
_NOT_A_CAPTURE = "not a capture: this file is not the JSON that `inv probe` prints"


class CaptureError(InputError):
    pass


@dataclass(frozen=True)
class Evidence:
    """The files, links and folders that one section read, by path.

    `unread` maps each path that could not be read to the reason. Everything below such a path is unknown too.
    """

    status: str
    reason: str | None = None
    files: Mapping[str, str] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)
    dirs: Mapping[str, list[str]] = field(default_factory=dict)
    unread: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def from_body(cls, body: bytes) -> Self:
        return cls(**json.loads(body))

    def failed(self, path: str) -> bool:
        """Return whether reading `path` failed, so that neither its content nor its existence is known."""
        if not self.unread or path in self.files or path in self.dirs or path in self.links:
            return False
        while path and path not in self.unread:
            path = path.rpartition("/")[0]
        return bool(path) or "/" in self.unread


class LogEntry(NamedTuple):
    """One entry of a log that a capture contains in full, such as a BMC's log."""

    #: The entry's time, as the log writes it.
    created: str
    #: `CODE: MESSAGE`
    words: str
    #: False if the entry has been resolved, or was never about a broken part.
    is_fault: bool


#: This replaces a section that a capture lacks, as when an older probe took the capture.
NOT_COLLECTED = Evidence("error", "not collected", unread={"/": "error: not collected"})


@dataclass(frozen=True)
class Capture:
    """All the sections that were read from one host at one time.

    `digests` has the digest of every section, by name. `bodies` has the canonical JSON of the sections that
    the host sent, by digest. A host does not send a section that the archive already has.
    """

    taken_at: datetime
    digests: Mapping[str, str]
    bodies: Mapping[str, bytes]
    readings: Mapping[str, str]

    @cached_property
    def digest(self) -> str:
        return digest(canonical(self.digests))

    @classmethod
    def of_sections(cls, sections: Mapping[str, Evidence], taken_at: datetime | None = None) -> Self:
        """Build a capture from evidence that the probe did not gather. Its time defaults to now."""
        bodies = {name: canonical(vars(evidence)) for name, evidence in sections.items()}
        digests = {name: digest(body) for name, body in bodies.items()}
        return cls(
            taken_at or datetime.now(UTC), digests, {digests[name]: bodies[name] for name in bodies}, {}
        )

    def document(self) -> dict[str, object]:
        """Return the capture as the JSON document that the probe prints. All bodies must be present."""
        sections = {
            name: json.loads(self.bodies[key]) | {"digest": key} for name, key in self.digests.items()
        }
        return {
            "inv_capture": CAPTURE_FORMAT,
            "taken_at": self.taken_at.timestamp(),
            "sections": sections,
            "readings": dict(self.readings),
        }

    def section(self, name: str) -> Evidence:
        """Return one section's evidence, or `NOT_COLLECTED` if the capture has no such section."""
        return Evidence.from_body(self.bodies[self.digests[name]]) if name in self.digests else NOT_COLLECTED

    def evidence(self) -> dict[str, Evidence]:
        """Return the evidence of every section, by name. All bodies must be present."""
        return {name: Evidence.from_body(self.bodies[key]) for name, key in self.digests.items()}


class Observation(NamedTuple):
    """One attempt to read a host: its time, and the capture or the reason why there is none."""

    host: str
    at: datetime
    outcome: Capture | HostError
    #: For a failure, the name of the source, unless that is the probe. A capture names its own source.
    source: str = ""
    #: The time that the capture claimed, if that time was impossible and `at` replaces it.
    claimed_at: datetime | None = None


def from_answer(answer: bytes, stored_digests: Mapping[str, str]) -> Capture:
    """Unpack and parse the capture in the probe's output.

    `stored_digests` has the sections that the archive already has. The host may send those as null.
    """
    payload, end, _ = answer.rpartition(BEGIN)[2].partition(END)
    if not end:
        raise CaptureError("the answer is cut off")
    try:
        inflater = zlib.decompressobj()
        text = inflater.decompress(base64.b64decode(payload, validate=True), MAX_CAPTURE_BYTES + 1)
    except (binascii.Error, zlib.error) as error:
        raise CaptureError("the answer is garbled") from error
    if len(text) > MAX_CAPTURE_BYTES:
        raise CaptureError(
            f"the host's answer unpacks to over {MAX_CAPTURE_BYTES >> 20} MiB, which is the limit"
        )
    if not inflater.eof:
        raise CaptureError("the answer is cut off")
    return from_document(_parse_json(text.decode("ascii", "replace")), stored_digests)


def from_text(text: str) -> Capture:
    """Read a saved capture, even if a login script printed around it."""
    start = START.search(text)
    if not start:
        raise CaptureError(_NOT_A_CAPTURE)
    return from_document(_parse_json(text[start.start() :].lstrip()))


def _parse_json(text: str) -> object:
    """Parse the JSON value at the start of `text`, and refuse a second capture after it."""
    try:
        document, end = json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError) as error:
        raise CaptureError("the capture is cut off or damaged: it is not valid JSON") from error
    if '"inv_capture"' in text[end:]:
        raise CaptureError("more than one capture in one file; save each in a file of its own")
    return document


def from_document(document: object, stored_digests: Mapping[str, str] | None = None) -> Capture:
    """Check a parsed JSON document and return its capture. Raise CaptureError if anything is wrong."""
    if not isinstance(document, dict) or not isinstance(document.get("inv_capture"), int):
        raise CaptureError(_NOT_A_CAPTURE)
    if document["inv_capture"] > CAPTURE_FORMAT:
        raise CaptureError("the capture is from a newer release of inv; upgrade to read it")
    sections, readings = document.get("sections"), document.get("readings")
    _require(isinstance(sections, dict) and bool(sections), "it has no sections")
    if len(document["sections"]) > MAX_SECTIONS:
        raise CaptureError(f"the capture has over {MAX_SECTIONS} sections, which is the limit")
    _require(_is_dict_of_texts(readings), '"readings" is missing or not valid')
    digests, bodies = {}, {}
    for name, section in document["sections"].items():
        _require(bool(re.fullmatch(r"[\w.-]{1,64}", name, re.ASCII)), "a section has an invalid name")
        if section is None and stored_digests and name in stored_digests:
            digests[name] = stored_digests[name]
        else:
            key, body = _checked_section(name, section)
            digests[name] = key
            bodies[key] = body
    return Capture(_checked_time(document), digests, bodies, document["readings"])


def _checked_section(name: str, section: Any) -> tuple[str, bytes]:
    """Check a section's shape, size and digest. Return the digest and the body as canonical JSON."""
    has_digest = isinstance(section, dict) and isinstance(section.get("digest"), str)
    _require(has_digest, f"section {name} has no digest")
    body = dict(section)
    key = body.pop("digest")
    _require(_is_body(body), f"section {name} has the wrong keys or types")
    if any(len(names) > MAX_NAMES_IN_FOLDER for names in body["dirs"].values()):
        raise CaptureError(
            f"section {name} of the capture lists over {MAX_NAMES_IN_FOLDER:,} files in one folder,"
            " which is the limit"
        )
    body_json = canonical(body)
    _require(digest(body_json) == key, f"section {name} does not match its digest")
    return key, body_json


def _checked_time(document: dict[str, Any]) -> datetime:
    """Return the time at which the capture was taken. Raise CaptureError if it is missing or invalid."""
    try:
        taken_at = datetime.fromtimestamp(document["taken_at"], UTC)
    except (KeyError, TypeError, ValueError, OverflowError, OSError) as error:
        raise CaptureError("the capture is damaged: its time is missing or not valid") from error
    _require(document["taken_at"] >= 0, "its time is before 1970")
    return taken_at


def _is_body(body: dict[str, Any]) -> bool:
    """Return whether a section's body has exactly the keys and types of `Evidence`."""
    return (
        body.keys() == {"status", "reason", "files", "links", "dirs", "unread"}
        and body["status"] in STATUSES
        and isinstance(body["reason"], str | None)
        and all(_is_dict_of_texts(body[key]) for key in ("files", "links", "unread"))
        and isinstance(body["dirs"], dict)
        and all(
            isinstance(names, list) and all(isinstance(name, str) for name in names)
            for names in body["dirs"].values()
        )
    )


def _is_dict_of_texts(value: object) -> bool:
    return isinstance(value, dict) and all(isinstance(text, str) for text in value.values())


def _require(is_valid: bool, problem: str) -> None:
    """Raise CaptureError, which names the `problem`, unless `is_valid`."""
    if not is_valid:
        raise CaptureError(f"the capture is damaged: {problem}")
