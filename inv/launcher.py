"""Warn if an installer replaced our `inv` script with that of Invoke, which paramiko depends on."""

import sys
from pathlib import Path

from inv.render import output


def warn_if_shadowed() -> None:
    """Warn if the program runs as `fleetinv`, and the `inv` beside it is another program."""
    launcher = Path(sys.argv[0])
    if launcher.name != "fleetinv":
        return
    for sibling in (launcher.with_name("inv"), launcher.resolve().with_name("inv")):
        try:
            with sibling.open("rb") as script:
                is_our_script = b"inv.cli" in script.read(4096)
        except OSError:
            continue
        if not is_our_script:
            output.note(
                f"{sibling} is another program, probably Invoke. Go on with `fleetinv`, or fix it by"
                " running this in the checkout: uv tool install --force --excludes uv-excludes.txt ."
            )
        return
