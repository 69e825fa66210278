"""Remove secrets from URLs, and refuse to send a secret over a network without encryption."""

import ipaddress
import re
from urllib.parse import urlsplit

from collector.errors import InputError

#: A word that may be a URL, with or without a scheme. The password in one may have spaces.
_WORD = re.compile(r"(?<!\S)[^\s/]*://[^\s/@:]*:(?!\d+(?![^\s/?]))[^@\n]{0,200}@\S*|\S+")
#: This matches from the start of a query, a fragment or a parameter such as ";jsessionid=".
_QUERY = re.compile(r"(?s)(?:[?#]|[;&](?=[\w.-]+=)).*")
#: These two are for a word without a scheme. The first matches from a parameter to the end. The second
#: matches a path and the query after it.
_QUERY_WITHOUT_SCHEME = re.compile(r"[?&][\w.%\[\]-]+=.*")
_PATH_WITH_QUERY = re.compile(r"^([^?]*[./][^?]*)\?.+")
#: This matches the start of an address whose "@", if it has any, can only be in its path.
_HOST_WITHOUT_LOGIN = re.compile(r"(?:[\w-]+|[\w-]+\.[\w.-]+(?::\d+)?|\[[\da-fA-F:]+\](?::\d+)?)/(?!.*:.*@)")
#: Matches the login in "user:password@host". It does not match an image digest such as "image:1@sha256:...".
_LOGIN_WITHOUT_SCHEME = re.compile(r"^(?!mailto:|owner:|contact:)(//)?[^:@/]+:.*@(?!sha\d+:)(?=.)")


def without_secrets(text: str) -> str:
    """Return a text whose URLs have no login, query or fragment: "https://me:pw@a/b?c" is "https://a/b"."""
    if not re.search("[?@]|://", text):
        return text
    return _WORD.sub(lambda word: _public_part(word[0]), text)


def _public_part(word: str) -> str:
    """Return one word, which may be a URL, without its login, query and fragment."""
    scheme, separator, rest = word.partition("://")
    if not separator or _QUERY_WITHOUT_SCHEME.search(scheme):
        path = _PATH_WITH_QUERY.sub(r"\1", _QUERY_WITHOUT_SCHEME.sub("", word))
        return _LOGIN_WITHOUT_SCHEME.sub(r"\1", path)
    address = _QUERY.sub("", rest)
    if _HOST_WITHOUT_LOGIN.match(address):
        return scheme + separator + address
    query = rest[len(address) :]
    if "@" in query and ":" in address and not re.match(r"[^:]*:\d+/", address):
        address = ""  # The "?" or "#" may be in the password, so no part is known to be public.
    return scheme + separator + address.rpartition("@")[2]


def refuse_plain_http(url: str, secret: str) -> None:
    """Raise InputError if `url` uses plain HTTP, unless it points to this machine.

    `secret` names what would be sent, such as "password".
    """
    if url.startswith("http:") and not _is_loopback(urlsplit(url).hostname or ""):
        raise InputError(
            f"plain HTTP would send the {secret} unencrypted; use https://, or a tunnel on localhost"
        )


def _is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"
