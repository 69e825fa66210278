"""inv: the inventory of record for GPU fleets."""


def __getattr__(name: str) -> str:
    if name != "__version__":
        raise AttributeError(f"module 'inv' has no attribute {name!r}")
    from importlib.metadata import version  # Slow to import, and seldom wanted.

    return version("fleetinv")
