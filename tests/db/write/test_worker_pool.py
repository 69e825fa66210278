import os
import select
import subprocess
import sys
from pathlib import Path

import pytest

from db.write import worker_pool
from tests import PROJECT


@pytest.fixture
def two_cores(monkeypatch):
    worker_pool.stop()
    monkeypatch.setattr(worker_pool, "_processes", lambda: 2)
    yield
    worker_pool.stop()


@pytest.mark.parametrize("python", ["/no/such/python", "false"])
def test_without_other_processes_the_work_is_still_done(monkeypatch, two_cores, python, caplog):
    monkeypatch.setattr(sys, "executable", python)
    assert worker_pool.spread(list, range(100)) == list(range(100))
    assert "a worker process died or could not start" in caplog.text


def test_other_processes_import_nothing_from_the_current_folder(tmp_path, monkeypatch, two_cores):
    """It may be an unpacked support bundle."""
    for name in ("pickle", "signal", "threading", "struct"):
        (tmp_path / f"{name}.py").write_text("open('ran', 'w')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(filter(os.path.isabs, sys.path)))  # As in an installed script.
    assert worker_pool.spread(sorted, range(20, 0, -1)) == [*range(11, 21), *range(1, 11)]  # So it was split.
    assert not (tmp_path / "ran").exists()


def test_the_other_processes_end_with_a_parent_that_is_killed():
    code = (
        "from db.write import worker_pool as cores; cores._processes = lambda: 2;"
        " cores.spread(list, range(100));"
        " print(*(process.pid for process in cores._workers), flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=PROJECT,
    ) as parent:
        # The output of a process has its end when the process has.
        pipes = [Path(f"/proc/{int(pid)}/fd/1").open("rb") for pid in parent.stdout.readline().split()]  # noqa: SIM115
        parent.kill()
    for pipe in pipes:
        with pipe:
            assert select.select([pipe], [], [], 120)[0] and pipe.read() == b""
    assert len(pipes) == 2
