"""A user's ssh set-up: the configuration, known hosts, certificates and a ProxyCommand."""

import subprocess

from tests.lab import machines

#: A ProxyCommand.
PIPE = """
import os, socket, sys, threading
link = socket.create_connection((sys.argv[1], int(sys.argv[2])))
def send():
    while data := os.read(0, 65536):
        link.sendall(data)
    os._exit(0)
threading.Thread(target=send, daemon=True).start()
while data := link.recv(65536):
    sys.stdout.buffer.write(data)
    sys.stdout.flush()
"""


class Access:
    """Writes a user's ssh set-up, and checks that inv and ssh both get in with it, or both fail."""

    def __init__(self, site, sshd, transport):
        self.site, self.sshd, self.transport = site, sshd, transport
        (site.folder / ".ssh").mkdir()
        self.config, self.known_hosts = site.folder / ".ssh/config", site.folder / ".ssh/known_hosts"
        self.know(sshd)

    def know(self, server):
        """Add a server's key to the known hosts."""
        with self.known_hosts.open("a") as file:
            file.write(server.known_hosts_line(server.host_keys[0]))

    def block(self, head, *lines, server=None):
        """Return a block of ssh's configuration for a server. Its `lines` override the rest."""
        server = server or self.sshd
        own = [] if any("IdentityFile" in line for line in lines) else [f"IdentityFile {server.key}"]
        own += ["HostName 127.0.0.1", f"Port {server.port}", f"UserKnownHostsFile {self.known_hosts}"]
        return "\n  ".join([head, *lines, *own]) + "\n"

    def set_up(self, *blocks, hosts="node", **settings):
        """Write ssh's configuration from these blocks, and an inventory with these settings."""
        self.config.write_text("".join(blocks or [self.block("Host *")]))
        root = str(self.site.root(machines.cpu_only("node")))
        defaults = {"root": root, "transport": self.transport, "retries": 0}
        self.site.inventory(settings=defaults | settings, hosts=[hosts])

    def ssh_works(self):
        """Return whether the real ssh can log in to `node`."""
        command = ["ssh", "-F", self.config, "-o", "BatchMode=yes", "-T", "node", "exit 0"]
        return subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL).returncode == 0

    def assert_works(self):
        assert (self.site.reasons(), self.ssh_works()) == ({}, True)

    def assert_fails(self, reason):
        assert (self.site.reasons(), self.ssh_works()) == ({"node": reason}, False)


def sign(authority, key, *options):
    """Sign a key, and return its certificate's path."""
    subprocess.run(["ssh-keygen", "-q", "-s", authority, "-I", "lab", *options, f"{key}.pub"], check=True)
    return key.with_name(f"{key.name}-cert.pub")
