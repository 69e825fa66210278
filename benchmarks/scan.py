"""A scan beside its peers, over a real sshd: `python -m benchmarks.scan ansible|night_two|many|slow`.

Every host is the same simulated 8 x MI300X, and every client has the same key exchange and ssh_config.
It needs the test extra.
"""

import json
import os
import resource
import sys
import tempfile
from pathlib import Path

from benchmarks import bare_paramiko
from benchmarks.timing import INV, Cost, cost, median
from collector import capture
from collector.inventory.model import Target
from collector.scan.script import probe_script
from collector.scan.ssh.known_hosts import hashed_name
from tests.lab import machines, roots
from tests.lab.sshd import Sshd, public

HOSTS = 200
TOOLS = Path(sys.executable).parent


class Lab:
    def __init__(self, folder: Path, sshd: Sshd) -> None:
        self.folder, self.sshd, self.config = folder, sshd, folder / "ssh_config"
        self.root = str(roots.write(machines.mi300x("node"), folder / "root"))
        self.configure(f"UserKnownHostsFile {sshd.known_hosts}\n")

    def configure(self, lines: str) -> None:
        self.config.write_text(
            f"HostName 127.0.0.1\nPort {self.sshd.port}\nIdentityFile {self.sshd.key}\n{lines}"
        )

    def scan(self, hosts: int, *options: str, **settings: str) -> Cost:
        inventory = self.folder / f"{hosts}.yaml"
        defaults = {"root": self.root, "ssh_config": str(self.config), **settings}
        inventory.write_text(json.dumps({"defaults": defaults, "hosts": [f"n[1-{hosts}]"]}))
        return cost([*INV, "scan", "-i", inventory, "--db", self.folder / f"{hosts}.db", *options])


def show(title: str, spent: Cost, hosts: int = HOSTS) -> Cost:
    cpu = spent.cpu_seconds / hosts * 1000
    print(f"{title}: {spent.seconds:.1f} s, {cpu:.1f} ms of CPU a host, {spent.peak_mb:.0f} MB", flush=True)
    return spent


def ansible(lab: Lab) -> None:
    first, second = show("inv, night one", lab.scan(HOSTS)), show("inv, night two", lab.scan(HOSTS))
    (lab.folder / "hosts").write_text(f"n[1:{HOSTS}] ansible_python_interpreter={lab.sshd.bin}/python3\n")
    tuned = os.environ | {
        "ANSIBLE_PIPELINING": "1",
        "ANSIBLE_SSH_ARGS": f"-F {lab.config}",  # One command a host: a control master would only cost.
        "ANSIBLE_HOME": str(lab.folder / "ansible"),
    }
    command = [TOOLS / "ansible", "all", "-i", lab.folder / "hosts", "-m", "setup", "-f"]
    forks = [int(each) for each in sys.argv[2:]] or [4, 8, 32]
    best = min(show(f"ansible, {each} forks", cost([*command, each], env=tuned)).seconds for each in forks)
    print(f"inv is {best / first.seconds:.1f} times faster on night one, {best / second.seconds:.1f} on two")


def night_two(lab: Lab) -> None:
    lab.scan(HOSTS)
    stored_digests = capture.from_document(roots.capture(machines.mi300x("node"))).digests
    script = lab.folder / "probe.py"
    script.write_text(
        probe_script(Target("node", root=lab.root).options()._replace(stored_digests=stored_digests))
    )
    clush = [
        TOOLS / "clush",
        "-S",
        "-f",
        64,
        "-o",
        f"-F {lab.config}",
        "-w",
        f"n[1-{HOSTS}]",
        "python3 -IBS -",
    ]
    bare = [sys.executable, bare_paramiko.__file__, HOSTS, lab.sshd.port, lab.sshd.key, script]
    rounds = []
    for _ in range(3):
        with script.open() as file:
            rounds.append((lab.scan(HOSTS), cost(clush, stdin=file), cost(bare)))
    titles = "inv", "clush", "bare paramiko"
    ours, theirs, least = map(show, titles, map(median, zip(*rounds, strict=True)))
    print(f"time beside clush: {ours.seconds / theirs.seconds:.2f}")
    print(f"CPU beside bare paramiko: {ours.cpu_seconds / least.cpu_seconds:.2f}")


def many(lab: Lab) -> None:
    """Each host is known by its own name, among 10,000 hashed ones that all have the lab's one key."""
    key = public(lab.sshd.host_keys[0])
    names = [f"n{number}" for number in range(1, 10001)]
    (lab.folder / "hashed").write_text(
        "".join(f"{hashed_name(name, os.urandom(20))} {key}\n" for name in names)
    )
    aliases = "".join(f"Host {name}\nHostKeyAlias {name}\n" for name in names[:2000])
    lab.configure(f"UserKnownHostsFile {lab.folder / 'hashed'}\n{aliases}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    few, all_ = (show(f"{hosts} hosts", lab.scan(hosts), hosts) for hosts in (HOSTS, 2000))
    print(f"ten times the hosts take {all_.seconds / few.seconds:.1f} times as long")


def slow(lab: Lab) -> None:
    """The hosts play a recorded answer, since a thousand probes would wait for these cores instead."""
    script, answer = lab.folder / "probe.py", lab.folder / "answer"
    script.write_text(probe_script(Target("node", root=lab.root).options()))
    with answer.open("w") as file:
        cost([sys.executable, script], stdout=file)
    python = lab.sshd.script("slow", f"cat >/dev/null; sleep 2; cat {answer}")
    serial = show("10 hosts, one after another", lab.scan(10, "--workers", "1", python=python), 10)
    together = show("1,000 hosts", lab.scan(1000, python=python), 1000)
    print(f"{2 * 1000 / together.seconds:.0f} times faster than 1,000 x 2 s", end="; ")
    print(f"{serial.seconds * 100 / together.seconds:.0f} times faster than 100 times the ten")


if __name__ == "__main__":
    benchmark = {each.__name__: each for each in (ansible, night_two, many, slow)}[sys.argv[1]]
    settings = "KexAlgorithms curve25519-sha256,curve25519-sha256@libssh.org", "MaxStartups 200"
    with tempfile.TemporaryDirectory() as temporary, Sshd(Path(temporary) / "sshd", *settings) as server:
        benchmark(Lab(Path(temporary), server))
