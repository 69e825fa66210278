"""The byte stream under an SSH connection: a socket, a ProxyCommand, or a channel through a jump host."""

import contextlib
import os
import re
import socket
import threading
from collections.abc import Callable
from typing import Any, cast

import paramiko
from paramiko.common import cMSG_CHANNEL_CLOSE

from collector.errors import HostError, Reason
from collector.scan import remote
from collector.scan.attempt import Attempt
from collector.scan.process import ChildProcess
from collector.scan.ssh.ssh_config import Login


class Stream:
    """A socket-like object for paramiko.

    It reports the first byte that arrives, which distinguishes a slow server from a silent one.
    """

    def __init__(self, stream: socket.socket | paramiko.Channel, proxy: ChildProcess | None = None) -> None:
        self._stream, self._proxy = stream, proxy
        self.first_bytes = b""
        self.on_first_byte: Callable[[], object] = lambda: None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def recv(self, size: int) -> bytes:
        """Receive data, and call `on_first_byte` the first time that there is any."""
        data = self._stream.recv(size)
        if data and not self.first_bytes:
            self.first_bytes = data
            self.on_first_byte()
        return data

    def wake(self) -> None:
        """Interrupt any thread that is blocked on this stream."""
        if isinstance(self._stream, socket.socket):
            self._stream.shutdown(socket.SHUT_RDWR)
        else:
            # Closing a channel writes to the jump host. If that has stalled, the caller must not wait.
            threading.Thread(target=self.close, daemon=True).start()

    def close(self) -> None:
        """Close the stream, wake any thread that waits on it, and end the ProxyCommand if there is one."""
        if isinstance(self._stream, socket.socket):
            with contextlib.suppress(OSError):
                self.wake()
        with contextlib.suppress(OSError, EOFError):
            self._stream.close()
        if self._proxy:
            self._proxy.__exit__()

    def proxy_failure(self) -> HostError | None:
        """Return an error with the ProxyCommand's message, if there is a proxy and it printed one."""
        if not (self._proxy and (errors := self._proxy.errors())):
            return None
        denied = re.search(remote.DENIALS.encode(), errors) is not None
        detail = f"its ProxyCommand failed: {remote.last_line(errors)}"
        return HostError(Reason.DENIED if denied else Reason.CONNECTION, detail, transient=not denied)


def by_command(command: str) -> Stream:
    """Start a ProxyCommand, and return a stream to its standard input and output."""
    parent_end, child_end = socket.socketpair()
    shell = os.environ.get("SHELL") or "/bin/sh"
    with child_end:
        return Stream(
            parent_end, ChildProcess([shell, "-c", f"exec {command}"], os.environ, child_end.fileno())
        )


class _DropsMessagesAfterClose:
    """A wrapper for a channel's transport that drops any message sent after the channel's close.

    paramiko lets one thread's data follow another's close. sshd then drops the whole connection, with
    every other host on it.
    """

    def __init__(self, transport: paramiko.Transport) -> None:
        self._transport: Any = transport
        self._lock, self._closed = threading.Lock(), False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def _send_user_message(self, message: paramiko.Message) -> None:
        """Send an SSH message, unless this channel's "close" message has already been sent."""
        with self._lock:
            if not self._closed:
                self._closed = message.asbytes().startswith(cMSG_CHANNEL_CLOSE)
                self._transport._send_user_message(message)


def through(jump_host: paramiko.Transport, name: str, login: Login, attempt: Attempt) -> Stream:
    """Open a stream to a host through a connection to the jump host called `name`."""
    attempt.enter(f"connecting through {name}")
    try:
        channel = jump_host.open_channel(
            "direct-tcpip", (login.address, login.port), ("", 0), timeout=attempt.remaining()
        )
        channel.transport = cast(paramiko.Transport, _DropsMessagesAfterClose(jump_host))
        return Stream(channel)
    except (paramiko.SSHException, EOFError, OSError) as error:
        # paramiko keeps one error for all of a connection's channels, so the message may be another host's.
        if jump_host.is_active():
            raise HostError(
                Reason.UNREACHABLE,
                f"{name} cannot connect to this host, or is not allowed to",
                transient=True,
            ) from error
        raise HostError(Reason.CONNECTION, f"the connection to {name} was lost", transient=True) from error


def direct(login: Login, attempt: Attempt) -> Stream:
    """Open a TCP connection to a host, trying each of its addresses in turn."""
    attempt.enter("looking up its name")
    try:
        addresses = socket.getaddrinfo(login.address, login.port, login.family, socket.SOCK_STREAM)
    except socket.gaierror as error:
        detail = f"cannot look up its address: {error.strerror}"
        raise HostError(Reason.NO_SUCH_NAME, detail, transient=error.errno == socket.EAI_AGAIN) from error
    except UnicodeError as error:
        raise HostError(
            Reason.NO_SUCH_NAME, "cannot look up its address: the host name is not valid"
        ) from error
    attempt.enter("connecting")
    failure = attempt.timed_out()
    for tried, (*_, address) in enumerate(addresses):
        try:
            # An address that is silent, as IPv6 often is, leaves time for the others.
            share = attempt.remaining() / (len(addresses) - tried)
            stream = socket.create_connection((str(address[0]), login.port), share)
        except TimeoutError:
            failure = attempt.timed_out()
        except ConnectionRefusedError:
            failure = HostError(Reason.REFUSED, f"connection refused on port {login.port}", transient=True)
        except OSError as error:
            failure = HostError(Reason.UNREACHABLE, f"cannot connect: {error.strerror}", transient=True)
        else:
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return Stream(stream)
    raise failure
