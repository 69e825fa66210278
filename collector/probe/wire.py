"""The formats that the probe and the collector share: digests, and the frame around an answer."""

import base64
import hashlib
import json
import zlib

CAPTURE_FORMAT = 1
BEGIN = b"<inv-answer>"
END = b"</inv-answer>"


def canonical(value: object) -> bytes:
    """Return a value as JSON in one fixed form, so that equal values have equal digests."""
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode("ascii")


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def frame(document: object) -> bytes:
    """Pack a document into one line that can be found again among whatever a login script prints."""
    return b"\n" + BEGIN + base64.b64encode(zlib.compress(canonical(document))) + END + b"\n"
