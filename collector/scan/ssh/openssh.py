"""Run the probe through the system's own ssh, for what paramiko cannot do."""

import os
import re
import shutil
from collections.abc import Callable

from collector.errors import HostError, Reason
from collector.inventory.model import Target
from collector.scan import remote
from collector.scan.attempt import Attempt
from collector.scan.process import ChildProcess
from collector.scan.ssh import host_keys, ssh_config
from collector.scan.ssh.host_keys import Trust
from collector.scan.ssh.ssh_config import Login

SSH_FAILED = 255

# These options turn off prompts, and whatever a configuration sets up for interactive sessions.
OPTIONS = (
    "BatchMode=yes",
    "RequestTTY=no",
    "RemoteCommand=none",
    "ControlMaster=no",
    "PermitLocalCommand=no",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "LogLevel=INFO",
)

#: Each has a pattern for ssh's error, the reason, the detail, and whether it is transient. The first wins.
SSH_ERRORS = [
    ("Could not resolve hostname.*Temporary", Reason.NO_SUCH_NAME, "cannot look up its address", True),
    ("Could not resolve hostname", Reason.NO_SUCH_NAME, "cannot look up its address", False),
    (remote.DENIALS, Reason.DENIED, "login denied", False),
    ("Connection refused", Reason.REFUSED, "connection refused", True),
    ("No route to host|is unreachable|open failed", Reason.UNREACHABLE, "cannot connect", True),
    ("timed out", Reason.TIMEOUT, "ssh timed out while connecting", False),
    ("kex_exchange_identification|banner exchange", Reason.CONNECTION, "closed before the login", True),
]


def run(
    target: Target, login: Login, trust: Trust, script: str, attempt: Attempt, logged_in: Callable[[], None]
) -> bytes:
    """Run the probe with ssh, and return its output. `logged_in` is called when the probe starts."""
    attempt.enter("waiting for ssh to log in")
    with ChildProcess(_command(target, login, trust), os.environ) as child:
        output = child.communicate(script, attempt, logged_in)
        if remote.is_whole(output):
            return output
        status = child.status(attempt)
        if status != SSH_FAILED:
            raise remote.no_answer(status, output, child.errors(), target.python)
        raise remote.cut_off() if remote.STARTED.encode() in output else _failure(child.errors(), login)


def _command(target: Target, login: Login, trust: Trust) -> list[str]:
    """Return the ssh command line that starts the probe on a host."""
    ssh = shutil.which("ssh")
    if ssh is None:
        raise HostError(Reason.SETTINGS, "`transport: openssh` needs ssh, and there is none on the path")
    # The value "no" is never used, since ssh would then accept a changed key.
    strictness = "accept-new" if login.accepts_new_keys or trust is not Trust.KNOWN else "yes"
    files = " ".join(_quoted(str(path)) for path in login.known_hosts)
    options = [
        *OPTIONS,
        f"StrictHostKeyChecking={strictness}",
        f"UserKnownHostsFile={files}",
        "GlobalKnownHostsFile=none",
    ]
    if target.identity_file:
        options.append(f"IdentityFile={_quoted(target.identity_file)}")
    if not login.hashes_names:
        options.append("HashKnownHosts=no")
    flags = [word for option in options for word in ("-o", option)]
    query = ssh_config.query(target)
    return [ssh, *query.arguments(), *flags, "--", query.name, remote.command(target.python)]


def _quoted(path: str) -> str:
    """Quote a path for use in one of ssh's options."""
    return '"' + re.sub(r'(["\\])', r"\\\1", path.replace("%", "%%")) + '"'


def _failure(errors: bytes, login: Login) -> HostError:
    """Return the HostError that ssh's error output stands for."""
    text = errors.decode("utf-8", "replace")
    changed = re.findall(r"Host key for (\S+) has changed", text)
    if changed and (login.jumps or login.proxy_command) and login.known_as not in map(str.lower, changed):
        return HostError(Reason.CHANGED_KEY, f"at the jump host {changed[0]}: host key changed")
    for message, failure in (
        (remote.SLURM_REFUSAL, remote.refused_by_slurm),
        ("REVOKED HOST KEY", host_keys.revoked_key),
        ("HAS CHANGED", host_keys.changed_key),
        ("Host key verification failed", host_keys.unknown_key),
    ):
        if message in text:
            return failure()
    for pattern, reason, meaning, transient in SSH_ERRORS:
        if re.search(pattern, text):
            return HostError(reason, meaning, transient)
    # A server that hangs up during the login may have refused it, so this is not tried again.
    return HostError(Reason.CONNECTION, f"ssh failed: {remote.last_line(errors)}")
