"""The interface for every way to reach a host."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from collector.capture import Observation
from collector.inventory.model import Target
from collector.probe.options import Options
from collector.scan.attempt import Attempt

#: The share of a host's remaining time that its probe may use. The rest is for answering.
PROBE_SHARE = 0.75


class ScanSettings(NamedTuple):
    workers: int
    opt_in: Sequence[str] = ()
    accept_new_keys: bool = False
    replace_keys: bool = False
    #: Returns a host's serial number, which is used to find the host on a BMC that has several systems.
    serial_of: Callable[[str], str | None] = lambda _: None


class Task(NamedTuple):
    """Work on one or more hosts, in a thread of its own."""

    targets: Sequence[Target]
    #: This yields each host's observation, or else a further task for that host.
    run: Callable[[Attempt], Iterable["Observation | Task"]]
    #: After this long, the attempt is cancelled, and its remaining hosts have timed out.
    seconds: float
    #: The task starts only while fewer tasks than this are running.
    max_running: int = 1 << 30
    #: The name of the source that it reads, if not the probe. Such tasks never hold up a probe.
    source: str = ""


class Transport:
    """A way to reach hosts.

    Each scan creates one. The constructor raises InputError if the transport cannot work at all.
    """

    def __init__(self, settings: ScanSettings) -> None:
        self.settings = settings

    def plan(
        self, targets: Sequence[Target], options: Callable[[Target], Options]
    ) -> Iterable[Observation | Task]:
        """Yield tasks that cover the hosts, and an observation for each failure that is known already."""
        raise NotImplementedError

    def close(self) -> None:
        """Release what the transport holds. This is called last, after any running attempts are cancelled."""


def within(options: Options, seconds: float) -> Options:
    """Return the options with the probe's time limit set to its share of `seconds`."""
    return options._replace(seconds=seconds * PROBE_SHARE)
