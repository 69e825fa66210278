"""Read typed values out of evidence. Whatever is missing or malformed is None."""

import re
import uuid
from itertools import pairwise

from collector.capture import Evidence
from collector.schema import R, Record, Value
from collector.text import one_line, shortened, with_digest

MAX_TEXT = 256

_FILLER = re.compile(
    r"to be filled by o\.?e\.?m\.?|default string|not (specified|applicable|available)|n/?a|none|unknown"
    r"|system (product name|manufacturer)|o\.?e\.?m\.?|[x-]+|.*\?\?.*|\.+|0?123456789?0?"
    r"|(system|chassis|base ?board) serial number"
    r"|(array\d_)?(sernum|serialnumber|partnum(ber)?|manufacturer)\d*"
    r"|[a-z_ ]*part[ _]?num(ber)?"
    r"|\$[a-z]+(_[a-z]+)+"  # OpenBMC leaves the name of a variable that it could not fill.
    r"|no (dimm|module installed)|not (provided|present|settable)|undefined|empty",
    re.IGNORECASE,
)
#: These are placeholders for a serial. Every such board, drive or guest has the same one.
_SHARED_ID = re.compile(
    r"nvme_card.*|local-(nvme-)?ssd-\d+|deadbeef|QM0000\d|VMware NVME[-_ ]\d+|SN: ?0+\d?"
    r"|0?123456789(0?abcdef|0?ab|012)|0?12345678?|(?P<same>.)(?P=same){5,}"
    r"|invalid|null|default|not set"
    r"|(type ?\d - )?[a-z_ ]*serial[ _]?(num\w*|no\.?)?"  # Such as CPLDSerialNumber.
    r"|to be filled.*|(MB|BSN|SYS)-?1234567890\d*",
    re.IGNORECASE,
)
#: Firmware makers leave these UUIDs in their sample code.
_SAMPLE_UUIDS = [
    uuid.UUID(sample)
    for sample in (
        "12345678-1234-5678-90ab-cddeefaabbcc",
        "01234567-89ab-cdef-0123-456789abcdef",
        "4c4c4544-0000-2010-8020-80c04f202020",  # Dell derives this from a blank service tag.
    )
]
#: The first three groups of a UUID are little-endian from SMBIOS 2.6 on, and big-endian before.
_SAMPLE_DIGITS = {data.hex() for sample in _SAMPLE_UUIDS for data in (sample.bytes, sample.bytes_le)}
#: Fewer bytes could be evenly spaced by chance, as in a UUID that holds only a MAC address.
_LEAST_COUNTING_BYTES = 6


def clean(raw: str | None) -> str | None:
    """Return text as one printable line of limited length, or None if it is empty."""
    return shortened(raw or "", MAX_TEXT) or None


def text(evidence: Evidence, path: str) -> str | None:
    """Return a file's text, cleaned, or None if it is missing or empty."""
    return clean(evidence.files.get(path))


def whole_text(raw: str) -> str:
    """Turn any text into one short line that differs whenever the text differs.

    If the line had to be shortened or cleaned, it ends in a digest of the full text.
    """
    lines = " | ".join(filter(None, (line.strip() for line in raw.splitlines())))
    shown = one_line(lines)
    if len(shown) > MAX_TEXT or shown != lines.replace("\t", " "):
        return with_digest(shown, lines, MAX_TEXT)
    return shown or "empty"


def hex_bytes(evidence: Evidence, path: str) -> bytes:
    """Return the bytes of a file that the probe stored in hex, or none if it is missing or malformed."""
    digits = evidence.files.get(path, "")
    return bytes.fromhex(digits) if re.fullmatch("([0-9a-f]{2})*", digits) else b""


def meaningful(value: str | None) -> str | None:
    """Return the value, or None if it is a placeholder such as `N/A`, `xxx-xxx-xxx` or `??.??`."""
    return None if value is None or _FILLER.fullmatch(value) else value


def identifier(value: str | None) -> str | None:
    """Return a serial, UUID or VBIOS version, or None if it is a placeholder, all zeros or all ones."""
    digits = re.sub(r"^(gpu-|0x)|[-.:]", "", (value or "").lower())
    if _is_sample_uuid(digits) or _SHARED_ID.fullmatch(value or ""):
        return None
    return meaningful(value) if digits.strip("0") and digits.strip("f") else None


def _is_sample_uuid(digits: str) -> bool:
    """Return whether hex digits are a UUID from sample code, or one whose bytes only count up or down."""
    if not re.fullmatch("[0-9a-f]{32}", digits):
        return False
    value = uuid.UUID(digits)
    return digits in _SAMPLE_DIGITS or _is_evenly_spaced(value.bytes) or _is_evenly_spaced(value.bytes_le)


def _is_evenly_spaced(data: bytes) -> bool:
    """Return whether the bytes, apart from zeros, are evenly spaced."""
    numbers = data.replace(b"\0", b"")
    steps = {after - before for before, after in pairwise(numbers)}
    return len(numbers) >= _LEAST_COUNTING_BYTES and len(steps) == 1


def integer(value: str | None) -> int | None:
    """Parse an integer. Refuse one so large that a sum of several might not fit a database column."""
    return int(value) if value and re.fullmatch(r"-?[0-9]{1,15}", value) else None


def decimal(value: str | None) -> float | None:
    """Parse a finite decimal number."""
    pattern = r"-?[0-9]{1,20}(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?"
    return float(value) if value and re.fullmatch(pattern, value) else None


def search(pattern: str, raw: str | None) -> str | None:
    """Return the first group of a pattern's first match, cleaned. `^` and `$` match at each line."""
    match = re.search(pattern, raw or "", re.MULTILINE)
    return clean(match.group(1)) if match else None


def first_path(evidence: Evidence, *paths: str) -> str | None:
    """Return the first of the paths that exists or could not be read, or None.

    A failed read must not make the next path count, since that could have another value.
    """
    return next((path for path in paths if path in evidence.files or evidence.failed(path)), None)


def first_text(evidence: Evidence, *paths: str) -> str | None:
    """Return the text of the file that `first_path` chooses."""
    return text(evidence, first_path(evidence, *paths) or "")


def listing(evidence: Evidence, path: str, pattern: str) -> list[str]:
    """Return the names in a folder that match a pattern, sorted so that cpu9 comes before cpu10."""
    names = {name for name in evidence.dirs.get(path, ()) if re.fullmatch(pattern, name, re.ASCII)}
    return sorted(names, key=lambda name: (len(name), name))


def number_list(value: str | None, below: int) -> set[int] | None:
    """Expand the kernel's lists: "0-2,8" is {0, 1, 2, 8}."""
    numbers: set[int] = set()
    for span in (value or "").split(","):
        match = re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", span)
        if not match:
            return None
        first, last = int(match[1]), int(match[2] or match[1])
        # Spans must ascend, which also bounds the work that a damaged list can cause.
        if not len(numbers) <= first <= last < below:
            return None
        numbers.update(range(first, last + 1))
    return numbers


def merge(first: R, *others: Record) -> R:
    """Merge records into one, taking each field from the first record in which it is known."""
    if not others:
        return first
    known: dict[str, Value] = {}
    for other in reversed(others):
        known |= other.known()
    return type(first)(**known | first.known())
