"""Build a simulated fleet on which to try every command."""

import argparse
import sys
from pathlib import Path

from tests.lab import fleet

parser = argparse.ArgumentParser(prog="python -m tests.lab", description=__doc__)
parser.add_argument(
    "folder", nargs="?", type=Path, default="lab-fleet", help="a new folder (default: %(default)s)"
)
folder = parser.parse_args().folder
if folder.exists():
    sys.exit(f"{folder} exists already; remove it, or name another folder")
fleet.build(folder)
print(f"Built a simulated fleet with {fleet.NIGHTS} nights of history. Try:")
print(f"  export INV_INVENTORY={folder.absolute() / 'inventory.yaml'}")
print("  inv audit")
print("  inv drift --since 7d")
print("  inv diff gpu016 gpu017")
print("docs/start/questions.md has more.")
