"""The program as a process: terminals, pipes and cron."""

import contextlib
import os
import pty
import re
import resource
import shlex
import subprocess
import sys
from functools import partial

import pytest

import inv
from tests.lab import machines
from tests.site import INV


def on_terminal(*arguments):
    ours, theirs = pty.openpty()
    environment = os.environ | {"COLUMNS": "80", "TERM": "xterm"}
    with subprocess.Popen([*INV, *arguments], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # How Linux ends a terminal's output.
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)
    return shown.decode()


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar_and_a_pipe_does_not(site):
    site.inventory(machines.cpu_only("node"))
    assert "scanning" in on_terminal("scan")
    assert "scanning" not in site.spawn("scan").err
    assert on_terminal("scan", "--quiet") == ""


def test_text_from_a_host_stays_text_on_a_terminal(site):
    machine = machines.cpu_only("node")
    machine.bios = "[bold]1[/red]\x1b]0;title\x07\x9b2J\u202e"
    site.observe(machine)
    for shown in (on_terminal("show", "node"), on_terminal("count", "host.bios_version")):
        assert "[bold]1[/red]]0;title2J" in shown
        assert not {"\x07", "\x9b", "\u202e"} & set(shown)


def test_crons_bare_environment(site):
    machine = machines.cpu_only("node")
    site.inventory(machine)
    site.run("scan")
    machine.bios = "Prüfung"
    site.root(machine)
    bare = {
        "PYTHONPATH": os.environ["PYTHONPATH"],
        "LC_ALL": "C",
        "PYTHONUTF8": "0",
        "PYTHONCOERCECLOCALE": "0",
    }
    assert "host.bios_version 2.4.1 -> Pr" in site.spawn("scan", "--quiet", env=bare).out
    assert "Prüfung" in site.spawn("export", "hosts", env=bare, encoding="utf-8").out


def test_a_closed_pipe_is_no_error_message(site):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*INV, "fields"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_help_loads_nothing_heavy():
    script = "import sys, inv.cli; inv.cli.run(['--help']); print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "drift" in done.stdout
    assert not {"pandas", "paramiko", "sqlalchemy", "collector.schema"} & set(done.stderr.split())


def test_the_help_of_export_names_every_table(site):
    listed = site.run("export", "--help").out.partition("Arguments:")[2]
    assert {*inv.tables(), "capture", "prometheus"} <= set(re.findall(r"[\w-]+", listed))


@pytest.mark.slow
def test_few_file_descriptors_mean_fewer_workers_and_no_failures(site):
    site.inventory(hosts=["n[1-20]"])
    result = site.spawn("scan", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48)))
    assert result.status == 0, result


def test_a_remark_follows_its_answer_and_a_closed_stream_is_no_error(site):
    site.night_of([machines.cpu_only("a"), machines.h100("b")])
    command = shlex.join([*INV, "diff", "a", "b"])
    both = subprocess.run(f"{command} 2>&1; {command} >&-", shell=True, capture_output=True, text=True)
    assert both.returncode == 1
    assert "differences" in both.stderr
    assert "Traceback" not in both.stderr
    assert both.stdout.endswith(both.stderr)


def test_a_bug_is_no_finding(site):
    code = "from inv import cli; cli.run = lambda _: 1 / 0; cli.main()"
    done = subprocess.run([INV[0], "-c", code], capture_output=True, text=True)
    assert (done.returncode, "ZeroDivisionError" in done.stderr) == (2, True)


@pytest.mark.parametrize("limit", [100, 12_000])
def test_a_workbook_on_a_full_disk_leaves_nothing_behind(site, limit, monkeypatch):
    site.night_of([machines.mi300x("a")])
    (temporary := site.folder / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    full = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (limit, limit))
    site.spawn("export", "all", "-o", "all.xlsx", preexec_fn=full).assert_refused("File too large")
    assert [*temporary.iterdir(), *site.folder.glob("*xlsx*")] == []
