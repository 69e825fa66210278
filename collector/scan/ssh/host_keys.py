"""Decide whether the other end of a connection is the host that was meant."""

import base64
import threading
import time
from collections import Counter
from enum import Enum
from fnmatch import fnmatchcase
from pathlib import Path

import paramiko
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as ssh

from collector.errors import HostError, Reason
from collector.scan.ssh.known_hosts import HostKey, KnownHosts
from collector.scan.ssh.ssh_config import Login

CERTIFICATE = "-cert-v01@openssh.com"


class Trust(Enum):
    """Which host keys a scan accepts."""

    KNOWN = "only keys that are known"
    NEW = "those of new hosts too"
    REPLACE = "those of reinstalled hosts too"


class OtherTypeKnownError(Exception):
    """The host offered a key of another type than the known ones. Reconnect, and ask for those types."""

    def __init__(self, types: list[str]) -> None:
        self.types = types


def unknown_key() -> HostError:
    return HostError(Reason.UNKNOWN_KEY, "host key is unknown; to trust it, scan with --accept-new-keys")


def changed_key() -> HostError:
    return HostError(
        Reason.CHANGED_KEY,
        "host key changed; if the host was reinstalled, run: inv scan HOSTS --replace-keys",
    )


def revoked_key() -> HostError:
    return HostError(Reason.CHANGED_KEY, "its host key is marked @revoked")


class HostKeys:
    """Checks host keys against the known_hosts files, which it reads once for all hosts."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._files: dict[Path, KnownHosts] = {}

    def likely_types(self, login: Login) -> tuple[list[str], bool]:
        """Return the types of key to ask for first, and whether to ask for a certificate before those.

        These are the types of the host's known keys, or else the most common types in the files.
        """
        files = self._files_of(login)
        host_types = [key.type for file in files for key in file.unhashed_keys(login.known_as)]
        common = sum((file.types for file in files), Counter[str]()).most_common()
        return host_types or [name for name, _ in common], bool(self._authorities(login))

    def check(self, login: Login, offered: paramiko.PKey, trust: Trust, may_reconnect: bool) -> None:
        """Raise HostError unless the offered key is known or may be accepted. Record one that is accepted.

        With `may_reconnect`, raise OtherTypeKnownError if only keys of other types are known.
        """
        files, key = self._files_of(login), HostKey(offered.get_name(), offered.get_base64())
        signer, flaw = _signer(offered, login) if offered.public_blob else (None, None)
        if _is_any_revoked((key, signer, _certificate_of(offered)), files):
            raise revoked_key()
        has_known_signer = signer in self._authorities(login)
        if (has_known_signer and not flaw) or _is_known(login.known_as, key, files):
            return
        known_types = [known_key.type for file in files for known_key in file.keys(login.known_as)]
        # On another port, ssh also tries the name alone.
        if not known_types and _is_known(login.principal, key, files):
            return
        if known_types and key.type not in known_types and may_reconnect:
            raise OtherTypeKnownError(known_types)
        if known_types and trust is not Trust.REPLACE:
            raise changed_key()
        if trust is Trust.KNOWN and not login.accepts_new_keys:
            if has_known_signer:
                raise HostError(Reason.UNKNOWN_KEY, f"its host certificate {flaw}")
            raise unknown_key()
        if known_types:
            self.forget(login)
        self._add(login, key)

    def _add(self, login: Login, key: HostKey) -> None:
        """Add a host's key to the first known_hosts file."""
        file = self._files_of(login)[0]
        try:
            if not file.add_if_new(login.known_as, key, login.hashes_names):
                raise changed_key()
        except OSError as error:
            raise _file_error("add its key to", file.path, error) from error

    def forget(self, login: Login) -> None:
        """Remove a host's keys from the first known_hosts file."""
        file = self._files_of(login)[0]
        try:
            file.forget(login.known_as)
        except OSError as error:
            raise _file_error("take its old key out of", file.path, error) from error

    def _authorities(self, login: Login) -> list[HostKey]:
        """Return the keys of the certificate authorities that are trusted for a host."""
        # On another port, ssh also tries the name alone.
        names = {login.known_as, login.principal}
        return [
            key
            for file in self._files_of(login)
            for name in names
            for key in file.marked("@cert-authority", name)
        ]

    def _files_of(self, login: Login) -> list[KnownHosts]:
        """Return a login's known_hosts files. Each is read on first use."""
        with self._lock:
            for path in login.known_hosts:
                if path not in self._files:
                    try:
                        self._files[path] = KnownHosts(path)
                    except OSError as error:
                        raise _file_error("read", path, error) from error
            return [self._files[path] for path in login.known_hosts]


def _is_known(name: str, key: HostKey, files: list[KnownHosts]) -> bool:
    return any(file.has(name, key) for file in files)


def _is_any_revoked(keys: tuple[HostKey | None, ...], files: list[KnownHosts]) -> bool:
    return any(key in file.marked("@revoked", None) for file in files for key in keys)


def _file_error(action: str, path: Path, error: OSError) -> HostError:
    return HostError(Reason.SETTINGS, f"cannot {action} {path}: {error.strerror}")


def _certificate_of(offered: paramiko.PKey) -> HostKey | None:
    """Return the certificate that a host offered, in the form of a key, or None if it offered none."""
    blob = offered.public_blob
    return HostKey(blob.key_type, base64.b64encode(blob.key_blob).decode()) if blob else None


def _signer(offered: paramiko.PKey, login: Login) -> tuple[HostKey | None, str | None]:
    """Return the key that signed a host's certificate, and the certificate's flaw, if it has one.

    Both are None if the certificate cannot be read, or its signature is wrong.
    """
    try:
        certificate = ssh.load_ssh_public_identity(" ".join(_certificate_of(offered) or ()).encode())
        if not isinstance(certificate, ssh.SSHCertificate):
            return None, None
        certificate.verify_cert_signature()
    except (ValueError, InvalidSignature, UnsupportedAlgorithm):
        return None, None
    line = certificate.signature_key().public_bytes(ssh.Encoding.OpenSSH, ssh.PublicFormat.OpenSSH)
    names = [name.decode("utf-8", "replace").lower() for name in certificate.valid_principals]
    signer = HostKey(*line.decode().split())
    if certificate.type is not ssh.SSHCertificateType.HOST or certificate.critical_options:
        return signer, "is a user's, or has critical options"
    if not certificate.valid_after <= time.time() < certificate.valid_before:
        return signer, "has expired, or is not yet valid"
    if names and not any(fnmatchcase(login.principal, name) for name in names):
        return signer, "is for another name"
    return signer, None
