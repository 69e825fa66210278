"""Who is at each end of a connection: the host's key, and ours."""

import contextlib
import threading
from collections.abc import Generator, Iterator
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_ssh_private_key
from paramiko.pkey import UnknownKeyType

from collector.errors import HostError, Reason
from collector.transport.known_hosts import HostKey, KnownHosts
from collector.transport.ssh_config import Login


def load_key(path: Path) -> paramiko.PKey:
    try:
        return paramiko.PKey.from_path(path)
    except paramiko.SSHException:
        # paramiko's own parser fails on a key with an empty comment whose length needs no padding.
        key = load_ssh_private_key(path.read_bytes(), None)
        if isinstance(key, EllipticCurvePrivateKey):
            return paramiko.ECDSAKey(vals=(key, key.public_key()))
        if isinstance(key, RSAPrivateKey):
            return paramiko.RSAKey(key=key)
        raise


class Keyring:
    """The keys of one scan. Each file is read once, whatever the number of hosts."""

    def __init__(self, accept_new_keys: bool) -> None:
        self._accept_new_keys = accept_new_keys
        self._lock = threading.Lock()
        self._known_hosts: dict[Path, KnownHosts] = {}
        self._identities: dict[Path, paramiko.PKey | str] = {}

    def host_keys(self, login: Login) -> list[HostKey]:
        return [key for file in self._files(login) for key in file.keys(login.known_as)]

    def check_host(self, login: Login, trusted: list[HostKey], offered: paramiko.PKey) -> None:
        key = HostKey(offered.get_name(), offered.get_base64())
        files = self._files(login)
        if any(key in file.revoked for file in files):
            raise HostError(Reason.CHANGED_KEY, "its host key is marked @revoked")
        if key in trusted:
            return
        if not trusted and not self._accept_new_keys:
            raise HostError(
                Reason.UNKNOWN_KEY, "host key is unknown; to trust it, scan with --accept-new-keys"
            )
        try:
            accepted = not trusted and files[0].trust_first(login.known_as, key)
        except OSError as error:
            raise HostError(
                Reason.SETTINGS, f"cannot add its key to {files[0].path}: {error.strerror}"
            ) from error
        if not accepted:
            raise HostError(
                Reason.CHANGED_KEY,
                "host key changed; if it was reinstalled, remove the old key (ssh-keygen -R)"
                " and scan with --accept-new-keys",
            )

    def log_in(self, transport: paramiko.Transport, login: Login) -> None:
        tried: set[bytes] = set()
        with contextlib.closing(self._keys(login)) as keys:
            for key in keys:
                if key.asbytes() in tried:
                    continue
                tried.add(key.asbytes())
                with contextlib.suppress(paramiko.AuthenticationException):
                    transport.auth_publickey(login.user, key)
                if transport.is_authenticated():
                    return
                if not transport.is_active():
                    break
        problem = self._identity(login.identity) if login.identity else None
        if isinstance(problem, str):
            raise HostError(Reason.SETTINGS, f"cannot use the key {login.identity}: {problem}")
        if not tried:
            raise HostError(Reason.DENIED, "no key to log in with: set identity_file, or start an ssh-agent")
        raise HostError(Reason.DENIED, f"login denied for {login.user}: no key was accepted")

    def _keys(self, login: Login) -> Generator[paramiko.PKey, None, None]:
        """The inventory's key first, since a server allows few tries."""
        yield from self._usable([login.identity] if login.identity else [])
        # A connection to the agent for each host: one would not bear several threads.
        with contextlib.suppress(paramiko.SSHException), contextlib.closing(paramiko.Agent()) as agent:
            yield from agent.get_keys()
        if not login.identity:
            yield from self._usable(login.other_identities)

    def _usable(self, paths: list[Path]) -> Iterator[paramiko.PKey]:
        return (key for key in map(self._identity, paths) if not isinstance(key, str))

    def _identity(self, path: Path) -> paramiko.PKey | str:
        """A private key, or why it cannot be used."""
        with self._lock:
            if path not in self._identities:
                try:
                    self._identities[path] = load_key(path)
                except OSError as error:
                    self._identities[path] = str(error.strerror)
                except (TypeError, paramiko.PasswordRequiredException):
                    self._identities[path] = "it has a passphrase; add it to an ssh-agent"
                except (ValueError, UnknownKeyType, UnsupportedAlgorithm, paramiko.SSHException):
                    self._identities[path] = "it is no RSA, ECDSA or Ed25519 private key"
            return self._identities[path]

    def _files(self, login: Login) -> list[KnownHosts]:
        with self._lock:
            for path in login.known_hosts:
                if path not in self._known_hosts:
                    try:
                        self._known_hosts[path] = KnownHosts(path)
                    except OSError as error:
                        raise HostError(Reason.SETTINGS, f"cannot read {path}: {error.strerror}") from error
            return [self._known_hosts[path] for path in login.known_hosts]
