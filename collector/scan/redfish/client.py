"""One connection to one BMC. Basic authentication needs no session, so none can be left open."""

import os
import socket
import ssl
import time
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

import urllib3
from urllib3 import exceptions
from urllib3.connection import HTTPSConnection

from collector.errors import HostError, Reason
from collector.inventory.bmc import BmcAccess
from collector.redfish.tree import MAX_ANSWER_BYTES, UnreadError, parse_answer, path_of
from collector.scan.attempt import Attempt
from collector.scan.redfish import certificates
from collector.text import decode

CONNECT_SECONDS = 20.0
MAX_REDIRECTS = 3
#: If a BMC answers "busy" this many times in a row, no more requests are sent to it.
MAX_BUSY = 3
#: If it says when to ask again, wait for it up to this many times in a row.
MAX_WAITS = 10
LEAST_WAIT_SECONDS = 0.5
_BUSY = (HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.TOO_MANY_REQUESTS)
#: No request is made in this last part of a BMC's time, so that what was read is stored before the deadline.
RESERVED_SHARE = 0.05
#: OpenSSL's reasons for a failed handshake that no choice of ciphers would cure.
_NOT_CAUSED_BY_CIPHERS = ("WRONG_VERSION_NUMBER", "UNSUPPORTED_PROTOCOL", "TLSV1_ALERT_PROTOCOL_VERSION")


class _Answer(NamedTuple):
    status: int
    body: bytes
    location: str | None
    #: The seconds after which a busy BMC wants to be asked again.
    retry_after: float | None


class Client:
    """An HTTP client for one BMC, which keeps within an attempt's deadline."""

    def __init__(self, access: BmcAccess, known: certificates.Certificates, attempt: Attempt) -> None:
        """Prepare the connection to a BMC, with its login. Nothing is sent yet.

        Over HTTPS, the BMC's certificate is checked against a CA file, or else against the `known`
        fingerprints.
        """
        self._address, self._attempt, self._busy_count = access.address, attempt, 0
        headers = {"Accept": "application/json", "OData-Version": "4.0"} | _login_headers(access)
        if access.address.startswith("http:"):
            self._pool = urllib3.connection_from_url(access.address, headers=headers, retries=False)
            return

        class Connection(HTTPSConnection):
            def connect(self) -> None:
                """Connect, and check the certificate before any request, and so any password, is sent."""
                try:
                    super().connect()
                except (ssl.SSLError, ConnectionResetError) as error:
                    raise _handshake_failure(error, access) from error
                if access.ca_file is None:
                    assert isinstance(self.sock, ssl.SSLSocket)
                    certificate = self.sock.getpeercert(binary_form=True) or b""
                    known.check(access.known_certificates, f"{self.host}:{self.port}", certificate)
                    self.is_verified = True

        context = certificates.context(access.ca_file, access.old_ciphers)
        self._pool = urllib3.connection_from_url(
            access.address, headers=headers, retries=False, ssl_context=context, cert_reqs=context.verify_mode
        )
        self._pool.ConnectionCls = Connection

    def close(self) -> None:
        self._pool.close()

    def fetch(self, path: str) -> object:
        """Return the JSON at a path. Redirects are followed only within the same service."""
        self._attempt.enter(f"asking for {path.partition('?')[0]}")
        for _ in range(MAX_REDIRECTS + 1):
            answer = self._get_when_ready(path)
            if not answer.location:
                return _parse(answer)
            target = urljoin(self._address + path, answer.location)
            if _origin(target) != _origin(self._address) or not path_of(urlsplit(target).path):
                raise UnreadError("the BMC redirects to an address outside its Redfish service")
            path = urlsplit(target)._replace(scheme="", netloc="").geturl()
        raise UnreadError("the BMC's redirects go in a loop")

    def _get_when_ready(self, path: str) -> _Answer:
        """Ask for a path, and ask again for as long as the BMC says when to."""
        while True:
            answer = self._get(path)
            self._busy_count = self._busy_count + 1 if answer.status in _BUSY else 0
            if not self._busy_count:
                return answer
            detail = f"the BMC is busy (HTTP {answer.status})"
            if answer.retry_after is None:
                if self._busy_count >= MAX_BUSY:
                    raise HostError(Reason.BUSY, detail)
                raise UnreadError(detail, Reason.BUSY)
            self._wait(answer.retry_after, detail)

    def _wait(self, seconds: float, detail: str) -> None:
        """Wait before the next request.

        Raise HostError after too many waits, or if the time would run out.
        """
        if self._busy_count > MAX_WAITS:
            raise HostError(Reason.BUSY, detail)
        if not self._attempt.pause(seconds):
            raise HostError(Reason.BUSY, f"{detail}, for longer than its timeout allows")

    def _request_timeout(self) -> float:
        """Return the seconds that the next request may take: half of the time that is left."""
        reserve = self._attempt.seconds * RESERVED_SHARE
        seconds = (self._attempt.remaining() - reserve) / 2
        if seconds < reserve / 2:
            raise HostError(Reason.TIMEOUT, f"timed out after {self._attempt.seconds:g} s")
        return seconds

    def _get(self, path: str, is_retry: bool = False) -> _Answer:
        """Send one GET request and return its answer. Retry once if a reused connection was closed."""
        seconds, is_reused = self._request_timeout(), self._pool.num_requests > 0
        deadline = time.monotonic() + seconds
        timeout = urllib3.Timeout(connect=min(CONNECT_SECONDS, seconds), total=seconds)
        try:
            response = self._pool.urlopen("GET", path, redirect=False, timeout=timeout, preload_content=False)
            with self._attempt.interrupted_by(response.shutdown):
                body = _read_body(response, deadline)
        except exceptions.HTTPError as error:
            # A BMC may close an idle connection just as the next request goes out.
            if isinstance(error, exceptions.ProtocolError) and is_reused and not is_retry:
                return self._get(path, is_retry=True)
            raise _failure(error) from error
        return _Answer(
            response.status, body, response.get_redirect_location() or None, _retry_after(response)
        )


def _read_body(response: urllib3.BaseHTTPResponse, deadline: float) -> bytes:
    """Return a response's body. Raise UnreadError if it is too large or too slow."""
    body = bytearray()
    try:
        while chunk := response.read1(65536):
            body += chunk
            if len(body) > MAX_ANSWER_BYTES:
                raise UnreadError(f"its answer is over {MAX_ANSWER_BYTES >> 20} MiB", Reason.ENDLESS)
            if time.monotonic() > deadline:
                raise _too_slow()
    except UnreadError:
        response.close()
        raise
    finally:
        response.release_conn()
    return bytes(body)


def _retry_after(response: urllib3.BaseHTTPResponse) -> float | None:
    """Return the seconds that the header Retry-After gives, as a number or as a date."""
    try:
        seconds = urllib3.Retry().get_retry_after(response)
    except (exceptions.InvalidHeader, ValueError, OverflowError):
        return None
    return None if seconds is None else max(seconds, LEAST_WAIT_SECONDS)


def _parse(answer: _Answer) -> object:
    """Return an answer's JSON, or raise the error that its HTTP status stands for."""
    if answer.status == HTTPStatus.UNAUTHORIZED:  # BMCs lock an account after a few tries.
        raise HostError(Reason.DENIED, "the login was refused (401); check the user and the password")
    if answer.status == HTTPStatus.FORBIDDEN:
        raise UnreadError(
            "forbidden (403): the user lacks a permission, or the BMC lacks a licence", Reason.DENIED
        )
    if answer.status == HTTPStatus.NOT_FOUND:
        raise UnreadError("not found (404)")
    if answer.status != HTTPStatus.OK:
        raise UnreadError(f"HTTP status {answer.status}")
    return parse_answer(answer.body)


def _too_slow() -> UnreadError:
    return UnreadError(
        "the BMC did not answer in time; raise `timeout:` under `bmc:` in the inventory", Reason.TIMEOUT
    )


def _failure(error: exceptions.HTTPError) -> HostError | UnreadError:
    """Convert an error of urllib3: to UnreadError if other resources may still be read, else to HostError."""
    cause = error.__cause__ or error.__context__
    if isinstance(cause, socket.gaierror):
        return HostError(Reason.NO_SUCH_NAME, "its name does not resolve")
    if isinstance(error, exceptions.ConnectTimeoutError):
        reason = Reason.REFUSED if isinstance(cause, ConnectionRefusedError) else Reason.UNREACHABLE
        return HostError(reason, f"cannot connect: {getattr(cause, 'strerror', None) or 'timed out'}")
    if isinstance(error, exceptions.ReadTimeoutError):
        return _too_slow()
    return UnreadError("the connection was lost", Reason.CUT)


def _handshake_failure(error: OSError, access: BmcAccess) -> HostError:
    """Return the error for a failed TLS handshake, with advice if old ciphers may be the cause."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return HostError(Reason.UNKNOWN_KEY, f"its certificate is not trusted: {error.verify_message}")
    reason = getattr(error, "reason", None) or error.strerror
    detail = f"TLS failed: {reason}"
    # A BMC that shares no cipher may send any alert, or just hang up.
    if not access.old_ciphers and reason not in _NOT_CAUSED_BY_CIPHERS:
        detail += "; if the BMC has only old ciphers, set `old_ciphers: true` under `bmc:` in the inventory"
    return HostError(Reason.CONNECTION, detail)


def _origin(url: str) -> tuple[object, ...]:
    """Return a URL's scheme and host, without the scheme's default port."""
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")


def _login_headers(access: BmcAccess) -> dict[str, str]:
    """Return the header for basic authentication, or no header if the inventory gives no login."""
    if not (access.user or access.password_file or access.password_env):
        return {}
    if not (access.user and (access.password_file or access.password_env)):
        raise HostError(
            Reason.SETTINGS, "`bmc:` in the inventory needs both a user and a password_file or password_env"
        )
    try:
        if access.password_file:
            with Path(access.password_file).open("rb") as file:
                password = decode(file.read(4096), errors="replace").strip()
        else:
            password = os.environ.get(access.password_env or "", "")
    except OSError as error:
        raise HostError(Reason.SETTINGS, f"cannot read its password_file: {error.strerror}") from error
    # Do not send an empty or garbled password. BMCs lock an account after a few failed logins.
    if not password or not password.isprintable():
        where = "password_file" if access.password_file else "password_env"
        raise HostError(Reason.SETTINGS, f"its {where} does not have a password, alone on one line")
    return urllib3.make_headers(basic_auth=f"{access.user}:{password}", basic_auth_encoding="utf-8")
