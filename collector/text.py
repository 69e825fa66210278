"""Make text from hosts and from users' files safe to work with."""

import hashlib
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE

#: A terminal's codes for a colour, and for erasing the rest of a line, which grep writes after each colour.
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
#: A session that is recorded through two terminals has two carriage returns before each line feed.
_LINE_END = re.compile(r"\r\r?\n|\r")


def one_line(text: str, limit: int | None = None) -> str:
    """Return text as one printable line, cut to `limit` characters.

    This removes all that a terminal would act on or hide: control codes, NUL padding and direction marks.
    """
    text = text.strip()  # After this, most texts need no more cleaning.
    if not text.isprintable():
        text = "".join(
            " " if char in "\t\n" else char for char in text if char in "\t\n" or char.isprintable()
        )
    return text.strip()[:limit]


def plain(text: str) -> str:
    """Return pasted text without colour codes, and with ordinary spaces and line ends."""
    text = _COLOUR.sub("", text).replace("\xa0", " ")
    return _LINE_END.sub("\n", text)


def with_digest(shown: str, whole: str, limit: int) -> str:
    """Return the start of `shown` and a digest of the original text `whole`, within `limit` characters."""
    digest = hashlib.sha256(whole.encode("utf-8", "backslashreplace")).hexdigest()[:12]
    return f"{shown[: limit - 24]}... sha256:{digest}"  # 24 characters leave room for the ending.


def shortened(text: str, limit: int) -> str:
    """Return text as one line within `limit`. A longer text ends in a digest, so it stays unique."""
    line = one_line(text)
    return line if len(line) <= limit else with_digest(line, line, limit)


def decode(data: bytes, errors: str = "strict") -> str:
    """Decode a file as UTF-8, or as UTF-16 if it has that byte order mark. May raise UnicodeDecodeError."""
    return data.decode("utf-16" if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig", errors)
