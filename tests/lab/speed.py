"""Spare a test process the work that it would otherwise repeat for each of thousands of commands."""

import gc

from sqlalchemy import Engine
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.util import LRUCache, immutabledict


def share_compiled_statements():
    """Give all engines one cache of compiled SQL. Each command makes an engine, which would start empty."""
    # The dialect is part of a statement's key.
    DefaultDialect.__eq__ = lambda self, other: type(self) is type(other)
    DefaultDialect.__hash__ = lambda self: hash(type(self))
    # This is every engine's default. An event listener could set it too, but would slow each statement.
    Engine._execution_options = immutabledict({"compiled_cache": LRUCache(5000)})


def collect_garbage_seldom():
    """Collect garbage seldom, and never among what has been imported by now."""
    gc.freeze()
    gc.set_threshold(50_000)
