"""The default locations of the inventory and the archive."""

from pathlib import Path

DEFAULT_INVENTORY = Path("inventory.yaml")


def archive_location(db: str | None, inventory: Path | None) -> str:
    return db or str((inventory or DEFAULT_INVENTORY).parent / "inventory.db")
