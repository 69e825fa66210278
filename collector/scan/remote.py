"""Start the probe through a login shell, and read its answer."""

from collections.abc import Callable

from collector.errors import HostError, Reason
from collector.probe.wire import BEGIN, END
from collector.scan.attempt import Attempt

MAX_ANSWER_BYTES = 16 * 1024 * 1024
NO_PYTHON_STATUS = 127
PYTHONS = "python3 /usr/libexec/platform-python"

#: The remote command prints this once the login scripts have finished.
STARTED = "inv-probe-starts"

SLURM_REFUSAL = "pam_slurm"

#: This matches ssh's error messages for a denied login.
DENIALS = "Permission denied|Too many authentication|Authentication failed"


def command(python: str | None) -> str:
    """Return the command that starts the probe. It works the same under bash, dash, tcsh and fish."""
    # -I ignores the user's modules, -B writes no file, and -S starts faster.
    return (
        f"sh -c 'for p in {python or PYTHONS}; do"
        f" command -v $p >/dev/null && echo {STARTED} && exec $p -IBS -; done; exit {NO_PYTHON_STATUS}'"
    )


def read(
    receive: Callable[[int], bytes], attempt: Attempt, started: Callable[[], object] = lambda: None
) -> bytes:
    """Read and return the probe's output. Call `started` when the login scripts have finished.

    Reading stops at the end of the frame, and not of the stream, because a probe that is stuck in the kernel
    never exits.
    """
    output = bytearray()
    while chunk := receive(65536):
        output += chunk
        recent = output[-len(chunk) - len(STARTED) :]
        if STARTED.encode() in recent:
            attempt.enter("waiting for the probe", Reason.PROBE_HANGS)
            started()
        if len(output) > MAX_ANSWER_BYTES:
            raise endless()
        if END in recent and is_whole(output):
            break
    return bytes(output)


def is_whole(output: bytes | bytearray) -> bool:
    """Return whether the output has a complete frame."""
    return output.rfind(END) > output.rfind(BEGIN) >= 0


def no_answer(status: int, output: bytes, errors: bytes, python: str | None = None) -> HostError:
    """Return the error for a command that ended without a complete answer."""
    if BEGIN in output:
        return HostError(Reason.BAD_ANSWER, "the answer is cut off")
    if SLURM_REFUSAL.encode() in output + errors:
        return refused_by_slurm()
    if status == NO_PYTHON_STATUS:
        return HostError(
            Reason.NO_PYTHON,
            f"no {python or 'python3'} on the host;"
            " name a Python 3.6 or later under `python:` in the inventory",
        )
    message = last_line(errors) or last_line(output.replace(STARTED.encode(), b""))
    return HostError(Reason.PROBE, f"the probe gave no answer: {message or f'exit status {status}'}")


def endless() -> HostError:
    return HostError(
        Reason.ENDLESS,
        f"the answer is over {MAX_ANSWER_BYTES >> 20} MiB; check whether a login script prints without end",
    )


def cut_off() -> HostError:
    return HostError(
        Reason.CUT, "the connection was cut before the host had sent all its data", transient=True
    )


def refused_by_slurm() -> HostError:
    """Return the error for a login that Slurm's PAM module refused, with advice on how to allow it."""
    return HostError(
        Reason.NO_JOB,
        "pam_slurm_adopt refuses a user with no job on the node; in the node's /etc/pam.d/sshd, allow"
        " inv's user with pam_access or pam_listfile, on a line before pam_slurm_adopt",
    )


def last_line(text: bytes) -> str:
    """Return the last line of a program's output that is not empty."""
    return text[-4096:].decode("utf-8", "replace").strip().rpartition("\n")[2].strip()
