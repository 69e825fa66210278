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
from collector.scan.ssh.config_cache import Config, ConfigCache, Query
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
    """All the settings that are needed to connect and log in to one host."""

    address: str
    port: int
    user: str
    family: int
    #: The host's names in known_hosts and in a host certificate.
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
    #: The ProxyCommand with its tokens expanded, and as it was written.
    proxy_command: str | None
    proxy_template: str | None
    needs_openssh: bool

    @property
    def server(self) -> object:
        """The server that gets the first connection: a jump host, a proxy, or the host itself."""
        return self.jumps[:1] or self.proxy_template or (self.address, self.port)


def query(target: Target) -> Query:
    """Return the host name and the options with which to run ssh, or `ssh -G`, for a host.

    The options make the inventory's settings override those of ssh's configuration.
    """
    options = ["-F", config] if (config := target.ssh_config or _config_of_another_home()) else []
    if target.user:
        options += ["-l", target.user]
    if target.port:
        options += ["-p", str(target.port)]
    return Query(tuple(options), target.alias or target.name, None if target.alias else target.address)


@cache
def _real_home() -> str:
    """Return the user's home folder from the password database, which is the one that ssh uses."""
    try:
        return pwd.getpwuid(os.getuid()).pw_dir
    except KeyError:
        return os.path.expanduser("~")


def _config_of_another_home() -> str | None:
    """Return the file for `ssh -F` if $HOME is not the user's real home, since ssh ignores $HOME."""
    if os.path.realpath(os.path.expanduser("~")) == os.path.realpath(_real_home()):
        return None
    return next(filter(os.path.exists, (os.path.expanduser("~/.ssh/config"), SYSTEM_CONFIG)), os.devnull)


def resolve(target: Target, configs: ConfigCache, attempt: Attempt) -> Login:
    """Return a target's login, from its settings in the inventory and in ssh's configuration."""
    config = configs.get(query(target), attempt)

    def first(key: str) -> str | None:
        """Return a setting's first value, or None if it is missing or turned off."""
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

    proxy = first("proxycommand")
    # An open ControlMaster connection may be the only way in, as with two-factor logins.
    has_control_master = any(map(os.path.exists, _paths(config, "controlpath", tokens)))
    return Login(
        address=address,
        port=port,
        user=user,
        family=FAMILIES.get(first("addressfamily") or "", socket.AF_UNSPEC),
        known_as=alias.lower() if alias else entry_name(address, port),
        principal=(alias or address).lower(),
        known_hosts=_known_hosts_files(target, config, tokens),
        accepts_new_keys=config.get("stricthostkeychecking", [""])[0] in ("false", "no", "off", "accept-new"),
        hashes_names=bool(first("hashknownhosts")) and not target.known_hosts,
        identity=Path(target.identity_file) if target.identity_file else None,
        other_identities=_paths(config, "identityfile", tokens),
        certificates=_paths(config, "certificatefile", tokens),
        identities_only=bool(first("identitiesonly")),
        agent=_agent_socket(config, tokens),
        jumps=tuple(filter(None, _expand(first("proxyjump") or "", tokens).split(","))),
        proxy_command=proxy and _expand(proxy, tokens),
        proxy_template=proxy,
        needs_openssh=any(map(first, NEEDS_OPENSSH)) or has_control_master,
    )


def _paths(
    config: Config, key: str, tokens: dict[str, str], several_a_line: bool = False
) -> tuple[Path, ...]:
    """Return the paths that a setting names, with their tokens expanded.

    `several_a_line` says that one line of this setting can hold several paths.
    """
    names: list[str] = []
    for line in config.get(key, ()):
        if line == "none":
            continue
        if several_a_line:
            names += re.split(r" (?=[/~])", line)
        else:
            names.append(line)
    return tuple(_path(name, tokens) for name in names)


def _known_hosts_files(target: Target, config: Config, tokens: dict[str, str]) -> tuple[Path, ...]:
    """Return the known_hosts files of a target. The first is the one to which new keys are added."""
    if target.known_hosts:
        return (Path(target.known_hosts),)
    user_files = _paths(config, "userknownhostsfile", tokens, several_a_line=True) or (Path(os.devnull),)
    return user_files + _paths(config, "globalknownhostsfile", tokens, several_a_line=True)


def _agent_socket(config: Config, tokens: dict[str, str]) -> str | None:
    """Return the path of the ssh-agent's socket, or None if no agent is to be used."""
    agent = config.get("identityagent", ["SSH_AUTH_SOCK"])[0]
    if agent == "SSH_AUTH_SOCK" or re.fullmatch(r"\$\w+", agent):
        agent = os.environ.get(agent.removeprefix("$"), "none")
    return None if agent in ("none", "") else str(_path(agent, tokens))


def jump_target(jump: str, destination: Target) -> Target:
    """Parse one hop of a ProxyJump, [user@]host[:port]. It inherits only `ssh_config`, as in ssh."""
    parts = re.fullmatch(r"(?:ssh://)?(?:(.+)@)?(?:\[(.+)\]|([^:]+))(?::(\d{1,5}))?", jump)
    if not parts:
        raise HostError(Reason.SETTINGS, f"cannot read the ProxyJump {jump}")
    user, bracketed_host, host, port = parts.groups()
    return Target(
        bracketed_host or host, user=user, port=int(port) if port else None, ssh_config=destination.ssh_config
    )


def _expand(text: str, tokens: dict[str, str]) -> str:
    """Replace ssh's tokens, such as %h, in a text.

    This is safe in a command, because names, addresses and users were checked to have no characters that a
    shell would act on.
    """
    local = socket.gethostname()
    user_tokens = {"%": "%", "d": os.path.expanduser("~"), "u": getpass.getuser(), "i": str(os.getuid())}
    values = tokens | user_tokens | {"l": local, "L": local.partition(".")[0]}
    return re.sub("%(.)", lambda token: values.get(token[1], token[0]), text)


def _path(text: str, tokens: dict[str, str]) -> Path:
    """Return a path from ssh's configuration, with ~, variables and tokens expanded."""
    # ssh expanded ~ to the real home, and not to $HOME.
    if text.startswith(real_ssh_folder := f"{_real_home().rstrip('/')}/.ssh/"):
        text = "~/.ssh/" + text.removeprefix(real_ssh_folder)
    text = re.sub(r"\$\{(\w+)\}", lambda variable: os.environ.get(variable[1], ""), text)
    return Path(os.path.expanduser(_expand(text, tokens) if "%" in text else text))
