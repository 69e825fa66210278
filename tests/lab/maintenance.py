"""Helpers for the tests that check, copy and lock an archive."""

import contextlib
import stat

import migrations
from tests.lab import machines

WHOLE = {"problems": []}


def small(name):
    machine = machines.mi300x(name)
    del machine.gpus[2:]
    return machine


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@contextlib.contextmanager
def mid_transaction(site):
    """A scan that holds its lock, and has written some of a host."""
    with migrations.writing(str(site.db), "scan") as archive, archive.transaction(write=True) as connection:
        connection.exec_driver_sql("UPDATE gpus SET vbios = 'half written'")
        yield
        connection.rollback()
