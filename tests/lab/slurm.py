"""A real Slurm cluster, with a configuration and a munge key of its own.

srun listens on every address whatever the configuration says, so all of it runs in a network
namespace that has only loopback. There every port is free.
"""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

PROGRAMS = "munged slurmctld slurmd sinfo srun scontrol squeue scancel sbatch unshare nsenter setpriv ip ss"


def wait_for(condition, what):
    """Wait until a condition holds, or fail after two minutes. `what` is for the message."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)


class Slurm:
    """Needs root. `bin` has Slurm's clients, which enter the namespace.

    The nodes have two CPUs each. Those in `absent` have no slurmd. `health_check` is the text of
    the HealthCheckProgram, which each node runs every few seconds. Those in `unsized` have no RealMemory.
    `patience` is the seconds that each part of Slurm waits for another. Each node offers `gpus` GPUs.
    `topology` is the text of a topology.conf.
    """

    def __init__(
        self,
        find,
        nodes,
        absent=(),
        health_check="#!/bin/sh\n",
        unsized=(),
        patience=60,
        gpus=0,
        topology=None,
    ):
        self._patience, self._gpus, self._topology = patience, gpus, topology
        self._programs = {name: find(name) for name in PROGRAMS.split()}
        # A socket's path must be short.
        self.folder = Path(tempfile.mkdtemp(prefix="inv-slurm-"))
        self.bin = self.folder / "bin"
        self._processes, self._namespace = [], None
        try:
            self._start(nodes, absent, health_check, unsized)
        except BaseException:
            self.stop()
            raise

    def _start(self, nodes, absent, health_check, unsized):
        """Make the namespace and the configuration, start the daemons, and wait for the nodes."""
        folder = self.folder
        folder.chmod(0o755)
        self.bin.mkdir()
        holder = subprocess.Popen(
            [self._programs["unshare"], "--net", "sh", "-c", "echo in; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._processes.append(holder)
        assert holder.stdout.readline() == b"in\n"
        namespace = os.readlink(f"/proc/{holder.pid}/ns/net")
        assert namespace != os.readlink("/proc/self/ns/net")
        self._namespace = namespace
        self._enter = [self._programs["nsenter"], f"--net=/proc/{holder.pid}/ns/net"]
        self._enter += ["env", f"SLURM_CONF={folder}/slurm.conf"]
        self.run("ip", "link", "set", "lo", "up")
        # With 127.0.0.1 alone, getaddrinfo takes IPv4 for not configured.
        self.run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")
        for name in ("sinfo", "srun", "scontrol"):
            command = shlex.join([*self._enter, self._programs[name]])
            self._script(self.bin / name, f'#!/bin/sh\nexec {command} "$@"\n')
        self._script(folder / "health", health_check)
        (folder / "key").touch(0o600)
        (folder / "key").write_bytes(os.urandom(128))
        settings = [
            "ClusterName=lab",
            "SlurmctldHost=localhost(127.0.0.1)",
            "SlurmUser=root",
            f"AuthInfo=socket={folder}/munge",
            f"StateSaveLocation={folder}/state",
            f"SlurmdSpoolDir={folder}/%n",
            f"SlurmctldPidFile={folder}/slurmctld.pid",
            f"SlurmdPidFile={folder}/%n.pid",
            f"PlugStackConfig={folder}/plugstack.conf",
            f"HealthCheckProgram={folder}/health",
            "HealthCheckInterval=1",
            "MailProg=/bin/true",
            "ProctrackType=proctrack/pgid",
            "TaskPlugin=task/none",
            "SelectType=select/cons_tres",
            "SelectTypeParameters=CR_CPU_Memory",
            "SchedulerParameters=batch_sched_delay=0,sched_min_interval=0",
            "SlurmdParameters=config_overrides",
            f"MessageTimeout={self._patience}",
            "KillWait=1",
            *(["GresTypes=gpu", f"NodeName=DEFAULT Gres=gpu:mi300x:{self._gpus}"] if self._gpus else []),
            *(
                f"NodeName={name} NodeHostname=localhost NodeAddr=127.0.0.1 Port={7000 + number}"
                f" CPUs=2{'' if name in unsized else ' RealMemory=4096'}"
                for number, name in enumerate([*nodes, *absent])
            ),
            "PartitionName=main Nodes=ALL Default=YES",
            f"PartitionName=spare Nodes={nodes[-1]} Hidden=YES",
        ]
        if self._topology:
            settings.append("TopologyPlugin=topology/tree")
            (folder / "topology.conf").write_text(self._topology)
        (folder / "slurm.conf").write_text("\n".join(settings) + "\n")
        if self._gpus:
            for number in range(self._gpus):
                (folder / f"card{number}").symlink_to(os.devnull)
            (folder / "gres.conf").write_text(
                f"Name=gpu Type=mi300x File={folder}/card[0-{self._gpus - 1}]\n"
            )
        files = {"socket": "munge", "key-file": "key", "pid-file": "munge.pid", "seed-file": "seed"}
        self._daemon("munged", "--foreground", *(f"--{key}={folder / name}" for key, name in files.items()))
        self._wait((folder / "munge").exists, "munged")
        self._daemon("slurmctld", "-D")
        self._wait(lambda: ":6817" in self.run("ss", "-ltn"), "slurmctld")
        self._slurmds = {name: self._daemon("slurmd", "-D", "-N", name) for name in nodes}
        self._wait(lambda: all(self.states()[name] == "idle" for name in nodes), "the nodes")

    def _wait(self, condition, what):
        """Wait until a condition holds, or fail as soon as a daemon has ended."""

        def holds():
            assert all(each.poll() is None for each in self._processes), (self.folder / "log").read_text()
            return condition()

        wait_for(holds, what)

    def _script(self, path, text):
        path.write_text(text)
        path.chmod(0o755)

    def _daemon(self, name, *arguments):
        """Start a daemon in the namespace, and return its process."""
        with (self.folder / "log").open("a") as log:
            # It ends even if the tests are killed.
            command = [*self._enter, self._programs["setpriv"], "--pdeathsig=KILL"]
            command += [self._programs[name], *arguments]
            self._processes.append(
                subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            )
        return self._processes[-1]

    def run(self, name, *arguments):
        """Run a program in the namespace, and return its output."""
        command = [*self._enter, self._programs[name], *arguments]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout

    def states(self):
        """Return each node's state, as sinfo gives it."""
        return dict(line.split() for line in self.run("sinfo", "-hNo", "%N %T").splitlines())

    def occupy(self, node, *options):
        """Hold a node's CPUs or memory with someone's job."""
        job = ["--parsable", "-w", node, "--output=/dev/null", "--chdir=/", "--wrap=exec sleep 300"]
        number = self.run("sbatch", *options, *job).strip()
        wait_for(lambda: self.run("squeue", "-hj", number, "-o", "%T").strip() == "RUNNING", "the job")

    def kill(self, node):
        """Kill a node's slurmd. Slurm takes minutes to notice."""
        self._slurmds[node].kill()
        self._slurmds[node].wait()

    def clear(self):
        """Cancel all jobs of this cluster."""
        if jobs := self.run("squeue", "-aho", "%i").split():
            self.run("scancel", *jobs)
            wait_for(lambda: not self.run("squeue", "-ah"), "the jobs to end")

    def stop(self):
        """End all processes of this cluster, and remove its folder."""
        for process in self._processes[1:]:
            process.kill()
        # slurmstepd leaves its parent. Only this cluster is in the namespace, which the holder keeps.
        for link in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (
                    os.readlink(link / "ns/net") == self._namespace
                    and int(link.name) != self._processes[0].pid
                ):
                    os.kill(int(link.name), signal.SIGKILL)
        for process in reversed(self._processes):
            process.kill()
            process.communicate()
        shutil.rmtree(self.folder, ignore_errors=True)
