"""A few rounds of `python -m benchmarks.crashes`. The trial asserts that the archive is whole after each."""

import pytest

from db.write import history
from tests.lab.crashes import JOBS, Trial


@pytest.fixture
def trial(site):
    return Trial(site.folder, seed=1, hosts=1)


@pytest.mark.slow
@pytest.mark.parametrize("job", JOBS)
def test_a_killed_job_leaves_the_archive_whole(trial, job):
    assert any(trial.kill(job).landed for _ in range(20))


@pytest.mark.slow
@pytest.mark.parametrize(("job", "share"), [("scan", 0.7), ("backup", 0.7)])
def test_a_full_disk_is_one_line_and_leaves_the_archive_whole(trial, job, share):
    assert "full" in trial.fill(job, share)


def test_the_trial_notices_a_host_that_is_there_in_part(trial, monkeypatch):
    """With this, the clean run and `inv db check` lose the changes, and the real process does not."""
    monkeypatch.setattr(history, "save_changes", lambda *arguments: None)
    monkeypatch.setattr("db.maintenance.check.problems", lambda archive: [])
    with pytest.raises(AssertionError, match="there in part"):
        trial.fill("ingest", 100)
