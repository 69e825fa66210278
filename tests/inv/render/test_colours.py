"""Colours appear on a terminal only, and change nothing else."""

import re
import sys

import pytest

from inv.render import colours, output
from tests.lab import machines

ESCAPE = re.compile(r"\x1b\[[\d;]+m")
#: Each command, and a coloured text that it must show.
COMMANDS = {
    "audit": "\x1b[1;31mmissing-device (critical)\x1b[0m: Drain",
    "status": "\x1b[33mnv03: warning: narrow-link",
    "diff gpu[016-017] gpu[001-008]": "\x1b[1;31mcritical: missing-device",
    "show gpu017": "\x1b[1;31mcritical\x1b[0m",
    "diff gpu016 gpu017": "\x1b[31m113-M3000100-102\x1b[0m",
    "drift --since 30d": "\x1b[31mremoved: ",
    "history gpu004": "\x1b[36mreplaced: ",
}


@pytest.fixture
def terminal(site, monkeypatch):
    """Returns a function that makes stdout a terminal, from within a test."""

    def turn_on():
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        monkeypatch.setenv("COLUMNS", "80")
        monkeypatch.setenv("TERM", "xterm")
        monkeypatch.setenv("NO_COLOR", "")

    return turn_on


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_colour_only_on_a_terminal_that_wants_it(command, lab, terminal, monkeypatch):
    arguments = command.split()
    assert "\x1b" not in lab.run(*arguments).out
    terminal()
    coloured = lab.run(*arguments).out
    assert COMMANDS[command] in coloured
    assert "\x1b" not in lab.run(*arguments, "--format", "json").out
    for name, value in (("NO_COLOR", "1"), ("TERM", "dumb")):
        with monkeypatch.context() as patched:
            patched.setenv(name, value)
            assert lab.run(*arguments).out == ESCAPE.sub("", coloured)


def test_an_incident_has_the_colour_of_its_severity(site, terminal, monkeypatch):
    machine = machines.h100("n1")
    machine.kmsg.append((100, "NVRM: Xid (PCI:0000:05:00): 79, pid=1, GPU has fallen off the bus."))
    site.night_of([machine])
    assert "\x1b" not in site.run("events").out
    terminal()
    coloured = site.run("events").out
    assert "\x1b[1;31mcritical\x1b[0m" in coloured
    monkeypatch.setenv("NO_COLOR", "1")
    assert site.run("events").out == ESCAPE.sub("", coloured)


def test_a_coloured_text_brings_no_escape_of_its_own(terminal, capfd):
    terminal()
    output.print_lines([["n1", colours.by_change("A\x1b[2J\x9b0m\x07B", "added")]])
    assert capfd.readouterr().out == "n1  \x1b[32mA[2J0mB\x1b[0m\n"
