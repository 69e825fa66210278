"""Let a test process reuse results that many tests need, such as the first night of one simulated host.

A result is found by all that it was computed from, and each test gets its own copy. It lasts no longer than
the process. Reuse is off unless `tests/conftest.py` turns it on, and off in each test that has `monkeypatch`.
"""

import contextlib
import hashlib
import io
import pickle
from collections import OrderedDict

_is_on = False


@contextlib.contextmanager
def switched(is_on):
    """Turn reuse on or off within a `with` block."""
    global _is_on
    was_on, _is_on = _is_on, is_on
    try:
        yield
    finally:
        _is_on = was_on


def is_on():
    return _is_on


class Cache:
    """Holds the `size` results that were used last."""

    def __init__(self, size):
        self._size = size
        self._results = OrderedDict()

    def get(self, inputs, compute):
        """Return what `compute()` gives, or a copy of what it gave before for equal `inputs`."""
        if not _is_on:
            return compute()
        key = _digest(inputs)
        if key in self._results:
            self._results.move_to_end(key)
            return pickle.loads(self._results[key])
        result = compute()
        self._results[key] = pickle.dumps(result)
        if len(self._results) > self._size:
            self._results.popitem(last=False)
        return result


def _digest(inputs):
    """Return a digest of some values and their types."""
    pickled = io.BytesIO()
    pickler = pickle.Pickler(pickled)
    pickler.fast = True  # Otherwise the bytes would also depend on which equal values are one object.
    pickler.dump(inputs)
    return hashlib.sha256(pickled.getbuffer()).digest()
