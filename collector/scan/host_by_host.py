"""The base of the transports that run the probe on one host at a time, and try again after a fault."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial

from collector import capture
from collector.capture import Capture, CaptureError, Observation
from collector.errors import HostError, Reason
from collector.inventory.model import Target
from collector.probe.options import Options
from collector.scan.attempt import Attempt
from collector.scan.script import probe_script
from collector.scan.transport import Task, Transport, within

#: The pause before the first retry, and how much longer each later one is.
FIRST_PAUSE_SECONDS, BACKOFF = 1.0, 3


class HostByHost(Transport):
    def run(self, target: Target, script: Callable[[], str], attempt: Attempt) -> bytes:
        """Return the probe's output, or raise HostError. Call `script` late: it embeds the time left."""
        raise NotImplementedError

    def plan(self, targets: Sequence[Target], options: Callable[[Target], Options]) -> Iterator[Task]:
        """Return one task for each host."""
        return (
            Task([target], partial(self._observe, target, options(target)), target.timeout)
            for target in targets
        )

    def _observe(self, target: Target, options: Options, attempt: Attempt) -> list[Observation]:
        """Probe a host, and try again after a transient failure while retries and time are left."""
        outcome = self._probe(target, options, attempt)
        for retry in range(target.retries):
            # The jitter keeps all the hosts that one sshd has dropped from coming back at once.
            pause = FIRST_PAUSE_SECONDS * BACKOFF**retry * random.uniform(0.5, 1)
            if not (isinstance(outcome, HostError) and outcome.transient and attempt.pause(pause)):
                break
            outcome = self._probe(target, options, attempt)
        return [Observation(target.name, datetime.now(UTC), outcome)]

    def _probe(self, target: Target, options: Options, attempt: Attempt) -> Capture | HostError:
        """Run the probe once. Return its capture, or the error, which is not raised."""
        try:
            answer = self.run(target, lambda: probe_script(within(options, attempt.remaining())), attempt)
            return capture.from_answer(answer, options.stored_digests)
        except HostError as error:
            failure = error
        except CaptureError as error:
            failure = HostError(Reason.BAD_ANSWER, str(error))
        except Exception as error:  # noqa: BLE001 - an error on one host must not stop the others
            failure = HostError(Reason.CONNECTION, f"failed while {attempt.stage}: {error!r}")
        # An error after the deadline comes from the cancelling, so it is reported as a timeout.
        return attempt.timed_out() if time.monotonic() >= attempt.deadline else failure
