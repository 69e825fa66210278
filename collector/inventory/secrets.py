"""Keep the secrets that people put in inventories out of the archive and out of messages."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from collector import urls
from collector.errors import InputError
from collector.inventory.model import Fleet
from collector.redfish.secrets import public_value
from collector.schema.conditions import is_switch

#: A label with such a name is left out. Doubtful names match too, because losing a label is better than
#: leaking a secret.
_SECRET_NAME = re.compile(
    r"""(?ix)
      (?<!by)(?<!com)pass(?!ed|ive|.?thr) | pw(?![rm]) | pwrd | pa?s+wd? | (?<![a-z])p[_./ -]w(?![a-z])
    | phrase | secret | token | community | cred(?!it) | key(?!board|map|stone) | auth(?!ors?(?![a-z]))
    | log[io]n | psk | hash | cookie | bearer | jwt | private(?!.?(ip|net|addr|dns))
    | (?<![a-z])pin(?![a-z]|$) | pin(code)?$
    | (access|security|bmc|ipmi|ilo|idrac|bios).?code | snmp | unlock | recovery | bitlocker
    | (?<![a-z])([th]?otp|mfa|2fa|kg|luks|wpa|wep|sudo|seed|signature)(?![a-z])
    # A column that is named after an account most likely has its password.
    | ^((bmc|ipmi|ilo|idrac|bios).?)?(root|admin)$ | (bmc|ipmi|ilo|idrac).?(access|account)
    # "Password" in other languages.
    | kennwort | wachtwoord | mdp | contrase | clave | senha | has[lł]o | heslo | l[oö]senord | salasana
    | jelsz[oó] | parol | [sş]ifre | пароль | 密码 | 密碼 | 口令 | パスワード | 비밀번호
    """
)
_SECRET_WORD = r"(?:pass(?:w(?:or)?d|phrase)?|pwd?|secret|token|(?:api|access|private).?key)"
#: A label that has such a value on any host is left out, whatever its name.
_SECRET_VALUE = re.compile(
    rf"(?i)(?<![a-z]){_SECRET_WORD}\s*[:=]|-----BEGIN|\$\w{{1,2}}\$\S{{8}}|ipmitool.* -P"
)
#: One word that mixes both cases, digits and a symbol, as a password policy asks.
_LIKE_A_PASSWORD = re.compile(r"(?!.*://)(?=.*[a-z])(?=.*[A-Z])(?=.*\d)(?=.*[!$%^&*])\S{8,}")
#: In a message, this matches from a quote to the last quote if a secret is between them.
_QUOTED_SECRET = re.compile(
    rf'(?is)("[^"]*?{_SECRET_WORD}[:=;]|(?<!\S)"[^"]*?{_SECRET_WORD} |"[^"\s]*?:(?=[^"]*@)).*"'
)


def may_name_secret(label: str) -> bool:
    return bool(_SECRET_NAME.search(label))


def secret_labels(fleet: Fleet) -> list[str]:
    """Return the names of the labels that may hold a secret on any host."""
    pairs = {pair for labels in fleet.labels.values() for pair in labels.items()}
    return sorted({name for name, value in pairs if _is_secret_label(name, value)})


def _is_secret_label(name: str, value: str) -> bool:
    """Return whether a label's name or its value suggests a secret."""
    if may_name_secret(name) and not is_switch(value):
        return True
    public_part = urls.without_secrets(value)
    return bool(_SECRET_VALUE.search(public_part) or _LIKE_A_PASSWORD.fullmatch(public_part))


def without_secrets(fleet: Fleet) -> Fleet:
    """Return a fleet without its secret labels, and with no secret in a URL or in a BIOS setting's value."""
    left_out = secret_labels(fleet)
    labels = {}
    for host, host_labels in fleet.labels.items():
        if kept := _public_labels(host_labels, left_out):
            labels[host] = kept

    expectations = []
    for expectation in fleet.expectations:
        if allowed := _public_conditions(expectation.field, expectation.allowed):
            expectations.append(replace(expectation, allowed=allowed))

    waivers = []
    for waiver in fleet.waivers:
        values = waiver.values
        for field in waiver.fields or ():
            values = values and _public_conditions(field, values)
        if values != []:
            waivers.append(replace(waiver, values=values))

    plans = []
    for plan in fleet.plans:
        if targets := _public_targets(plan.targets):
            plans.append(replace(plan, targets=targets))
    return replace(fleet, labels=labels, expectations=expectations, waivers=waivers, plans=plans)


def _public_labels(labels: Mapping[str, str], left_out: list[str]) -> dict[str, str]:
    return {name: urls.without_secrets(value) for name, value in labels.items() if name not in left_out}


def _public_targets(targets: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Return a rollout's targets without the conditions that contain secrets."""
    public = {field: _public_conditions(field, conditions) for field, conditions in targets.items()}
    return {field: conditions for field, conditions in public.items() if conditions}


def _public_conditions(field: str, conditions: list[str]) -> list[str]:
    """Return a field's conditions without secrets. Only BIOS settings can have any.

    A BIOS setting's value is stored without its secret parts, so the conditions lose the same parts.
    """
    subject, _, name = field.partition(".")
    if subject != "bios":
        return conditions
    public = []
    for condition in conditions:
        value = public_value(name, condition)
        if value is None:
            continue
        is_glob = not re.search(r"@|\w=", condition)  # Its "?" then stands for any character.
        public.append(condition if is_glob else value)
    return public


@contextlib.contextmanager
def hidden_in_errors() -> Iterator[None]:
    """Hide secrets in the InputErrors that the block raises, since a typo can pull one into a message.

    The text that an error quotes is cut off at `password:` or at the login of a URL.
    """
    try:
        yield
    except InputError as error:
        raise InputError(_QUOTED_SECRET.sub(r'\1..."', str(error))) from None
