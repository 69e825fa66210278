"""`python -m tests.lab [FOLDER]` builds a simulated fleet on which to try every command."""

import sys
from pathlib import Path

from tests.lab import fleet

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "lab-fleet")
if folder.exists():
    sys.exit(f"{folder} exists already; remove it, or name another folder")
fleet.build(folder)
print(f"Built a simulated fleet with {fleet.NIGHTS} nights of history. Try:")
print(f"  export INV_INVENTORY={folder.absolute() / 'inventory.yaml'}")
print("  inv audit")
print("  inv drift --since 7d")
print("  inv diff gpu016 gpu017")
print("docs/start/questions.md has more.")
