"""`kill -9` at random moments, and a full disk: `python -m benchmarks.crashes [ROUNDS] [SEED]`.

Each kill falls between the first and the last write of a real scan, ingest or upgrade of simulated
hosts. A round whose command ended first is run again. A limit on the size of files stands in for a
full disk. After each, `inv db check` must pass, each host must be as it was or as a clean run leaves
it, and the next scan must run. Anything else ends the script with an error.
"""

import sys
import tempfile
from collections import defaultdict

from tests.lab.crashes import JOBS, Kill, Trial

#: Of the archive's size.
SHARES = (0, 0.02, 0.3, 0.7, 0.99, 1, 1.02, 1.1)


def describe(kills: list[Kill]) -> str:
    landed, in_transaction, hot, part_way = map(sum, zip(*kills, strict=True))
    return (
        f"{landed} of {len(kills)} kills landed before the command ended; {in_transaction} in a transaction,"
        f" {hot} left a hot journal, {part_way} left the work part done"
    )


def main(rounds: int = 100, seed: int = 1) -> None:
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(folder, seed)
        kills: dict[str, list[Kill]] = defaultdict(list)
        for number in range(rounds):
            job = JOBS[number % len(JOBS)]
            kills[job].append(trial.kill(job))
            while not kills[job][-1].landed:
                kills[job].append(trial.kill(job))
            print(f"{number + 1} of {rounds}", end="\r", file=sys.stderr)
        for job, of_job in kills.items():
            print(f"{job}: {describe(of_job)}", flush=True)
        if kills:
            print(f"all: {describe([kill for of_job in kills.values() for kill in of_job])}", flush=True)
        for job in (*JOBS, "backup"):
            lines = [line for share in SHARES if (line := trial.fill(job, share))]
            print(f"{job}: {len(lines)} of {len(SHARES)} limits on file size stopped it, each with one line")
    print("after each, the check passed, every host was whole or as before, and the next scan ran")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]))
