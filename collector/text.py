"""Make text from hosts and from users' files safe to work with."""

import json


def one_line(text: str, limit: int | None = None) -> str:
    """Drop all that a terminal would act on or hide: controls, NUL padding, direction marks."""
    text = text.strip()  # After this, most texts need no more cleaning.
    if not text.isprintable():
        text = "".join(
            " " if char in "\t\n" else char for char in text if char in "\t\n" or char.isprintable()
        )
    return text.strip()[:limit]


def decode(data: bytes, errors: str = "strict") -> str:
    """Read a file as people save it: UTF-8, or what its byte order mark says. Raises UnicodeDecodeError."""
    return data.decode(json.detect_encoding(data), errors)
