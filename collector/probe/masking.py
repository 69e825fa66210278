"""Hide what looks like a secret before it leaves the host."""

import re

MASK = "***"

# Not iommu.passthrough, vconsole.keymap or ib_ipoib's pkey.
SECRET_NAME = re.compile(
    r"passw|passphrase|pass(?![a-z])|pwd|pw$|secret|token|credential|creds?(?![a-z])|auth|psk|chap"
    r"|(?<![._-]p)(?<!^p)keys?(?!map|board|table|s)|user.?data|cookie|(?<![a-z])pin(?![a-z_])",
    re.IGNORECASE,
)
SWITCH = re.compile(r"(?i)-?\d|y|n|yes|no|on|off|true|false|")
SECRET_PART = re.compile(
    r"(?<=://)[^/\s]*(?=@)"  # a URL's login
    r"|(?<=iscsi:)\S*(?=@)"  # CHAP names and secrets
    r"|(?<=\?)\S+"  # a URL's query
    r"|\$\w{1,2}\$\S+"  # a password's hash
    r"|(?<![\w+])(?=[a-z\d+]*[A-Z])(?=[A-Z\d+]*[a-z])(?=[A-Za-z+]*\d)[A-Za-z\d+]{32,}"  # a random token
)


def mask(name: str, value: str) -> str:
    if SECRET_NAME.search(name) and not SWITCH.fullmatch(value.strip()):
        return MASK
    # A value may hold settings of its own: ds=nocloud;token=abc
    inner = re.sub(r"(?<![\w.-])([\w.-]+)=([^;,&=\s]*)", _mask_inner, value)
    return SECRET_PART.sub(MASK, inner)


def _mask_inner(found: "re.Match[str]") -> str:
    return f"{found.group(1)}={mask(found.group(1), found.group(2))}"


def mask_command_line(line: str) -> str:
    words = []
    previous = ""
    for word in split_command_line(line):
        name, equals, value = word.partition("=")
        if equals:
            word = name + equals + mask(name, value)
        else:  # An argument for init may have its value as the next word: --token abc
            word = mask(previous if previous.startswith("-") and not word.startswith("-") else "", word)
        words.append(f'"{word}"' if re.search(r"\s", word) else word)
        previous = "" if equals else name
    return " ".join(words) + "\n"


def split_command_line(line: str) -> "list[str]":
    """As the kernel does: spaces part the words, unless they are within double quotes."""
    return [word.replace('"', "") for word in re.findall(r'(?:"[^"]*"?|[^\s"])+', line)]
