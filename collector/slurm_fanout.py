"""Probe hosts with srun. Idle nodes share a job; any other gets its own, so that it holds none back."""

import math
import os
import queue
import re
import subprocess
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import IO, NamedTuple

from collector import capture
from collector.bundle import probe_script_by_node
from collector.capture import Capture, CaptureError
from collector.errors import HostError, InputError, Reason
from collector.fanout import PROBE_SHARE, Result
from collector.inventory.model import Target
from collector.probe.host import VISIBILITY_VARIABLES
from collector.probe.wire import END
from collector.transport import remote

#: Every node of a job is sent the held digests of all of them.
MAX_NODES_IN_JOB = 128
MAX_JOBS = 64
SINFO_SECONDS = 60
MAX_QUEUE_SECONDS = 10
#: For srun to cancel its job, before it is killed.
GRACE_SECONDS = 3
MEMORY = "512M"
PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"

#: Slurm's other variables would change the output, or make the probe a step of the caller's own job.
KEPT_VARIABLES = re.compile(r"SLURM_(CONF|CONF_SERVER|JWT|ACCOUNT|QOS|RESERVATION)|(?!SLURM|SRUN_|SINFO_).*")

_NODE, _EXIT = "inv-node ", "inv-exit "
_BUSY = re.compile(r"nodes are busy|Immediate execution impossible|node not available|temporarily")


class Node(NamedTuple):
    partition: str
    #: As sinfo words it, with its flag: `idle`, `mixed`, `down*`, `idle~`.
    state: str
    reason: str
    is_open: bool


def _environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if KEPT_VARIABLES.fullmatch(name)}


def _chosen_partitions() -> list[str]:
    return [name for name in os.environ.get("SLURM_PARTITION", "").split(",") if name]


def nodes() -> dict[str, Node]:
    """Each node, in the best of its partitions: one that is up, and then the default one."""
    try:
        done = subprocess.run(
            ["sinfo", "--noheader", "--Node", "--all", "--format=%N|%P|%a|%T|%E"],
            env=_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=SINFO_SECONDS,
        )
    except OSError as error:
        raise InputError(f"--via slurm needs Slurm's sinfo and srun: {error.strerror}") from error
    except subprocess.TimeoutExpired as error:
        raise InputError(f"sinfo gave no answer in {SINFO_SECONDS} s") from error
    if done.returncode:
        raise InputError(f"sinfo failed: {remote.last_line(done.stderr)}")
    chosen = _chosen_partitions()
    rows = [line.split("|", 4) for line in done.stdout.decode("utf-8", "replace").splitlines()]
    rows = [row for row in rows if len(row) == 5 and (not chosen or row[1].rstrip("*") in chosen)]
    if chosen and not rows:
        raise InputError(f"Slurm has no node in {','.join(chosen)}, which SLURM_PARTITION names")
    found: dict[str, Node] = {}
    rows.sort(key=lambda row: (row[2] != "up", not row[1].endswith("*")))
    for name, partition, availability, state, reason in rows:
        found.setdefault(name, Node(partition.rstrip("*"), state, reason, availability == "up"))
    return found


def _obstacle(node: Node | None) -> HostError | None:
    """Why it is no use to ask for a node."""
    if node is None:
        where = "the partition that SLURM_PARTITION names" if _chosen_partitions() else "any partition"
        return HostError(Reason.NOT_IN_SLURM, f"Slurm has no node of this name in {where}")
    words = f"{node.state} in Slurm" + (f": {node.reason}" if node.reason not in ("", "none") else "")
    if node.state.startswith(("drain", "fail")):
        return HostError(Reason.SLURM_DRAINED, words)
    if node.state.endswith(("~", "%", "!")):  # A job would start it, which in a cloud costs money.
        return HostError(Reason.SLURM_DOWN, "powered down by Slurm, and not woken for a scan")
    if node.state.startswith(("down", "unknown", "future", "inval")) or node.state.endswith("*"):
        return HostError(Reason.SLURM_DOWN, words)
    if not node.is_open:
        return HostError(Reason.SLURM_DOWN, f"its partition, {node.partition}, is not up")
    if node.state.startswith("alloc"):
        return HostError(Reason.SLURM_BUSY, "busy: jobs hold all its CPUs")
    return None


def fan_out(
    targets: Iterable[Target],
    held: Callable[[str], Mapping[str, str]],
    workers: int,
    cluster: Mapping[str, Node],
    opt_in: Sequence[str] = (),
) -> Generator[Result, None, None]:
    """Yield each host's result as it arrives. `held` gives the digests that a host need not send."""
    alike: dict[object, list[Target]] = {}
    for target in targets:
        if obstacle := _obstacle(cluster.get(target.name)):
            yield Result(target.name, datetime.now(UTC), obstacle)
        else:
            node = cluster[target.name]
            key = (node.partition, target.python, target.timeout) if node.state == "idle" else target.name
            alike.setdefault(key, []).append(target)
    size = min(workers, MAX_NODES_IN_JOB)
    # Each with whether it asks for whole nodes, which brings their GPUs into the job's cgroup.
    waiting = deque(
        (group[start : start + size], cluster[group[0].name].state == "idle")
        for group in alike.values()
        for start in range(0, len(group), size)
    )
    running: set[_Job] = set()
    events: queue.SimpleQueue[Result | _Job] = queue.SimpleQueue()
    try:
        while waiting or running:
            while (
                waiting
                and len(running) < MAX_JOBS
                and sum(len(job.targets) for job in running) + len(waiting[0][0]) <= workers
            ):
                batch, whole = waiting.popleft()
                digests = {target.name: held(target.name) for target in batch}
                job = _Job(batch, cluster[batch[0].name].partition, whole, digests, opt_in, events.put)
                running.add(job)
                job.thread.start()
            event = events.get()
            if isinstance(event, Result):
                yield event
                continue
            running.remove(event)
            if event.was_refused and event.whole:
                # One node was taken meanwhile, or the site limits a job's size.
                waiting.extend(([target], False) for target in event.targets)
            else:
                yield from event.failures()
    finally:
        for job in running:
            job.stop()
        for job in running:
            job.thread.join(2 * GRACE_SECONDS)


@dataclass
class _Task:
    """One node's output."""

    host: str
    output: bytearray = field(default_factory=bytearray)
    last_words: bytes = b""


class _Job:
    """One srun. It tells each node's result as it arrives, and last of all itself."""

    def __init__(
        self,
        targets: Sequence[Target],
        partition: str,
        whole: bool,
        held: Mapping[str, Mapping[str, str]],
        opt_in: Sequence[str],
        tell: Callable[["Result | _Job"], None],
    ) -> None:
        self.targets, self.whole = targets, whole
        self.thread = threading.Thread(target=self._work, daemon=True)
        self._partition, self._held, self._opt_in, self._tell = partition, held, opt_in, tell
        self._timeout = targets[0].timeout
        self._queue_seconds = math.ceil(min(MAX_QUEUE_SECONDS, self._timeout / 6))
        self._unanswered = {target.name for target in targets}
        self._tasks: dict[bytes, _Task] = {}
        self._process: subprocess.Popen[bytes] | None = None
        self._stopped = False
        self._errors = ""

    @property
    def was_refused(self) -> bool:
        return not self._tasks and not self._stopped

    def stop(self) -> None:
        """On SIGTERM srun cancels its job."""
        self._stopped = True
        if self._process:
            self._process.terminate()
            _after(GRACE_SECONDS, self._process.kill)

    def failures(self) -> Iterable[Result]:
        started = {task.host for task in self._tasks.values()}
        for host in sorted(self._unanswered):
            if self._stopped:
                stage = "waiting for the probe" if host in started else "waiting for srun to start the probe"
                reason = Reason.PROBE_HANGS if host in started else Reason.TIMEOUT
                error = HostError(reason, f"timed out after {self._timeout:g} s while {stage}")
            elif self.was_refused and _BUSY.search(self._errors):
                error = HostError(Reason.SLURM_BUSY, f"busy: {self._errors}")
            else:
                error = HostError(Reason.SRUN, f"srun gave no answer: {self._errors or 'it said nothing'}")
            yield Result(host, datetime.now(UTC), error)

    def _command(self) -> list[str]:
        # Slurm sets the visibility variables for the job; they say nothing of the host.
        shell = (
            f'exec 2>&1; echo "{_NODE}$SLURMD_NODENAME"; unset {" ".join(VISIBILITY_VARIABLES)};'
            f' {remote.command(self.targets[0].python)}; printf "\\n{_EXIT}%s\\n" $?'
        )
        return [
            "srun",
            "--job-name=inv",
            f"--partition={self._partition}",
            f"--nodelist={','.join(target.name for target in self.targets)}",
            f"--nodes={len(self.targets)}",
            "--ntasks-per-node=1",
            *(["--exclusive"] if self.whole else []),
            f"--mem={MEMORY}",
            f"--immediate={self._queue_seconds}",
            f"--time={math.ceil(self._timeout / 60)}",
            # One node's end is not the others'.
            "--no-kill",
            "--kill-on-bad-exit=0",
            "--wait=0",
            "--mpi=none",
            "--chdir=/",
            f"--export=PATH={PATH}",
            "--label",
            "/bin/sh",
            "-c",
            shell,
        ]

    def _script(self) -> str:
        seconds = max(self._timeout - self._queue_seconds, self._timeout / 2) * PROBE_SHARE
        return probe_script_by_node(
            {
                target.name: target.options()._replace(
                    seconds=seconds, held=dict(self._held[target.name]), opt_in=list(self._opt_in)
                )
                for target in self.targets
            }
        )

    def _work(self) -> None:
        deadline = _after(self._timeout, self.stop)
        try:
            with tempfile.TemporaryFile() as script, tempfile.TemporaryFile() as errors:
                script.write(self._script().encode())
                script.seek(0)
                with subprocess.Popen(
                    self._command(),
                    env=_environment(),
                    stdin=script,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    start_new_session=True,  # Ctrl-C is the collector's to handle.
                ) as self._process:
                    if self._stopped:
                        self.stop()
                    assert self._process.stdout
                    self._listen(self._process.stdout)
                errors.seek(0)
                self._errors = remote.last_line(errors.read()).removeprefix("srun: ").removeprefix("error: ")
        except OSError as error:
            self._errors = str(error)
        finally:
            deadline.cancel()
            self._tell(self)

    def _listen(self, output: IO[bytes]) -> None:
        """srun cuts long lines, and puts the task's number before each piece."""
        while line := output.readline(remote.MAX_ANSWER_BYTES):
            number, _, text = line.strip().partition(b": ")
            task = self._tasks.get(number)
            if task is None:
                if text.startswith(_NODE.encode()):
                    self._tasks[number] = _Task(text[len(_NODE) :].decode("ascii", "replace"))
            elif task.host in self._unanswered and (outcome := self._hear(task, text)):
                self._unanswered.remove(task.host)
                task.output.clear()
                self._tell(Result(task.host, datetime.now(UTC), outcome))

    def _hear(self, task: _Task, text: bytes) -> Capture | HostError | None:
        if ended := re.fullmatch(_EXIT.encode() + rb"(\d{1,3})", text):
            output = bytes(task.output)
            return remote.no_answer(int(ended[1]), output, task.last_words, self.targets[0].python)
        if text and text != remote.STARTED.encode():
            task.output += text
            task.last_words = text
        if len(task.output) > remote.MAX_ANSWER_BYTES:
            return HostError(Reason.ENDLESS, f"the answer is over {remote.MAX_ANSWER_BYTES >> 20} MiB")
        if END not in task.output[-len(text) - len(END) :] or not remote.is_whole(task.output):
            return None
        try:
            return capture.from_answer(bytes(task.output), self._held[task.host])
        except CaptureError as error:
            return HostError(Reason.BAD_ANSWER, str(error))


def _after(seconds: float, call: Callable[[], object]) -> threading.Timer:
    timer = threading.Timer(seconds, call)
    timer.daemon = True
    timer.start()
    return timer
