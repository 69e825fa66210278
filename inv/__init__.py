"""inv: the inventory of record for GPU fleets. `inv.table("gpus")` gives a table as a DataFrame."""

from typing import TYPE_CHECKING, Any

from collector.errors import InputError

if TYPE_CHECKING:
    from inv.api import table, tables

__all__ = ["InputError", "table", "tables"]


def __getattr__(name: str) -> Any:
    """Provide `inv.table`, `inv.tables` and `inv.__version__`, which are loaded on first use."""
    # The API is imported on first use, because it loads pandas, which most commands do not need.
    if name == "__version__":
        from importlib.metadata import version

        return version("fleetinv")
    if name in __all__:
        from inv import api

        return getattr(api, name)
    raise AttributeError(f"module 'inv' has no attribute {name!r}")
