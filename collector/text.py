"""Make text from hosts and from users' files safe to work with."""

import codecs


def one_line(text: str, limit: int | None = None) -> str:
    """Drop all that a terminal would act on or hide: controls, NUL padding, direction marks."""
    text = text.strip()  # Most then need no more.
    if not text.isprintable():
        text = "".join(
            " " if char in "\t\n" else char for char in text if char in "\t\n" or char.isprintable()
        )
    return text.strip()[:limit]


def decode(data: bytes) -> str:
    """Read a file as people save it: UTF-8, or whatever its byte order mark says.

    Raises UnicodeDecodeError.
    """
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return data.decode("utf-32")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16")
    return data.decode("utf-8-sig")
