"""How long a collector holds the archive for each host: `python -m benchmarks.storing`.

Collectors take turns to write, so this bounds what any number of shards can store. It needs the test extra,
a C compiler and PostgreSQL.
"""

import contextlib
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import migrations
from benchmarks.years import Node
from collector.capture import Observation
from db.bulk import batches
from db.write.write_queue import MAX_BATCH
from db.write.writer import ScanWriter
from tests.lab import machines, postgres

HOSTS = 1000


def night(location: str, nodes: list[Node]) -> str:
    with migrations.writing(location) as archive:
        writer, start, turns = ScanWriter(archive, "simulated", None), time.perf_counter(), []
        transaction = archive.transaction

        @contextlib.contextmanager
        def timed(*, write: bool = False) -> Iterator[object]:
            began = time.perf_counter()
            with transaction(write=write) as connection:
                yield connection
            turns.append((time.perf_counter() - began) * write)

        archive.transaction = timed
        visits = (Observation(node.machine.name, datetime.now(UTC), node.capture) for node in nodes)
        for batch in batches(visits, MAX_BATCH):
            assert not writer.store_all(batch)
        turn, whole = (seconds / len(nodes) * 1000 for seconds in (sum(turns), time.perf_counter() - start))
        return f"{turn:.2f} of {whole:.2f} ms"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, postgres.running() as server:
        shared: dict[str, bytes] = {}
        fleet = [Node(machines.mi300x(f"gpu{number}"), Path(folder), shared) for number in range(HOSTS)]
        engines = {"SQLite": f"{folder}/inventory.db", "PostgreSQL": server.new_archive()}
        for node in fleet:
            node.capture = node.whole
        for title in ("first night", "unchanged night", "rollout"):
            for node in fleet if title == "rollout" else ():
                node.roll_out(1)
            costs = (f"{engine} {night(location, fleet)}" for engine, location in engines.items())
            print(f"{title}, for each host: {', '.join(costs)}")
