"""Complete a host's settings from ~/.ssh/config, as ssh itself reads it."""

import getpass
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from collector.errors import HostError, Reason
from collector.inventory.model import Target
from collector.transport.known_hosts import entry_name

DEFAULT_IDENTITIES = ["~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"]
SYSTEM_KNOWN_HOSTS = "/etc/ssh/ssh_known_hosts"


@dataclass(frozen=True)
class Login:
    address: str
    port: int
    user: str
    known_as: str
    #: New keys go into the first.
    known_hosts: list[Path]
    #: The inventory's key, which must be usable, and those to try after the agent's.
    identity: Path | None
    other_identities: list[Path]


def resolve(target: Target, seconds: float) -> Login:
    config = _ask_ssh(target, seconds)

    def first(key: str) -> str | None:
        return config[key][0] if key in config else None

    if any(first(key) not in (None, "none") for key in ("proxyjump", "proxycommand")):
        raise HostError(Reason.SETTINGS, "~/.ssh/config reaches it through a proxy, which inv cannot use")
    address = target.address or first("hostname") or target.name
    port = target.port or int(first("port") or 22)
    user_files = (first("userknownhostsfile") or "~/.ssh/known_hosts").split()
    known_hosts = [target.known_hosts] if target.known_hosts else [*user_files, SYSTEM_KNOWN_HOSTS]
    return Login(
        address=address,
        port=port,
        user=target.user or first("user") or getpass.getuser(),
        known_as=first("hostkeyalias") or entry_name(address, port),
        known_hosts=[Path(os.path.expanduser(name)) for name in known_hosts],
        identity=Path(target.identity_file) if target.identity_file else None,
        other_identities=[
            Path(os.path.expanduser(name)) for name in config.get("identityfile", DEFAULT_IDENTITIES)
        ],
    )


def _ask_ssh(target: Target, seconds: float) -> dict[str, list[str]]:
    path = os.path.expanduser("~/.ssh/config")
    ssh = shutil.which("ssh")
    if not (ssh and os.path.exists(path)):
        return {}
    command = [ssh, "-G", "-F", path, *(["-l", target.user] if target.user else []), "--", target.name]
    result = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=seconds
    )
    if result.returncode:
        complaint = result.stderr.strip().partition("\n")[0]
        raise HostError(Reason.SETTINGS, f"ssh cannot read its configuration: {complaint}")
    config: dict[str, list[str]] = {}
    for line in result.stdout.splitlines():
        key, _, value = line.partition(" ")
        config.setdefault(key, []).append(value)
    return config
