"""Helpers for the tests of srun, clush, pdsh and spools."""

import contextlib
import json
import sqlite3

from tests.lab import machines, roots


def observations(site):
    """Return how many observations the archive has."""
    with contextlib.closing(sqlite3.connect(site.db)) as connection:
        return connection.execute("SELECT count(*) FROM observations").fetchone()[0]


def reasons(answer):
    """Return why each host failed, from a run's JSON."""
    return {failure["host"]: failure["reason"] for failure in answer["failed"]}


def text_of(name, **changed):
    """Return the capture of a host without GPUs, as the probe prints it. `changed` replaces its keys."""
    return json.dumps(roots.capture(machines.cpu_only(name)) | changed, sort_keys=True, separators=(",", ":"))
