"""Read hosts' BMCs over Redfish while their probes run. Only GET requests are sent."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime
from functools import partial

from collector.capture import Capture, Observation
from collector.errors import HostError, Reason
from collector.inventory.bmc import BmcAccess
from collector.inventory.model import Target
from collector.probe.options import Options
from collector.redfish import crawl
from collector.redfish.systems import Wanted
from collector.scan.attempt import Attempt
from collector.scan.redfish.certificates import Certificates
from collector.scan.redfish.client import Client
from collector.scan.transport import ScanSettings, Task, Transport
from collector.sources.redfish import REDFISH


class Redfish(Transport):
    def __init__(self, settings: ScanSettings) -> None:
        super().__init__(settings)
        self._certificates = Certificates(settings.accept_new_keys, settings.replace_keys)
        self._serial_of = settings.serial_of

    def plan(self, targets: Sequence[Target], options: Callable[[Target], Options]) -> Iterator[Task]:
        """Yield one task for each host that has a BMC."""
        for target in targets:
            if target.bmc:
                run = partial(self._observe, target.name, target.bmc.of(target.name))
                yield Task([target], run, target.bmc.timeout, source=REDFISH.name)

    def _observe(self, host: str, access: BmcAccess, attempt: Attempt) -> list[Observation]:
        """Read one BMC, and return an observation with its capture or its failure."""
        wanted = Wanted(host, partial(self._serial_of, host), access.system)
        outcome: Capture | HostError
        try:
            with closing(Client(access, self._certificates, attempt)) as client:
                outcome = crawl.capture(client.fetch, wanted)
        except HostError as error:
            outcome = error
        except Exception as error:  # noqa: BLE001 - an error on one BMC must not stop the others
            outcome = HostError(Reason.CONNECTION, f"failed while {attempt.stage}: {type(error).__name__}")
        return [Observation(host, datetime.now(UTC), outcome, REDFISH.name)]
