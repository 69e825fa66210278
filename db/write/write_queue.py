"""Store observations as they arrive, many to a transaction, without holding up whatever fetches them."""

import os
import queue
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Self

from collector import sources
from collector.capture import Observation
from collector.errors import HostError
from db.write.writer import ScanWriter

MAX_BATCH = 200

#: How long an observation waits for others to share its transaction.
LINGER_SECONDS = 1.0


class WriteQueue:
    """A queue whose own thread stores the observations that are put into it.

    Inside the `with` block, only that thread may use the archive. Leaving the block waits until all is
    stored.
    """

    def __init__(self, writer: ScanWriter) -> None:
        self.stored: list[str] = []
        self.failed: dict[str, HostError] = {}
        #: The same for the other tracks, such as that of BMCs.
        self.stored_apart: list[str] = []
        self.failed_apart: dict[str, HostError] = {}
        self._writer = writer
        self._waiting: queue.Queue[Observation | None] = queue.Queue(MAX_BATCH)
        self._error: BaseException | None = None
        # This replaces Thread.join. After Ctrl-C has interrupted a join, Python 3.11 wrongly reports that the
        # thread has ended.
        self._done = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._store, daemon=True).start()
        return self

    def put(self, observation: Observation) -> None:
        """Add an observation. Wait if the queue is full, and raise the error if storing has failed."""
        if self._error:
            raise self._error
        self._waiting.put(observation)

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        """Wait until all observations are stored.

        Then raise any error from storing, or from the `with` block.
        """
        while not self._done.is_set():  # Wait even after Ctrl-C, since the thread still uses the archive.
            try:
                self._waiting.put(None)
                self._done.wait()
            except KeyboardInterrupt as interrupt:
                if isinstance(error, KeyboardInterrupt):
                    os._exit(128 + signal.SIGINT)  # A second Ctrl-C abandons the open transaction.
                error = interrupt
        if error := self._error or error:
            raise error

    def _store(self) -> None:
        """Store batch after batch until the queue is closed. This runs in the queue's own thread."""
        for batch in self._batches():
            # After an error, keep emptying the queue, so that the scanning thread never blocks on it.
            if self._error:
                continue
            try:
                failed = self._writer.store_all(batch)
            except BaseException as error:  # noqa: BLE001 - the other thread raises it
                self._error = error
                continue
            track = sources.of_observation(batch[0]).track
            failures = self.failed_apart if track else self.failed
            failures.update(failed)
            stored = self.stored_apart if track else self.stored
            stored += [observation.host for observation in batch if observation.host not in failed]
        self._done.set()

    def _batches(self) -> Iterator[list[Observation]]:
        """Take observations from the queue, and yield them in batches to store in one transaction each.

        A batch has no host twice, and does not mix tracks, such as hosts and their BMCs. It is yielded when
        it is full, or when its first observation has waited `LINGER_SECONDS`.
        """
        batch: dict[tuple[str, str], Observation] = {}
        due = 0.0
        while True:
            try:
                observation = self._waiting.get(timeout=max(0, due - time.monotonic()) if batch else None)
            except queue.Empty:
                yield from _emptied(batch)
                continue
            if observation is None:
                yield from _emptied(batch)
                return
            key = sources.of_observation(observation).track or "", observation.host
            if key in batch:
                yield from _emptied(batch)
            if not batch:
                due = time.monotonic() + LINGER_SECONDS
            batch[key] = observation
            if len(batch) == MAX_BATCH:
                yield from _emptied(batch)


def _emptied(batch: dict[tuple[str, str], Observation]) -> list[list[Observation]]:
    """Empty a batch, and return its observations as one list for each track, such as hosts or BMCs."""
    by_track = defaultdict(list)
    for (track, _), observation in batch.items():
        by_track[track].append(observation)
    batch.clear()
    return list(by_track.values())
