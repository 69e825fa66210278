"""Distinguish the BIOS attributes that hold secrets from ordinary settings."""

import re

from collector import urls
from collector.schema.conditions import is_switch

_PASSWORD_NAME = re.compile(r"(?i)pass[ _-]?(word|wd|wrd|phrase|code)|pwd|pwrd|pa?s+wr?d|secret|credential")
#: An attribute of such a name is a secret, unless its value only chooses an option.
_KEY_NAME = re.compile(
    r"(?i)salt|token|hash|digest|community|chap(?!.*type)|(?<!hot)key_?\d*(#\w+)?$|psk|sgxepoch|psid"
    r"|(private|auth|encryption|api|access|license)[ _-]?key|phrase|(unlock|recovery)[ _-]?code"
    r"|(user|admin)pin|auth(orization|string)?$"
)
_OPTION = re.compile(r"(?i)sha-?\d+|sm3|md5|default|(un)?locked|chap|one-?way|mutual|basic")
#: Abbreviations that ordinary settings also use. This matches AdminPw, but not PwrButton or PciPassThru.
_SECRET_WORD = re.compile(
    r"(pw|psw|(?<!by)pass|\bpin|\bcreds?)\b(?! (thru|through|count|loops?)\b)|\bkey (value|data|string)\b"
)
#: The words of "AdminPw", "ADMIN_PW" or "BMCPw2".
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_VALUE = re.compile(r"(?i)[0-9a-f]{32}|-----BEGIN|^\$\w+\$.{20}|\bbearer \S|\bauthorization:")


def is_secret_name(name: str, value: str) -> bool:
    """Return whether an attribute's name says that its value is a secret."""
    if _PASSWORD_NAME.search(name):
        return True
    if is_switch(value) or _OPTION.fullmatch(value):
        return False
    words = " ".join(_WORD.findall(name)).lower()
    return bool(_KEY_NAME.search(name) or _SECRET_WORD.search(words))


def public_value(name: str, value: str) -> str | None:
    """Return what may be stored of an attribute's value, or None if the attribute is a secret."""
    if is_secret_name(name, value):
        return None
    value = urls.without_secrets(value)
    return None if _SECRET_VALUE.search(value) else value
