"""Hide what looks like a secret before it leaves the host."""

import re
from typing import List

MASK = "***"

# This must not match iommu.passthrough, vconsole.keymap or ib_ipoib's pkey.
SECRET_WORD = (
    r"passw|passphrase|pass(?![a-z])|pwd|pw(?!\w)|secret|token|credential|creds?(?![a-z])|auth|psk|chap"
    r"|(?<![._-]p)(?<!^p)keys?(?!map|board|table|s)|user.?data|cookie|(?<![a-z])pin(?![a-z_])"
)
SWITCH = r"-?\d|y|n|yes|no|on|off|true|false|"
SECRET_PART = (
    r"(?<=://).*(?=@)"  # a URL's login
    r"|(?<=iscsi:).*(?=@)"  # CHAP names and secrets
    r"|^(?!.*iscsi:)[^:@/]+:(?!//).*(?=@)"  # a login without a scheme
    r"|(?<=\?).+|(?<=^data:).+"  # a URL's query, or its content
    r"|\$\w{1,2}\$\S+"  # a password's hash
    r"|(?<![0-9a-fA-F])[0-9a-fA-F]{32,}"
    # This matches a random token, unless "=VALUE" follows, which makes it a parameter's name.
    r"|(?<![\w+-])(?=[a-z\d+-]*[A-Z])(?=[A-Z\d+-]*[a-z])(?=[A-Za-z+-]*\d)[A-Za-z\d+-]{32,}(?![\w+-]|=[^=])"
)
#: These name an image or a machine, and are no secret.
PUBLIC_IDS = r"(root|usr)hash|ostree|BOOT_IMAGE|initrd|root|resume|.*(uuid|machine_id)"


def mask(name: str, value: str) -> str:
    """Return a parameter's value with its secret parts masked, or all of it if its name suggests a secret."""
    if re.search(SECRET_WORD, name, re.IGNORECASE) and not re.fullmatch(SWITCH, value.strip(), re.IGNORECASE):
        return MASK
    if re.fullmatch(PUBLIC_IDS, name) and not re.search("[@?]", value):
        return value
    # A value may hold settings of its own: ds=nocloud;token=abc
    return re.sub(SECRET_PART, MASK, ";".join(map(_mask_inner, value.split(";"))))


def _mask_inner(text: str) -> str:
    """Mask a text from the first "NAME=" in it whose name suggests a secret."""
    for setting in re.finditer(r"([\w.-]+)=", text):
        if mask(setting.group(1), "secret") == MASK and mask(setting.group(1), text[setting.end() :]) == MASK:
            return text[: setting.end()] + MASK
    return text


def mask_command_line(line: str) -> str:
    """Return the kernel's command line with its secrets masked."""
    words = []
    previous = ""
    # cloud-init takes a whole configuration, spaces and all.
    for word in split_command_line(re.sub(r"(?s)(?<!\S)cc:.*?(end_cc|\Z)", "cc=" + MASK, line)):
        name, equals, value = word.partition("=")
        if equals:
            word = name + equals + mask(name, value)
        else:  # An argument for init may have its value as the next word: --token abc
            word = mask(previous if previous.startswith("-") and not word.startswith("-") else "", word)
        words.append(f'"{word}"' if re.search(r"\s", word) else word)
        previous = "" if equals else name
    return " ".join(words) + "\n"


def split_command_line(line: str) -> List[str]:
    """Split a command line as the kernel does: at spaces, unless they are within double quotes."""
    return [word.replace('"', "") for word in re.findall(r'(?:"[^"]*"?|[^\s"])+', line)]
