"""Spare a test process the work that it would otherwise repeat for each of thousands of commands."""

import gc

from sqlalchemy import Engine, event
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.util import LRUCache


def share_compiled_statements():
    """Each command makes an engine, which would compile all its SQL anew: a quarter of the time."""
    cache = LRUCache(5000)
    # The dialect is part of a statement's key.
    DefaultDialect.__eq__ = lambda self, other: type(self) is type(other)
    DefaultDialect.__hash__ = lambda self: hash(type(self))

    @event.listens_for(Engine, "engine_connect")
    def use_it(connection):
        connection.execution_options(compiled_cache=cache)


def collect_garbage_seldom():
    """What has been imported by now stays, and need not be looked through again."""
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)
