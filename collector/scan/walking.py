"""Walk a fabric, by running `ibnetdiscover` on one of its hosts."""

from collections.abc import Callable, Container, Mapping
from dataclasses import replace
from datetime import UTC, datetime

from collector.errors import HostError, InputError
from collector.fabric.walk import WalkResult
from collector.inventory.model import FabricAccess, Target
from collector.probe.ibnetdiscover import PROGRAM
from collector.scan.fanout import FanOut

#: A walk that a subnet refuses raises alarms there, so it is not tried from every host.
MAX_TRIES = 3
#: A large fabric takes longer than the probe of a host.
MIN_SECONDS = 300.0


def walk(
    fabric: FabricAccess,
    targets: Mapping[str, Target],
    down_hosts: Container[str],
    new_fan_out: Callable[[], FanOut],
) -> WalkResult:
    """Run `ibnetdiscover` for a fabric on one of its hosts, and return the output.

    If that fails, try the next host.

    If all tries fail, the result says why the first one failed.
    """
    hosts = [host for host in fabric.via if host not in down_hosts][:MAX_TRIES]
    problems = []
    for host in hosts:
        try:
            text = _output(_walker(fabric, targets[host]), new_fan_out())
            return WalkResult.of_text(fabric.name, datetime.now(UTC), text)
        except (HostError, InputError) as error:
            problems.append(f"from {host}: {error}")
    problem = problems[0] if problems else "none of the hosts that `via:` names for this fabric has answered"
    return WalkResult(fabric.name, datetime.now(UTC), failure=problem)


def _walker(fabric: FabricAccess, target: Target) -> Target:
    """Return a host's settings, changed so that its probe only runs `ibnetdiscover` for this fabric."""
    command = [PROGRAM]
    if fabric.device:
        command += ["-C", fabric.device]
    if fabric.port:
        command += ["-P", str(fabric.port)]
    seconds = max(target.timeout, MIN_SECONDS)
    return replace(target, walk=tuple(command), timeout=seconds, sudo=False, bmc=None)


def _output(target: Target, fan_out: FanOut) -> str:
    """Run `ibnetdiscover` on a host and return its output. Raise HostError or InputError if that fails."""
    (observation,) = fan_out.scan([target], {target.name: {}}, {})
    if isinstance(observation.outcome, HostError):
        raise observation.outcome
    evidence = observation.outcome.section(PROGRAM)
    if PROGRAM not in evidence.files:
        raise InputError(evidence.reason or f"{PROGRAM} was not run")
    return evidence.files[PROGRAM]
