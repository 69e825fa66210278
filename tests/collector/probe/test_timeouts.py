import os
import signal
import subprocess
import sys

from collector.probe.options import Options
from collector.scan.script import probe_script
from tests.lab import machines


def test_one_stuck_section_leaves_the_others(site, sshd):
    machine = machines.mi300x("node")
    site.inventory(machine, settings=sshd.settings() | {"timeout": 8})
    stuck = site.folder / "roots/node/sys/class/dmi/id/bios_version"
    stuck.unlink()
    os.mkfifo(stuck)
    assert site.reasons() == {}
    assert site.json("export", "hosts")[0]["bios_version"] is None
    assert [row["vbios"] for row in site.json("export", "gpus")] == [gpu.vbios for gpu in machine.gpus]


def test_a_probe_that_cannot_even_answer_ends_itself(site):
    script = probe_script(Options(root=str(site.root(machines.mi300x("node", "CPX"))), seconds=0.6))
    unread, output = os.pipe2(os.O_NONBLOCK)
    os.write(output, bytes(1 << 22))  # Now it is full.
    os.set_blocking(output, True)
    try:
        probe = subprocess.run([sys.executable, "-"], input=script.encode(), stdout=output, timeout=120)
    finally:
        os.close(unread)
        os.close(output)
    assert probe.returncode == -signal.SIGALRM
