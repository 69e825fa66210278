"""The two kinds of error: bad input stops a command, and a failed host does not."""

import difflib
from collections.abc import Iterable
from enum import StrEnum

from collector.text import one_line


class InputError(Exception):
    """Bad input. The message says in one line what is wrong, where, and what to do."""


class UnknownHostError(InputError):
    """The user named a host that is not known. Often that is because they have opened another archive."""


def unknown(noun: str, name: str, known: Iterable[str], otherwise: str = "") -> str:
    """Return the message for an unknown name, such as `unknown key "usr" (did you mean "user"?)`.

    If no known name is similar, the hint in parentheses is `otherwise`.
    """
    nearest = difflib.get_close_matches(name, list(known), n=1, cutoff=0.5)
    hint = f'did you mean "{nearest[0]}"?' if nearest else otherwise
    return f'unknown {noun} "{name}"' + (f" ({hint})" if hint else "")


class Reason(StrEnum):
    """Why a host gave no capture. Archives hold these values, so they never change."""

    SETTINGS = "bad_settings"
    NO_SUCH_NAME = "no_such_name"
    REFUSED = "refused"
    UNREACHABLE = "unreachable"
    TIMEOUT = "timeout"
    SILENT = "silent"
    SLOW_BANNER = "slow_banner"
    CONNECTION = "connection_failed"
    UNKNOWN_KEY = "unknown_key"
    CHANGED_KEY = "changed_key"
    DENIED = "login_denied"
    NO_JOB = "no_slurm_job"
    LOGIN_HANGS = "login_script_hangs"
    NO_PYTHON = "no_python"
    PROBE = "probe_failed"
    PROBE_HANGS = "probe_hangs"
    CUT = "connection_cut"
    ENDLESS = "endless_answer"
    BAD_ANSWER = "bad_answer"
    NOT_IN_SLURM = "not_in_slurm"
    SLURM_DOWN = "slurm_down"
    SLURM_DRAINED = "slurm_drained"
    SLURM_BUSY = "slurm_busy"
    SRUN = "srun_failed"
    BUSY = "busy"


#: With these reasons, a host that is in neither the inventory nor the archive counts as a typing mistake.
NO_SUCH_HOST = (Reason.NO_SUCH_NAME, Reason.NOT_IN_SLURM)
#: With these reasons, the host is not down. It was only too busy with jobs to be read.
NO_OUTAGE = (Reason.SLURM_BUSY,)


class HostError(Exception):
    """A host gave no capture. `detail` omits the host's name, so that equal failures can be grouped.

    A `transient` failure is worth another try.
    """

    def __init__(self, reason: Reason, detail: str, transient: bool = False) -> None:
        self.transient = transient
        self.reason = reason
        self.detail = one_line(detail, 400)
        super().__init__(self.detail)
