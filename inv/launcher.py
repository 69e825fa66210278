"""Warn if an installer replaced our `inv` script with that of Invoke, which paramiko depends on."""

import sys
from pathlib import Path

from inv.render import output


def warn_if_shadowed() -> None:
    launcher = Path(sys.argv[0])
    if launcher.name != "fleetinv":
        return
    for sibling in (launcher.with_name("inv"), launcher.resolve().with_name("inv")):
        try:
            with sibling.open("rb") as script:
                ours = b"inv.cli" in script.read(4096)
        except OSError:
            continue
        if not ours:
            output.note(
                f"{sibling} is another program, probably Invoke. Go on with `fleetinv`, or mend it by"
                " running this in the checkout: uv tool install --force --excludes uv-excludes.txt ."
            )
        return
