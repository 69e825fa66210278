"""A real OpenSSH server on loopback, with keys and configuration of its own."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

PROGRAM = shutil.which(
    "sshd", path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/usr/local/sbin"])
)


def free_port():
    """Return a port on loopback that is free now."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def make_key(path, kind="ed25519", passphrase=""):
    """Write a new pair of keys, and return the private key's path."""
    size = ["-b", "2048"] if kind == "rsa" else []  # Longer ones take seconds to find.
    subprocess.run(
        ["ssh-keygen", "-q", "-t", kind, *size, "-N", passphrase, "-C", "", "-f", path], check=True
    )
    return Path(path)


def public(key):
    """Return the public key that belongs to a private key's path."""
    return Path(f"{key}.pub").read_text().strip()


class Sshd:
    """Runs as the user who starts it, and lets only that user in.

    Logins get `home` as their home and `bin` first on their path, so a test can plant a login
    script or another python3 there.
    """

    def __init__(self, folder, *settings):
        self.folder, self._settings = Path(folder), settings
        self.folder.mkdir(exist_ok=True)
        self.home, self.bin = self.folder / "home", self.folder / "bin"
        self.home.mkdir()
        self.bin.mkdir()
        (self.bin / "python3").symlink_to(Path(sys.executable).resolve())
        (self.bin / "sh").symlink_to(shutil.which("sh"))
        self.host_keys = [make_key(self.folder / f"host_{kind}", kind) for kind in ("ed25519", "ecdsa")]
        self.key = make_key(self.folder / "user_key")
        self.authorize(self.key)
        self.log = self.folder / "log"
        self._start()
        self.known_hosts = self.folder / "known_hosts"
        self.known_hosts.write_text(self.known_hosts_line(self.host_keys[0]))

    def _start(self):
        """Start the server on a free port, and wait until it listens."""
        if os.geteuid() == 0:
            # Root's sshd insists on this empty folder, which the system's service would have made.
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
        for _ in range(5):  # Another process can take a free port before sshd does.
            self.port = free_port()
            settings = [
                f"ListenAddress 127.0.0.1:{self.port}",
                *(f"HostKey {key}" for key in self.host_keys),
                f"AuthorizedKeysFile {self.folder / 'authorized_keys'}",
                f"AllowUsers {getpass.getuser()}",
                f"SetEnv HOME={self.home} PATH={self.bin}",
                "PidFile none",
                "StrictModes no",
                "PermitUserRC no",
                "AuthenticationMethods publickey",
                *self._settings,
            ]
            (self.folder / "config").write_text("\n".join(settings) + "\n")
            command = [PROGRAM, "-D", "-f", self.folder / "config", "-E", self.log]
            # From OpenSSH 9.8, failed logins would lock loopback out of the tests that follow.
            lenient = [*command, "-o", "PerSourcePenalties no"]
            if subprocess.run([*lenient, "-t"], capture_output=True).returncode == 0:
                command = lenient
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
            while self.process.poll() is None:
                if self.log.exists() and f"listening on 127.0.0.1 port {self.port}" in self.log.read_text():
                    return
                time.sleep(0.01)
        raise RuntimeError(f"sshd did not start: {self.log.read_text()}")

    def restart(self, *settings):
        """Start again on another port, with these further lines of configuration."""
        self.stop()
        self._settings = settings
        self._start()
        self.known_hosts.write_text(self.known_hosts_line(self.host_keys[0]))

    def authorize(self, key, options=""):
        """Let a key in. `options` are those of authorized_keys."""
        with (self.folder / "authorized_keys").open("a") as file:
            file.write(f"{options} {public(key)}\n".lstrip())

    def script(self, name, text):
        """Put a shell script on the logins' path, and return its own path."""
        path = self.bin / name
        path.unlink(missing_ok=True)
        path.write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{text}\n")
        path.chmod(0o755)
        return str(path)

    def logins(self):
        """Return how many logins have succeeded."""
        return self.log.read_text().count("Accepted publickey")

    def known_hosts_line(self, key):
        """Return the line that says that this server has a key."""
        return f"[127.0.0.1]:{self.port} {public(key)}\n"

    def settings(self):
        """Return the inventory's keys for a host behind this server."""
        return {
            "address": "127.0.0.1",
            "port": self.port,
            "identity_file": str(self.key),
            "known_hosts": str(self.known_hosts),
            "retries": 0,
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        with contextlib.suppress(ProcessLookupError):
            self.process.terminate()
        self.process.wait()
