"""Complete a host's settings from the user's and the system's ssh_config, as ssh itself reads them."""

import getpass
import os
import pwd
import re
import socket
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from collector.errors import HostError, Reason
from collector.inventory.model import Target
from collector.scan.attempt import Attempt
from collector.scan.ssh.config_cache import ConfigCache, Query
from collector.scan.ssh.known_hosts import entry_name

SYSTEM_CONFIG = "/etc/ssh/ssh_config"

#: If any of these is set, only ssh itself can do as the configuration says.
NEEDS_OPENSSH = (
    "hostbasedauthentication",
    "pkcs11provider",
    "knownhostscommand",
    "revokedhostkeys",
    "verifyhostkeydns",
    "proxyusefdpass",
    "bindaddress",
    "bindinterface",
    "nohostauthenticationforlocalhost",
)
UNSET = ("no", "none", "false")
FAMILIES = {"inet": socket.AF_INET, "inet6": socket.AF_INET6}


@dataclass(frozen=True)
class Login:
    address: str
    port: int
    user: str
    family: int
    #: These are the host's names in known_hosts and in a host certificate.
    known_as: str
    principal: str
    #: New keys are added to the first of these files.
    known_hosts: tuple[Path, ...]
    accepts_new_keys: bool
    hashes_names: bool
    #: The inventory's key, which must be usable, and those of the configuration.
    identity: Path | None
    other_identities: tuple[Path, ...]
    certificates: tuple[Path, ...]
    identities_only: bool
    agent: str | None
    jumps: tuple[str, ...]
    #: These are the ProxyCommand with its tokens expanded, and as it was written.
    proxy_command: str | None
    proxy_template: str | None
    needs_openssh: bool

    @property
    def server(self) -> object:
        """The server that gets the first connection: a jump host, a proxy, or the host itself."""
        return self.jumps[:1] or self.proxy_template or (self.address, self.port)


def query(target: Target) -> Query:
    """The query for a target. Its options make the inventory's settings override ssh's configuration."""
    options = ["-F", config] if (config := target.ssh_config or _config_of_another_home()) else []
    options += ["-l", target.user] if target.user else []
    options += ["-p", str(target.port)] if target.port else []
    return Query(tuple(options), target.alias or target.name, None if target.alias else target.address)


@cache
def _real_home() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_dir
    except KeyError:
        return os.path.expanduser("~")


def _config_of_another_home() -> str | None:
    """The file for `ssh -F` if $HOME is not the user's real home, since ssh itself ignores $HOME."""
    if os.path.realpath(os.path.expanduser("~")) == os.path.realpath(_real_home()):
        return None
    return next(filter(os.path.exists, (os.path.expanduser("~/.ssh/config"), SYSTEM_CONFIG)), os.devnull)


def resolve(target: Target, configs: ConfigCache, attempt: Attempt) -> Login:
    config = configs.get(query(target), attempt)

    def first(key: str) -> str | None:
        return config[key][0] if key in config and config[key][0] not in UNSET else None

    address = first("hostname") or target.address or target.name
    port, user = int(first("port") or target.port or 22), first("user") or target.user or getpass.getuser()
    alias = first("hostkeyalias")
    tokens = {
        "h": address,
        "p": str(port),
        "r": user,
        "n": target.alias or target.name,
        "k": alias or target.name,
    }

    def paths(key: str, several_a_line: bool = False) -> tuple[Path, ...]:
        lines = [line for line in config.get(key, ()) if line != "none"]
        return tuple(
            _path(name, tokens)
            for line in lines
            for name in (re.split(r" (?=[/~])", line) if several_a_line else [line])
        )

    files = (*(paths("userknownhostsfile", True) or [Path(os.devnull)]), *paths("globalknownhostsfile", True))
    agent = config.get("identityagent", ["SSH_AUTH_SOCK"])[0]
    if agent == "SSH_AUTH_SOCK" or re.fullmatch(r"\$\w+", agent):
        agent = os.environ.get(agent.removeprefix("$"), "none")
    proxy = first("proxycommand")
    return Login(
        address=address,
        port=port,
        user=user,
        family=FAMILIES.get(first("addressfamily") or "", socket.AF_UNSPEC),
        known_as=alias.lower() if alias else entry_name(address, port),
        principal=(alias or address).lower(),
        known_hosts=(Path(target.known_hosts),) if target.known_hosts else files,
        accepts_new_keys=config.get("stricthostkeychecking", [""])[0] in ("false", "no", "off", "accept-new"),
        hashes_names=bool(first("hashknownhosts")) and not target.known_hosts,
        identity=Path(target.identity_file) if target.identity_file else None,
        other_identities=paths("identityfile"),
        certificates=paths("certificatefile"),
        identities_only=bool(first("identitiesonly")),
        agent=None if agent in ("none", "") else str(_path(agent, tokens)),
        jumps=tuple(filter(None, _expand(first("proxyjump") or "", tokens).split(","))),
        proxy_command=proxy and _expand(proxy, tokens),
        proxy_template=proxy,
        # An open ControlMaster connection may be the only way in, as with two-factor logins.
        needs_openssh=any(map(first, NEEDS_OPENSSH)) or any(map(os.path.exists, paths("controlpath"))),
    )


def jump_target(jump: str, of: Target) -> Target:
    """One hop of a ProxyJump, [user@]host[:port]. As with ssh, the host's own settings do not apply to it."""
    found = re.fullmatch(r"(?:ssh://)?(?:(.+)@)?(?:\[(.+)\]|([^:]+))(?::(\d{1,5}))?", jump)
    if not found:
        raise HostError(Reason.SETTINGS, f"cannot read the ProxyJump {jump}")
    port = int(found[4]) if found[4] else None
    return Target(found[2] or found[3], user=found[1], port=port, ssh_config=of.ssh_config)


def _expand(text: str, tokens: dict[str, str]) -> str:
    """Names, addresses and users have been checked to hold nothing that a shell would act on."""
    local = socket.gethostname()
    own = {"%": "%", "d": os.path.expanduser("~"), "u": getpass.getuser(), "i": str(os.getuid())}
    values = tokens | own | {"l": local, "L": local.partition(".")[0]}
    return re.sub("%(.)", lambda found: values.get(found[1], found[0]), text)


def _path(text: str, tokens: dict[str, str]) -> Path:
    # ssh expanded ~ to the real home, and not to $HOME.
    if text.startswith(own := f"{_real_home().rstrip('/')}/.ssh/"):
        text = "~/.ssh/" + text.removeprefix(own)
    text = re.sub(r"\$\{(\w+)\}", lambda found: os.environ.get(found[1], ""), text)
    return Path(os.path.expanduser(_expand(text, tokens) if "%" in text else text))
