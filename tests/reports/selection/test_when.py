import time
from datetime import datetime, timedelta

import pytest

from reports.selection import when
from tests.lab import machines


def test_a_weekday_is_the_latest_such_day(lab):
    today = datetime.now().astimezone().date()
    for day in (today - timedelta(days=ago) for ago in (0, 3, 6)):
        by_date = lab.run("drift", "--since", day)
        assert lab.run("drift", "--since", f"{day:%A}") == by_date
    assert "gpu.vbios" in by_date.out
    assert lab.run("drift", "--since", f"{day:%a}") == by_date


@pytest.mark.both_engines
def test_a_date_is_a_local_day(site, monkeypatch, request):
    machine = machines.cpu_only("node")
    site.observe(machine)
    machine.kernel = "6.8.0"
    site.observe(machine)  # 2 March, 02:00 UTC, which is still 1 March eight hours to the west.
    request.addfinalizer(lambda: (monkeypatch.undo(), time.tzset()))
    monkeypatch.setenv("TZ", "WEST+8")
    time.tzset()
    assert site.run("drift", "--since", "2025-03-01", "--until", "2025-03-01").out.startswith("2025-03-01")
    assert site.run("drift", "--since", "2025-03-02").status == 0
    assert "6.8.0" in site.run("show", "node@2025-03-01").out


def test_times_in_words():
    today = datetime.now().astimezone().date()
    for ago in (1, 6, 7):
        day = today - timedelta(days=ago)
        assert when.parse(f"Last  {day:%A}") == when.parse(str(day))
    for words in ("last week", "1 week ago", "7 days", "last 7 days", "168 hours ago"):
        assert (when.parse("now").since - when.parse(words).since + timedelta(hours=1)).days == 7
