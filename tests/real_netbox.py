"""Run the tests of `inv export netbox` on a real NetBox: python -m tests.real_netbox NETBOX REDIS-SERVER

The arguments are the paths of those programs. This takes over ten minutes, and so is no part of CI.
"""

import os
import subprocess
import sys

from tests import PROJECT
from tests.lab import netbox

if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with netbox.running(*map(os.path.abspath, sys.argv[1:])) as access:
        command = [sys.executable, "-m", "pytest", "-n0", "tests/reports/export/test_netbox.py"]
        sys.exit(subprocess.call(command, cwd=PROJECT, env=os.environ | {"INV_LAB_NETBOX": " ".join(access)}))
