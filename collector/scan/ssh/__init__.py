"""Run the probe over SSH, with one connection and one command for each host."""

import contextlib
import logging
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import cast

import paramiko

from collector.errors import HostError, Reason
from collector.inventory.model import Target
from collector.scan import remote
from collector.scan.attempt import Attempt
from collector.scan.host_by_host import HostByHost
from collector.scan.ssh import openssh, ssh_config, streams
from collector.scan.ssh.config_cache import ConfigCache
from collector.scan.ssh.host_keys import CERTIFICATE, HostKeys, OtherTypeKnownError, Trust, changed_key
from collector.scan.ssh.identities import Identities
from collector.scan.ssh.jump_host import JumpHost
from collector.scan.ssh.login_limit import LoginLimit
from collector.scan.ssh.ssh_config import Login
from collector.scan.ssh.streams import Stream
from collector.scan.transport import ScanSettings

MAX_JUMPS = 8
#: The signature algorithms for a type of key, where they are not named as the type is.
_ALGORITHMS = {"ssh-rsa": ["rsa-sha2-512", "rsa-sha2-256"]}

# paramiko logs a traceback for each failed connection, which is reported as one line instead.
logging.getLogger("paramiko").addHandler(logging.NullHandler())

#: A route lists the name and login of each jump host, and then those of the host itself.
Route = tuple[tuple[str, Login], ...]


class Connection(paramiko.Transport):
    """A paramiko connection that asks for algorithms in an order of our own."""

    def __init__(self, link: Stream, types: Sequence[str], certificates: bool) -> None:
        """Start an SSH connection over `link` that asks for host keys of these `types` first.

        With `certificates`, it prefers a host certificate to a plain key.
        """
        super().__init__(cast(socket.socket, link))
        self.daemon = True
        self._wanted = [algorithm for name in types for algorithm in _ALGORITHMS.get(name, [name])]
        self._certificates = certificates

    @property
    def preferred_keys(self) -> tuple[str, ...]:
        """The host key algorithms to ask for, with the wanted kind (certificate or plain) and types first.

        A host with several keys then shows the one that is known, and does not seem to have changed.
        """

        def rank(name: str) -> tuple[bool, int]:
            bare = name.removesuffix(CERTIFICATE)
            position = self._wanted.index(bare) if bare in self._wanted else len(self._wanted)
            is_certificate = bare != name
            return is_certificate != self._certificates, position

        return tuple(sorted(super().preferred_keys, key=rank))

    @property
    def preferred_ciphers(self) -> tuple[str, ...]:
        """The ciphers to ask for. AES-GCM is first, because paramiko needs the least CPU for it."""
        return tuple(sorted(super().preferred_ciphers, key=lambda name: "gcm" not in name))


class Ssh(HostByHost):
    """The SSH transport. It holds the caches and jump hosts that a scan's connections share."""

    def __init__(self, settings: ScanSettings) -> None:
        """Set up what a scan's SSH connections share: host keys, the user's keys, settings and jump hosts."""
        self._jump_trust = Trust.NEW if settings.accept_new_keys else Trust.KNOWN
        self._trust = Trust.REPLACE if settings.replace_keys else self._jump_trust
        self._host_keys, self._identities, self._logins = HostKeys(), Identities(), LoginLimit()
        self._configs, self._lock = ConfigCache(), threading.Lock()
        self._jump_logins: dict[Target, Login] = {}
        self._jump_hosts: dict[Route, JumpHost] = {}

    def close(self) -> None:
        # Close the nearest jump host first: closing a later one writes through it, and blocks if it stalled.
        for _, jump_host in sorted(self._jump_hosts.copy().items(), key=lambda item: len(item[0])):
            jump_host.close()

    def run(self, target: Target, script: Callable[[], str], attempt: Attempt) -> bytes:
        """Return the probe's output.

        Use paramiko, unless the inventory or ssh's configuration needs OpenSSH.
        """
        with _as_host_errors(attempt):
            attempt.enter("reading ssh's configuration")
            login = ssh_config.resolve(target, self._configs, attempt)
            route = () if target.transport == "openssh" else self._route(target, login, attempt)
            if not route or any(hop.needs_openssh for _, hop in route):
                return self._run_openssh(target, login, script, attempt)
            with contextlib.ExitStack() as stack:
                transport = self._connect(route, self._trust, attempt, stack)
                with attempt.interrupted_by(cast(Stream, transport.sock).wake):
                    return _run_probe(transport, target.python, script, attempt)

    def _run_openssh(
        self, target: Target, login: Login, script: Callable[[], str], attempt: Attempt
    ) -> bytes:
        """Run the probe with the system's ssh. With --replace-keys, forget a changed key and try again."""
        with self._logins.slot(login.server, attempt) as release:
            try:
                return openssh.run(target, login, self._trust, script(), attempt, release)
            except HostError as error:
                # Only the host's own changed key is replaced, not a revoked key or a jump host's.
                if self._trust is not Trust.REPLACE or error.detail != changed_key().detail:
                    raise
            self._host_keys.forget(login)
            return openssh.run(target, login, self._trust, script(), attempt, release)

    def _route(self, target: Target, login: Login, attempt: Attempt, depth: int = 0) -> Route:
        """Return the hops to a host: its jump hosts in order, and then the host itself.

        The first jump host may have jumps of its own. Each later one is reached from the one before.
        """
        if depth > MAX_JUMPS:
            raise HostError(Reason.SETTINGS, "its ProxyJump settings form a loop")
        route: Route = ()
        for hop in (ssh_config.jump_target(jump, target) for jump in login.jumps):
            if hop not in self._jump_logins:
                self._jump_logins[hop] = ssh_config.resolve(hop, self._configs, attempt)
            hop_login = self._jump_logins[hop]
            if route:
                route = (*route, (hop.name, hop_login))
            else:
                route = self._route(hop, hop_login, attempt, depth + 1)
        return (*route, (target.name, login))

    def _jump_host(self, route: Route) -> JumpHost:
        """Return the shared JumpHost at the end of a route, and create it on first use."""

        def connect(attempt: Attempt) -> paramiko.Transport:
            with _as_host_errors(attempt), contextlib.ExitStack() as stack:
                transport = self._connect(route, self._jump_trust, attempt, stack)
                stack.pop_all()  # The connection stays open for the other hosts behind this jump host.
                return transport

        with self._lock:
            return self._jump_hosts.setdefault(route, JumpHost(route[-1][0], connect))

    def _connect(
        self, route: Route, trust: Trust, attempt: Attempt, stack: contextlib.ExitStack
    ) -> paramiko.Transport:
        """Connect and log in to the last host of a route. `stack` closes the connection."""
        login = route[-1][1]
        types, certificates = self._host_keys.likely_types(login)
        jump_host = self._jump_host(route[:-1]) if route[:-1] else None
        via = stack.enter_context(jump_host.connection(attempt)) if jump_host else None

        def open_stream() -> Stream:
            """Open the byte stream to the host: through a jump host, a ProxyCommand, or directly."""
            if jump_host and via:
                return streams.through(via, jump_host.name, login, attempt)
            if login.proxy_command:
                return streams.by_command(login.proxy_command)
            return streams.direct(login, attempt)

        def log_in(types: Sequence[str], may_reconnect: bool) -> paramiko.Transport:
            """Open a connection, check the host's key, and log in. Close the connection again on failure."""
            with contextlib.ExitStack() as cleanup:
                stream = cleanup.enter_context(contextlib.closing(open_stream()))
                transport = cleanup.enter_context(Connection(stream, types, certificates and may_reconnect))
                with attempt.interrupted_by(stream.wake):
                    self._host_keys.check(login, _handshake(transport, stream, attempt), trust, may_reconnect)
                    attempt.enter("logging in")
                    self._identities.log_in(transport, login, attempt)
                    attempt.enter("waiting for its login scripts", Reason.LOGIN_HANGS)
                    # sshd reports success before it stops counting the login against MaxStartups.
                    # It answers requests only afterwards, so the slot is kept until it has answered one.
                    transport.global_request("keepalive@openssh.com")
                stack.push(cleanup.pop_all())
                return transport

        server = (jump_host, login.address, login.port) if jump_host else login.server
        with self._logins.slot(server, attempt):
            try:
                return log_in(types, may_reconnect=True)
            except OtherTypeKnownError as known:
                return log_in(known.types, may_reconnect=False)


@contextlib.contextmanager
def _as_host_errors(attempt: Attempt) -> Iterator[None]:
    """Turn the exceptions of paramiko and of sockets into HostError."""
    try:
        yield
    except TimeoutError as error:
        raise attempt.timed_out() from error
    except (paramiko.SSHException, EOFError, OSError) as error:
        why = str(error).removesuffix(": ") or "closed by the host"
        permanent = isinstance(error, paramiko.ssh_exception.IncompatiblePeer)
        hint = ""
        if permanent:
            hint = "; if the `ssh` command can log in, set `transport: openssh` in the inventory"
        raise HostError(
            Reason.CONNECTION, f"connection failed while {attempt.stage}: {why}{hint}", not permanent
        ) from error


def _handshake(transport: paramiko.Transport, link: Stream, attempt: Attempt) -> paramiko.PKey:
    """Start the SSH session, and return the server's host key. A failure gets the most exact reason."""
    # Lengthen paramiko's own timeouts, so that only the attempt's deadline applies.
    transport.banner_timeout = transport.handshake_timeout = transport.auth_timeout = attempt.seconds
    attempt.enter("waiting for its SSH server to answer", Reason.SILENT)
    link.on_first_byte = lambda: attempt.enter("waiting for its slow SSH server", Reason.SLOW_BANNER)
    try:
        transport.start_client(timeout=attempt.remaining())
        return transport.get_remote_server_key()
    except (paramiko.SSHException, EOFError, OSError) as error:
        attempt.remaining()
        if failure := link.proxy_failure():
            raise failure from error
        # paramiko allows only 2 s for a banner's later lines.
        if isinstance(error.__context__, TimeoutError):
            detail = "its SSH server stalled in its greeting"
            raise HostError(Reason.SLOW_BANNER, detail, transient=True) from error
        if not transport.remote_version and (greeting := remote.last_line(link.first_bytes)):
            detail = f"its SSH server closed the connection before the login, and said: {greeting}"
            raise HostError(Reason.CONNECTION, detail, transient=True) from error
        raise


def _run_probe(
    transport: paramiko.Transport, python: str | None, script: Callable[[], str], attempt: Attempt
) -> bytes:
    """Run the probe on an open connection, and return its output."""
    # A long timeout stops paramiko's thread polling ten times a second. Cancelling still wakes it.
    cast(Stream, transport.sock).settimeout(attempt.remaining())
    channel = transport.open_session(timeout=attempt.remaining())
    channel.exec_command(remote.command(python))
    with contextlib.suppress(OSError, EOFError):  # If the command has already ended, its status says why.
        channel.sendall(script().encode())
        channel.shutdown_write()
    output = remote.read(channel.recv, attempt)
    if remote.is_whole(output):
        return output
    status = channel.recv_exit_status()
    if status == -1 and not _is_still_connected(transport):
        raise remote.cut_off()
    raise remote.no_answer(status, output, channel.recv_stderr(1 << 20), python)


def _is_still_connected(transport: paramiko.Transport) -> bool:
    """Wait briefly before checking, since a channel closes just before its connection is marked as lost."""
    transport.join(0.1)
    return transport.is_active()
