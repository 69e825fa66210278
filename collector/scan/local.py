"""Run the probe on this machine, in a child, so that a hung read cannot block the collector."""

import os
import shutil
import sys
from collections.abc import Callable

from collector.errors import Reason
from collector.inventory.model import Target
from collector.scan import remote
from collector.scan.attempt import Attempt
from collector.scan.host_by_host import HostByHost
from collector.scan.process import ChildProcess

# `module load rocm` sets these. A scan by hand must see what cron sees, as it would over SSH.
SHELL_VARIABLES = ("ROCM_PATH", "ROCM_VER")


class Local(HostByHost):
    def run(self, target: Target, script: Callable[[], str], attempt: Attempt) -> bytes:
        """Return the output of the probe, run by a local Python."""
        attempt.enter("running the probe", Reason.PROBE_HANGS)
        python = shutil.which(target.python) if target.python else sys.executable
        if python is None:
            raise remote.no_answer(remote.NO_PYTHON_STATUS, b"", b"", target.python)
        environment = {name: value for name, value in os.environ.items() if name not in SHELL_VARIABLES}
        with ChildProcess([python, "-IBS", "-"], environment) as child:
            output = child.communicate(script(), attempt)
            if not remote.is_whole(output):
                raise remote.no_answer(child.status(attempt), output, child.errors())
            return output
