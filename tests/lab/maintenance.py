"""Helpers for the tests that check, copy and lock an archive."""

import contextlib
import stat

import migrations
from tests.lab import machines

WHOLE = {"problems": []}


def small(name):
    """Return a machine with only two MI300X, which is quick to probe and store."""
    machine = machines.mi300x(name)
    del machine.gpus[2:]
    return machine


def mode(path):
    """Return a file's permission bits."""
    return stat.S_IMODE(path.stat().st_mode)


@contextlib.contextmanager
def mid_transaction(site):
    """Act, within a `with` block, as a scan that holds its lock and has written part of a host."""
    with migrations.writing(str(site.db), "scan") as archive, archive.transaction(write=True) as connection:
        connection.exec_driver_sql("UPDATE gpus SET vbios = 'half written'")
        yield
        connection.rollback()
