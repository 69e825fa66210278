"""Run the probe over SSH: one connection and one command a host."""

import contextlib
import logging
import socket
import subprocess
import threading
from collections.abc import Callable, Iterator

import paramiko

from collector.errors import HostError, Reason
from collector.inventory.model import Target
from collector.transport import ssh_config
from collector.transport.attempt import NO_PYTHON_STATUS, Attempt, no_answer, read_answer
from collector.transport.known_hosts import HostKey
from collector.transport.ssh_auth import Keyring

# The same under any login shell. -I ignores the user's modules, -B writes no file, -S starts faster.
COMMAND = (
    "sh -c 'for p in python3 /usr/libexec/platform-python; do"
    f" command -v $p >/dev/null && exec $p -IBS -; done; exit {NO_PYTHON_STATUS}'"
)

# Several hosts may share one sshd, which by default drops connections once ten are logging in.
MAX_LOGINS_PER_SERVER = 8

# paramiko logs a traceback for each failed connection, which is reported as one line instead.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class Ssh:
    """What the connections of one scan share."""

    def __init__(self, accept_new_keys: bool) -> None:
        self._keyring = Keyring(accept_new_keys)
        self._logins: dict[tuple[str, int], threading.Semaphore] = {}

    def run(self, target: Target, script: Callable[[], str], attempt: Attempt) -> bytes:
        try:
            attempt.stage = "reading ~/.ssh/config"
            login = ssh_config.resolve(target, attempt.remaining())
            with contextlib.ExitStack() as connection:
                with self._turn(login, attempt):
                    link = connection.enter_context(_connect(login, attempt))
                    connection.enter_context(attempt.interrupted_by(lambda: link.shutdown(socket.SHUT_RDWR)))
                    transport = connection.enter_context(paramiko.Transport(link))
                    self._log_in(transport, login, attempt)
                return _run_probe(transport, script, attempt)
        except (TimeoutError, subprocess.TimeoutExpired) as error:
            raise attempt.timed_out() from error
        except (paramiko.SSHException, EOFError, OSError) as error:
            why = str(error) or "closed by the host"
            raise HostError(Reason.CONNECTION, f"connection failed while {attempt.stage}: {why}") from error

    @contextlib.contextmanager
    def _turn(self, login: ssh_config.Login, attempt: Attempt) -> Iterator[None]:
        attempt.stage = "connecting"
        turns = self._logins.setdefault(
            (login.address, login.port), threading.Semaphore(MAX_LOGINS_PER_SERVER)
        )
        if not turns.acquire(timeout=attempt.remaining()):
            raise attempt.timed_out()
        try:
            yield
        finally:
            turns.release()

    def _log_in(self, transport: paramiko.Transport, login: ssh_config.Login, attempt: Attempt) -> None:
        trusted = self._keyring.host_keys(login)
        _prefer_key_types(transport, trusted)
        # The attempt's deadline is the only one: paramiko's own are shorter.
        transport.banner_timeout = transport.handshake_timeout = attempt.seconds
        transport.auth_timeout = attempt.seconds
        attempt.stage = "waiting for its SSH server"
        transport.start_client(timeout=attempt.remaining())
        self._keyring.check_host(login, trusted, transport.get_remote_server_key())
        attempt.stage = "logging in"
        self._keyring.log_in(transport, login)


def _connect(login: ssh_config.Login, attempt: Attempt) -> socket.socket:
    attempt.stage = "looking up its name"
    try:
        addresses = socket.getaddrinfo(login.address, login.port, type=socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError) as error:
        why = error.strerror if isinstance(error, OSError) else "not a valid name"
        raise HostError(Reason.NO_SUCH_NAME, f"cannot look up its address: {why}") from error
    attempt.stage = "connecting"
    failure = attempt.timed_out()
    for tried, (*_, address) in enumerate(addresses):
        try:
            # An address that is silent, as IPv6 often is, leaves time for the others.
            share = attempt.remaining() / (len(addresses) - tried)
            link = socket.create_connection((str(address[0]), login.port), share)
        except TimeoutError:
            failure = attempt.timed_out()
        except ConnectionRefusedError:
            failure = HostError(Reason.REFUSED, f"connection refused on port {login.port}")
        except OSError as error:
            failure = HostError(Reason.UNREACHABLE, f"cannot connect: {error.strerror}")
        else:
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return link
    raise failure


def _prefer_key_types(transport: paramiko.Transport, trusted: list[HostKey]) -> None:
    """Ask for a type of key that we know, or a host with several would seem to have changed its key."""
    known = {key.type for key in trusted}
    if "ssh-rsa" in known:
        known |= {"rsa-sha2-512", "rsa-sha2-256"}
    options = transport.get_security_options()
    options.key_types = sorted(options.key_types, key=lambda name: name not in known)


def _run_probe(transport: paramiko.Transport, script: Callable[[], str], attempt: Attempt) -> bytes:
    attempt.stage = "waiting for the probe"
    channel = transport.open_session(timeout=attempt.remaining())
    channel.exec_command(COMMAND)
    with contextlib.suppress(OSError):  # It may have ended already; its status then says why.
        channel.sendall(script().encode())
        channel.shutdown_write()
    answer = read_answer(channel.recv)
    if answer is not None:
        return answer
    status = channel.recv_exit_status()
    if status == -1 and not transport.is_active():
        raise EOFError
    raise no_answer(status, channel.recv_stderr(1 << 20))
