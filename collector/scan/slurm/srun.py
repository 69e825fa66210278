"""Run one srun: build its command, enforce its deadline, and parse the answers in its output."""

import math
import re
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import Enum, auto
from typing import IO

from collector import capture
from collector.capture import Capture, CaptureError, Observation
from collector.errors import HostError, Reason
from collector.inventory.model import Target
from collector.probe.host import VISIBILITY_VARIABLES
from collector.probe.options import Options
from collector.probe.wire import END
from collector.scan import remote
from collector.scan.attempt import Attempt
from collector.scan.script import probe_script_by_node
from collector.scan.slurm.sinfo import Node, environment
from collector.scan.transport import within

MAX_QUEUE_SECONDS = 10
#: srun has this long to cancel its job before it is killed.
GRACE_SECONDS = 3
#: The memory that a job asks for on each node.
MEGABYTES = 512
PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"

#: The starts of the lines in which a job prints its node's name and the probe's exit status.
_NODE, _EXIT = "inv-node ", "inv-exit "
_BUSY = re.compile(r"nodes are busy|Immediate execution impossible|node not available|temporarily")
_CAUSE = re.compile(rb".*specification can not be satisfied")
_NOT_LAUNCHED = re.compile(r"Task launch for \S+ failed on node (\S+): (.*)")


class Allocation(Enum):
    """What a job asks Slurm for."""

    #: Whole nodes, which brings their GPUs into the job's cgroup.
    WHOLE = auto()
    #: One CPU, beside the jobs of others.
    SHARE = auto()
    #: A whole node, with a longer wait while Slurm clears inv's failed job off it.
    AGAIN = auto()


def has_enough_memory(node: Node) -> bool:
    """Return whether the job can ask this node for `MEGABYTES` of memory.

    Slurm refuses a --mem above the node's RealMemory, even where it does not schedule memory.
    """
    return node.megabytes >= MEGABYTES


@dataclass
class _NodeOutput:
    host: str
    output: bytearray = field(default_factory=bytearray)
    last_line: bytes = b""


class Job:
    """One srun that probes one or more nodes."""

    def __init__(
        self,
        targets: Sequence[Target],
        node: Node,
        allocation: Allocation,
        options: Callable[[Target], Options],
    ) -> None:
        """Prepare an srun job that probes these hosts.

        `node` is any one of them, and gives the partition and memory.
        """
        self.targets, self._node = targets, node
        #: Whether the job asks for whole nodes.
        self.whole = allocation is not Allocation.SHARE
        self._options = {target.name: options(target) for target in targets}
        self.is_idle = threading.Event()
        self.is_idle.set()
        self._timeout = targets[0].timeout
        wait = min(MAX_QUEUE_SECONDS, self._timeout / 6)
        self._queue_seconds = math.ceil(self._timeout / 2 if allocation is Allocation.AGAIN else wait)
        self._unanswered = {target.name for target in targets}
        self._tasks: dict[bytes, _NodeOutput] = {}
        self._process: subprocess.Popen[bytes] | None = None
        self._stopped = False
        self._errors = ""
        self._not_launched: dict[str, str] = {}

    @property
    def was_refused(self) -> bool:
        """Whether srun ended by itself without trying to start the probe on any node."""
        return not (self._tasks or self._stopped or self._not_launched)

    def to_retry(self) -> list[Target]:
        """Return the nodes that should get another job, each alone. One dead node ends a whole job."""
        if len(self.targets) == 1 and not (self.whole and self.was_refused):
            return []
        at_fault = set(self._not_launched)
        started = {task.host for task in self._tasks.values()}
        # srun holds the probe back until every node has started. Only then is a silent node itself at fault.
        if self._stopped and len(started) == len(self.targets):
            at_fault |= started
        to_retry = self._unanswered - at_fault
        return [target for target in self.targets if target.name in to_retry]

    def stop(self) -> None:
        """Send srun SIGTERM, which makes it cancel its job. Kill it if it has not ended soon after."""
        self._stopped = True
        if self._process:
            self._process.terminate()
            _after(GRACE_SECONDS, self._process.kill)

    def failures(self) -> Iterable[Observation]:
        """Yield a failure for each node that gave no answer and will not be retried."""
        started = {task.host for task in self._tasks.values()}
        for host in sorted(self._unanswered - {target.name for target in self.to_retry()}):
            if host in self._not_launched:
                error = HostError(Reason.SRUN, f"srun could not start the probe: {self._not_launched[host]}")
            elif self._stopped:
                stage = "waiting for the probe" if host in started else "waiting for srun to start the probe"
                reason = Reason.PROBE_HANGS if host in started else Reason.TIMEOUT
                error = HostError(reason, f"timed out after {self._timeout:g} s while {stage}")
            elif self.was_refused and _BUSY.search(self._errors):
                error = HostError(Reason.SLURM_BUSY, f"busy: {self._errors}")
            else:
                error = HostError(Reason.SRUN, f"srun gave no answer: {self._errors or 'it said nothing'}")
            yield Observation(host, datetime.now(UTC), error)

    def _command(self) -> list[str]:
        """Return the srun command.

        On each node it prints the node's name, runs the probe and prints its status.
        """
        # Slurm sets the visibility variables for the job; they say nothing of the host.
        shell = (
            f'exec 2>&1; echo "{_NODE}$SLURMD_NODENAME"; unset {" ".join(VISIBILITY_VARIABLES)};'
            f' {remote.command(self.targets[0].python)}; printf "\\n{_EXIT}%s\\n" $?'
        )
        resources = ["--exclusive"] if self.whole else []
        if has_enough_memory(self._node):
            resources.append(f"--mem={MEGABYTES}M")
        return [
            "srun",
            "--job-name=inv",
            f"--partition={self._node.partition}",
            f"--nodelist={','.join(target.name for target in self.targets)}",
            f"--nodes={len(self.targets)}",
            "--ntasks-per-node=1",
            *resources,
            f"--immediate={self._queue_seconds}",
            f"--time={math.ceil(self._timeout / 60)}",
            # With these options, the other nodes keep running when one node ends or fails.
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
        """Return the script for all nodes, with the time that is left for the probe after queueing."""
        seconds = max(self._timeout - self._queue_seconds, self._timeout / 2)
        return probe_script_by_node(
            {name: within(options, seconds) for name, options in self._options.items()}
        )

    def run(self, attempt: Attempt) -> Iterator[Observation]:
        """Run srun, and yield each node's observation as it arrives.

        For the nodes that gave no answer, call `to_retry` and `failures` afterwards.
        """
        self.is_idle.clear()
        deadline = _after(self._timeout, self.stop)
        try:
            with (
                attempt.interrupted_by(self.stop),
                tempfile.TemporaryFile() as script,
                tempfile.TemporaryFile() as errors,
            ):
                script.write(self._script().encode())
                script.seek(0)
                with subprocess.Popen(
                    self._command(),
                    env=environment(),
                    stdin=script,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    start_new_session=True,  # Ctrl-C is the collector's to handle.
                ) as self._process:
                    if self._stopped:
                        self.stop()
                    assert self._process.stdout
                    yield from self._read_answers(self._process.stdout)
                errors.seek(0)
                self._errors = _cause(stderr := errors.read())
                self._not_launched = dict(_NOT_LAUNCHED.findall(stderr.decode("utf-8", "replace")))
        except (OSError, HostError) as error:
            self._errors = str(error)
        finally:
            deadline.cancel()
            self.is_idle.set()

    def _read_answers(self, output: IO[bytes]) -> Iterator[Observation]:
        """Parse srun's output, which splits long lines and puts the task's number before each piece."""
        while line := output.readline(remote.MAX_ANSWER_BYTES):
            number, _, text = line.strip().partition(b": ")
            task = self._tasks.get(number)
            if task is None:
                if text.startswith(_NODE.encode()):
                    self._tasks[number] = _NodeOutput(text[len(_NODE) :].decode("ascii", "replace"))
            elif task.host in self._unanswered and (outcome := self._parse_line(task, text)):
                self._unanswered.remove(task.host)
                task.output.clear()
                yield Observation(task.host, datetime.now(UTC), outcome)

    def _parse_line(self, task: _NodeOutput, text: bytes) -> Capture | HostError | None:
        """Add a line to a node's output.

        Return its capture or error once that is known, and None until then.
        """
        if ended := re.fullmatch(_EXIT.encode() + rb"(\d{1,3})", text):
            output = bytes(task.output)
            return remote.no_answer(int(ended[1]), output, task.last_line, self.targets[0].python)
        if text and text != remote.STARTED.encode():
            task.output += text
            task.last_line = text
        if len(task.output) > remote.MAX_ANSWER_BYTES:
            return remote.endless()
        if END not in task.output[-len(text) - len(END) :] or not remote.is_whole(task.output):
            return None
        try:
            return capture.from_answer(bytes(task.output), self._options[task.host].stored_digests)
        except CaptureError as error:
            return HostError(Reason.BAD_ANSWER, str(error))


def _cause(errors: bytes) -> str:
    """Return srun's error message: its last line, or an earlier one that says the request cannot be met."""
    unsatisfiable = _CAUSE.search(errors)
    line = remote.last_line(unsatisfiable[0] if unsatisfiable else errors)
    return line.removeprefix("srun: ").removeprefix("error: ")


def _after(seconds: float, call: Callable[[], object]) -> threading.Timer:
    """Call a function after a delay, in a background thread. Return the timer, which can be cancelled."""
    timer = threading.Timer(seconds, call)
    timer.daemon = True
    timer.start()
    return timer
