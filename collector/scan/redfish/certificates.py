"""Trust a BMC's certificate by a CA, or by a recorded fingerprint, as ssh does with host keys."""

import hashlib
import ssl
import threading
from functools import cache
from pathlib import Path

from collector.errors import HostError, Reason
from collector.text import decode

#: Beside the usual ones, these have RSA key exchange, CBC with SHA-1, and keys of 1,024 bits. All encrypt.
OLD_CIPHERS = "HIGH:!aNULL:!eNULL:!PSK:!SRP:@SECLEVEL=1"


@cache
def context(ca_file: str | None, old_ciphers: bool) -> ssl.SSLContext:
    """Return a TLS context.

    Without `ca_file` it verifies nothing, so the caller must check the fingerprint.
    """
    tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if old_ciphers:
        tls_context.set_ciphers(OLD_CIPHERS)
    if ca_file is None:
        tls_context.check_hostname, tls_context.verify_mode = False, ssl.CERT_NONE
        return tls_context
    try:
        tls_context.load_verify_locations(ca_file)
    except OSError as error:
        raise HostError(Reason.SETTINGS, f"cannot use {ca_file}: {error.strerror}") from error
    return tls_context


class Certificates:
    """The files of known certificates. Each line is `HOST:PORT SHA-256`, and a later line wins."""

    def __init__(self, accept_new: bool, replace: bool) -> None:
        self._accept_new, self._replace = accept_new or replace, replace
        self._files: dict[str, dict[str, str]] = {}
        self._lock = threading.Lock()

    def check(self, file: str, name: str, certificate: bytes) -> None:
        """Raise HostError unless a certificate is known or may be accepted. Record one that is accepted."""
        fingerprint = hashlib.sha256(certificate).hexdigest()
        try:
            with self._lock:
                known = self._known(file).get(name)
                if known and known != fingerprint and not self._replace:
                    advice = "if that is expected, run: inv scan HOSTS --replace-keys"
                    raise HostError(Reason.CHANGED_KEY, f"its certificate has changed; {advice}")
                if not known and not self._accept_new:
                    advice = "set `ca_file:` under `bmc:` in the inventory, or scan with --accept-new-keys"
                    raise HostError(Reason.UNKNOWN_KEY, f"its certificate is unknown; {advice}")
                if known != fingerprint:
                    with Path(file).open("a") as lines:
                        lines.write(f"{name} {fingerprint}\n")
                    self._files[file][name] = fingerprint
        except OSError as error:
            raise HostError(Reason.SETTINGS, f"cannot use {file}: {error.strerror}") from error

    def _known(self, file: str) -> dict[str, str]:
        """Return the fingerprints in a file, by HOST:PORT. The file is read only once."""
        if file not in self._files:
            text = decode(Path(file).read_bytes(), errors="replace") if Path(file).exists() else ""
            pairs = (words for words in map(str.split, text.lower().splitlines()) if len(words) == 2)
            self._files[file] = {name: digits.replace(":", "") for name, digits in pairs}
        return self._files[file]
