"""The sources that inv asks about hosts and fabrics, and how the last attempt at one of them went."""

from dataclasses import dataclass
from datetime import datetime

from collector import sources
from collector.errors import NO_OUTAGE
from collector.schema import Bmc


@dataclass(frozen=True)
class Channel:
    """Something that inv reads and that can be down by itself: a host, a BMC or a fabric.

    Reports take all their words for it from here.
    """

    #: The source whose observations show whether it answers.
    source: str
    #: What is down if it fails.
    noun: str
    #: Its track of observations, or None for those that come from the host itself.
    track: str | None
    #: The start of its keys in JSON, as in `bmcs_failed` and `bmcs_back`.
    json_prefix: str
    #: The start of a sentence on why it failed.
    problem_prefix: str
    #: For the mail: that it has failed, and that it answers again.
    failure_text: str
    recovery_text: str
    #: For the report.
    title: str
    advice: str
    #: The rule that cannot be checked while it fails. A host that is down keeps its last known findings.
    unchecked_rule: str | None = None
    #: The arguments of the command that says more.
    command: str = "hosts HOSTS"

    def problem(self, detail: str | None) -> str:
        return f"{self.problem_prefix}{detail}"


HOST = Channel(
    source="probe",
    noun="host",
    track=None,
    json_prefix="",
    problem_prefix="",
    failure_text="could not be read",
    recovery_text="back again",
    title="down",
    advice="inv shows its last known facts and findings. If it is away for repair, add a waiver to the"
    " inventory. If it will not return, run `inv hosts --retire HOST`.",
)
BMC = Channel(
    source="redfish",
    noun="BMC",
    track=sources.track_of(Bmc.subject),
    json_prefix="bmcs_",
    problem_prefix="its BMC: ",
    failure_text="its BMC could not be read",
    recovery_text="its BMC is back",
    title="BMC down",
    advice="inv shows the last values that the BMC gave. Check the BMC, then run `inv scan`.",
    unchecked_rule="critical-part",
)
FABRIC = Channel(
    source="ibnetdiscover",
    noun="fabric",
    track=None,
    json_prefix="fabrics_",
    problem_prefix="the fabric could not be walked: ",
    failure_text="the fabric could not be walked",
    recovery_text="the fabric can be walked again",
    title="fabric not walked",
    advice="inv shows the switches and cables of the last good walk. Run `inv scan` to try again.",
    command="topo",
)
#: The channels of hosts, which have observations. A fabric has walks instead.
HOST_CHANNELS = {channel.source: channel for channel in (HOST, BMC)}
CHANNELS = HOST_CHANNELS | {FABRIC.source: FABRIC}


@dataclass(frozen=True)
class SourceStatus:
    """The last attempt to read a host, its BMC or a fabric, if that attempt has failed."""

    #: For a fabric, this is its name.
    host: str
    channel: Channel
    reason: str
    detail: str | None
    observation_id: int
    #: When the host was last read. It is None if it never was, and for other channels.
    last_seen: datetime | None = None
    #: Why its scheduler gives the host no jobs, such as "drained: PSU swap".
    drain_reason: str | None = None

    @property
    def is_outage(self) -> bool:
        """Whether it is down. A node that was only too busy with jobs to be read is not."""
        return self.reason not in NO_OUTAGE

    def describe(self) -> str:
        problem = self.channel.problem(self.detail)
        return f"{problem}; {self.drain_reason}" if self.drain_reason else problem
