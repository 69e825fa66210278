"""One connection to one BMC. Basic authentication needs no session, so none can be left open."""

import json
import os
import socket
import ssl
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import urllib3
from urllib3 import exceptions
from urllib3.connection import HTTPSConnection

from collector.errors import HostError, Reason
from collector.inventory.bmc import BmcAccess
from collector.redfish.tree import MAX_ANSWER_BYTES, UnreadError, path_of
from collector.scan.attempt import Attempt
from collector.scan.redfish import certificates
from collector.text import decode

CONNECT_SECONDS = 20.0
MAX_REDIRECTS = 3
#: A BMC that says this often in a row that it is busy is left alone.
MAX_BUSY = 3
_BUSY = (HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.TOO_MANY_REQUESTS)


class Client:
    def __init__(self, access: BmcAccess, known: certificates.Certificates, attempt: Attempt) -> None:
        self._address, self._attempt, self._busy = access.address, attempt, 0
        headers = {"Accept": "application/json", "OData-Version": "4.0"} | _login(access)
        if access.address.startswith("http:"):
            self._pool = urllib3.connection_from_url(access.address, headers=headers, retries=False)
            return

        class Connection(HTTPSConnection):
            def connect(self) -> None:
                """No request, and so no password, is sent before the certificate is trusted."""
                super().connect()
                if access.ca_file is None:
                    assert isinstance(self.sock, ssl.SSLSocket)
                    certificate = self.sock.getpeercert(binary_form=True) or b""
                    known.check(access.known_certificates, f"{self.host}:{self.port}", certificate)
                    self.is_verified = True

        context = certificates.context(access.ca_file)
        self._pool = urllib3.connection_from_url(
            access.address, headers=headers, retries=False, ssl_context=context, cert_reqs=context.verify_mode
        )
        self._pool.ConnectionCls = Connection

    def close(self) -> None:
        self._pool.close()

    def fetch(self, path: str) -> object:
        self._attempt.enter(f"asking for {path.partition('?')[0]}")
        for _ in range(MAX_REDIRECTS + 1):
            status, location, body = self._get(path)
            if not location:
                return self._parse(status, body)
            target = urljoin(self._address + path, location)
            if _origin(target) != _origin(self._address) or not path_of(urlsplit(target).path):
                raise UnreadError("it redirects to another service")
            path = urlsplit(target)._replace(scheme="", netloc="").geturl()
        raise UnreadError("its redirects go in a loop")

    def _parse(self, status: int, body: bytes) -> object:
        self._busy = self._busy + 1 if status in _BUSY else 0
        if status == HTTPStatus.UNAUTHORIZED:  # BMCs lock an account after a few tries.
            raise HostError(Reason.DENIED, "the login was refused (401); check the user and the password")
        if self._busy >= MAX_BUSY:
            raise HostError(Reason.BUSY, f"it is busy ({status})")
        if status in _BUSY:
            raise UnreadError(f"it is busy ({status})", Reason.BUSY)
        if status == HTTPStatus.FORBIDDEN:
            raise UnreadError("forbidden (403), for lack of a right or a licence", Reason.DENIED)
        if status != HTTPStatus.OK:
            raise UnreadError(
                "not found (404)" if status == HTTPStatus.NOT_FOUND else f"HTTP status {status}"
            )
        try:
            return json.loads(body)
        except (ValueError, RecursionError) as error:
            raise UnreadError("its answer is not JSON") from error

    def _get(self, path: str, is_retry: bool = False) -> tuple[int, str | None, bytes]:
        left, is_reused = self._attempt.remaining(), self._pool.num_requests > 0
        timeout = urllib3.Timeout(connect=min(CONNECT_SECONDS, left), read=left)
        try:
            response = self._pool.urlopen("GET", path, redirect=False, timeout=timeout, preload_content=False)
            with self._attempt.interrupted_by(response.shutdown):
                body = response.read(MAX_ANSWER_BYTES + 1)
        except exceptions.HTTPError as error:
            # A BMC may close an idle connection just as the next request goes out.
            if isinstance(error, exceptions.ProtocolError) and is_reused and not is_retry:
                return self._get(path, is_retry=True)
            raise self._failure(error) from error
        if len(body) > MAX_ANSWER_BYTES:
            response.close()
            response.release_conn()
            raise UnreadError(f"its answer is over {MAX_ANSWER_BYTES >> 20} MiB", Reason.ENDLESS)
        response.release_conn()
        return response.status, response.get_redirect_location() or None, body

    def _failure(self, error: exceptions.HTTPError) -> HostError:
        cause = error.__cause__ or error.__context__
        if isinstance(cause, socket.gaierror):
            return HostError(Reason.NO_SUCH_NAME, "its name does not resolve")
        if isinstance(error, exceptions.ConnectTimeoutError):
            reason = Reason.REFUSED if isinstance(cause, ConnectionRefusedError) else Reason.UNREACHABLE
            return HostError(reason, f"cannot connect: {getattr(cause, 'strerror', None) or 'timed out'}")
        if isinstance(error, exceptions.ReadTimeoutError):
            return self._attempt.timed_out()
        if isinstance(error, exceptions.SSLError):
            if isinstance(inner := error.args[0], ssl.SSLCertVerificationError):
                return HostError(
                    Reason.UNKNOWN_KEY, f"its certificate is not trusted: {inner.verify_message}"
                )
            return HostError(Reason.CONNECTION, f"TLS failed: {getattr(inner, 'reason', None) or inner}")
        return HostError(Reason.CUT, f"the connection was lost while {self._attempt.stage}")


def _origin(url: str) -> tuple[object, ...]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")


def _login(access: BmcAccess) -> dict[str, str]:
    if not (access.user or access.password_file or access.password_env):
        return {}
    if not (access.user and (access.password_file or access.password_env)):
        raise HostError(Reason.SETTINGS, "it needs both a user, and a password_file or a password_env")
    try:
        if access.password_file:
            with Path(access.password_file).open("rb") as file:
                password = decode(file.read(4096), errors="replace").strip()
        else:
            password = os.environ.get(access.password_env or "", "")
    except OSError as error:
        raise HostError(Reason.SETTINGS, f"cannot read its password_file: {error.strerror}") from error
    # An empty or a garbled one would only use up a try.
    if not password or not password.isprintable():
        where = "password_file" if access.password_file else "password_env"
        raise HostError(Reason.SETTINGS, f"its {where} does not have a password, alone on one line")
    return urllib3.make_headers(basic_auth=f"{access.user}:{password}", basic_auth_encoding="utf-8")
