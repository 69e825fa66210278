"""Log in with the user's keys, certificates and agent. Nothing here ever asks for a secret."""

import base64
import contextlib
import copy
import socket
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_ssh_private_key
from paramiko.agent import AgentSSH
from paramiko.pkey import UnknownKeyType

from collector.errors import HostError, Reason
from collector.scan import remote
from collector.scan.attempt import Attempt
from collector.scan.ssh.ssh_config import Login


def load_key(path: Path) -> paramiko.PKey:
    """Load a private key from a file."""
    try:
        return paramiko.PKey.from_path(path)
    except (paramiko.SSHException, ValueError):
        # paramiko's own parser fails on a key with an empty comment whose length needs no padding,
        # and on one with a damaged certificate beside it.
        key = load_ssh_private_key(path.read_bytes(), None)
        if isinstance(key, EllipticCurvePrivateKey):
            return paramiko.ECDSAKey(vals=(key, key.public_key()))
        if isinstance(key, RSAPrivateKey):
            return paramiko.RSAKey(key=key)
        if isinstance(key, Ed25519PrivateKey):
            return paramiko.Ed25519Key(filename=str(path))
        raise


class _AgentKey(paramiko.AgentKey):
    """An agent's key, offered as the agent holds it. paramiko's class drops an RSA key's certificate."""

    def asbytes(self) -> bytes:
        return self.blob


class Identities:
    """Logs in with the user's private keys, which it reads once for all hosts."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._keys: dict[Path, paramiko.PKey | str] = {}

    def log_in(self, transport: paramiko.Transport, login: Login, attempt: Attempt) -> None:
        """Try each key until one is accepted. If none is, raise a HostError that says why."""
        tried: set[bytes] = set()
        banners = ""
        with contextlib.ExitStack() as stack:
            for key in self._keys_to_try(login, attempt, stack):
                if _offered(key) in tried:
                    continue
                tried.add(_offered(key))
                # An error after a key was offered must not become a transient failure, which is retried.
                with contextlib.suppress(paramiko.SSHException, EOFError, OSError):
                    transport.auth_publickey(login.user, key)
                if transport.is_authenticated():
                    return
                if handler := transport.auth_handler:
                    banners += str(handler.banner)
                if not transport.is_active():
                    break
        # Check the banners only after a failure, since a site's own banner may mention pam_slurm too.
        if remote.SLURM_REFUSAL in banners:
            raise remote.refused_by_slurm()
        problem = self._key(login.identity) if login.identity else None
        if isinstance(problem, str):
            raise HostError(Reason.SETTINGS, f"cannot use the key {login.identity}: {problem}")
        why = "no key was accepted"
        if not tried:
            why = "no key to log in with; set identity_file in the inventory, or start an ssh-agent"
        raise HostError(
            Reason.DENIED,
            f"login denied for {login.user}: {why}. If the `ssh` command can log in,"
            " set `transport: openssh` in the inventory",
        )

    def _keys_to_try(
        self, login: Login, attempt: Attempt, stack: contextlib.ExitStack
    ) -> Iterator[paramiko.PKey]:
        """Yield the keys in the order in which to offer them. A key may be yielded more than once.

        The inventory's key comes first, since a server allows few tries. The rest are in ssh's order.
        """
        paths = [login.identity] if login.identity else list(login.other_identities)
        file_keys = [key for key in map(self._key, paths) if not isinstance(key, str)]
        if login.identity:
            yield from _with_certificates(file_keys, login)
        agent_keys = _agent_keys(login, attempt, stack)
        yield from (key for key in _with_certificates(file_keys, login) if key.public_blob)
        yield from _agent_keys_in_order(agent_keys, _public_keys(file_keys, paths), paths, login)
        yield from _with_certificates(file_keys, login)

    def _key(self, path: Path) -> paramiko.PKey | str:
        """Return the private key in a file, or a text that says why it cannot be used."""
        with self._lock:
            if path not in self._keys:
                try:
                    self._keys[path] = load_key(path)
                except OSError as error:
                    self._keys[path] = str(error.strerror)
                except (TypeError, paramiko.PasswordRequiredException):
                    self._keys[path] = "it has a passphrase; add it to an ssh-agent"
                except (ValueError, UnknownKeyType, UnsupportedAlgorithm, paramiko.SSHException):
                    self._keys[path] = (
                        "it is not an RSA, ECDSA or Ed25519 private key;"
                        " for a security key, set `transport: openssh`"
                    )
            return self._keys[path]


def _public_keys(file_keys: list[paramiko.PKey], paths: list[Path]) -> set[bytes | None]:
    """Return the public keys of the configured identities, even those whose private key is not usable."""
    public_keys: set[bytes | None] = {key.asbytes() for key in file_keys}
    for path in paths:
        public_keys.update(_read_public_key(f"{path}{end}") for end in ("", ".pub", "-cert.pub"))
    return public_keys


def _agent_keys_in_order(
    agent_keys: Sequence[_AgentKey], configured: set[bytes | None], paths: list[Path], login: Login
) -> Iterator[paramiko.PKey]:
    """Yield the agent's keys: those with a certificate, then the configured ones, then any other."""
    certificates = [*login.certificates, *(Path(f"{path}-cert.pub") for path in paths)]
    for key in agent_keys:
        yield from _certified(key, certificates)
    yield from (key for key in agent_keys if _offered(key) in configured)
    if not login.identities_only:
        yield from agent_keys


def _with_certificates(keys: list[paramiko.PKey], login: Login) -> Iterator[paramiko.PKey]:
    """Yield each key with each of its certificates, and then without any, which a server may prefer."""
    for key in keys:
        yield from _certified(key, login.certificates)
        bare = copy.copy(key)
        bare.public_blob = None
        yield from (key, bare)


def _certified(key: paramiko.PKey, certificates: Iterable[Path]) -> Iterator[paramiko.PKey]:
    """Yield a copy of the key with each of these certificates that was issued for it."""
    for path in certificates:
        with contextlib.suppress(OSError, ValueError):
            certified = _AgentKey(key.agent, key.blob) if isinstance(key, _AgentKey) else copy.copy(key)
            certified.load_certificate(str(path))
            # A certificate contains the public key that it was issued for. Its last 32 bytes identify a key.
            if key.asbytes()[-32:] in _offered(certified):
                yield certified


def _offered(key: paramiko.PKey) -> bytes:
    """Return the bytes that the server is offered for a key: its certificate, or else its public key."""
    return key.public_blob.key_blob if key.public_blob else key.asbytes()


def _read_public_key(path: str) -> bytes | None:
    """Read a public key file. With an agent, IdentityFile may name a locked key, or just its public half."""
    with contextlib.suppress(OSError, ValueError, IndexError), open(path, "rb") as file:
        return base64.b64decode(file.readline(65536).split()[1], validate=True)
    return None


def _agent_keys(login: Login, attempt: Attempt, stack: contextlib.ExitStack) -> Sequence[_AgentKey]:
    """Return the ssh-agent's keys. Each host connects anew, since an agent connection is not thread-safe."""
    if not login.agent:
        return []
    link, agent = stack.enter_context(socket.socket(socket.AF_UNIX)), AgentSSH()
    link.settimeout(attempt.remaining() / 2)  # If the agent hangs, time is left for the key files.
    with contextlib.suppress(OSError, paramiko.SSHException):
        link.connect(login.agent)
        agent._connect(link)  # type: ignore[attr-defined]  # paramiko's own Agent knows only $SSH_AUTH_SOCK.
    return [_AgentKey(agent, key.blob) for key in agent.get_keys()]
