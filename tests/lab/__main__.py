"""Build a simulated fleet on which to try every command."""

import argparse
import sys
from pathlib import Path

from tests.lab import fleet


def build(folder):
    """Build the fleet in a new folder, and say how to use it."""
    if folder.exists():
        sys.exit(f"{folder} exists already; remove it, or name another folder")
    fleet.build(folder)
    print(f"Built a simulated fleet with {fleet.NIGHTS} nights of history. To use it, run:")
    print(f"  export INV_INVENTORY={folder.absolute() / 'inventory.yaml'}")
    print("Then follow docs/start/tutorial.md.")


def replace_cable(folder, host):
    """Play the technician who gives a host of the fleet a new cable."""
    if host not in [root.name for root in folder.glob("roots/*")]:
        sys.exit(f"{folder} has no host {host}; run this in the folder where you built the fleet")
    fleet.replace_cables(folder, host)
    print(f"{host} has a new cable, and its ports are up.")


parser = argparse.ArgumentParser(prog="python -m tests.lab", description=__doc__)
parser.add_argument(
    "folder", nargs="?", type=Path, default="lab-fleet", help="the fleet's folder (default: %(default)s)"
)
parser.add_argument("--replace-cable", metavar="HOST", help="build nothing, but repair this host's ports")
arguments = parser.parse_args()
if arguments.replace_cable:
    replace_cable(arguments.folder, arguments.replace_cable)
else:
    build(arguments.folder)
