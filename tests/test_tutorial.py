"""A real shell runs the tutorial from top to bottom, and each command prints what the page shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests import PROJECT
from tests.test_manual import is_shown_as, steps

TUTORIAL = PROJECT / "docs/start/tutorial.md"
END_OF_STEP = "--- end of step ---\n"

#: The tests run in an environment that these two lines have made already.
INSTALLATION = ["python3 -m venv .venv && .venv/bin/pip install -q -e '.[test]'", ". .venv/bin/activate"]


def commands_with_output():
    """Return the tutorial's commands. The output is None where the page does not show it."""
    console_lines = re.findall(r"(?m)^\$ (.*)", TUTORIAL.read_text())
    commands = list(steps(TUTORIAL))
    assert [line for line, shown in commands if shown is not None] == console_lines
    assert [line for line, _ in commands[:2]] == INSTALLATION
    return commands[2:]


def test_the_tutorial_installs_as_the_readme_does():
    assert f"\n{INSTALLATION[0]} && " in (PROJECT / "README.md").read_text()


@pytest.mark.slow
def test_the_tutorial(site):
    commands = commands_with_output()
    script = "".join(f"{line}\nprintf -- '{END_OF_STEP}'\n" for line, _ in commands)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    shell = subprocess.run(
        ["bash", "-c", script],
        env=os.environ | {"PATH": path, "COLUMNS": "100"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )

    outputs = shell.stdout.replace(str(site.folder), "...").split(END_OF_STEP)[:-1]
    for (line, shown), printed in zip(commands, outputs, strict=True):
        if shown is not None:
            assert is_shown_as(printed, shown), f"$ {line}\n{printed}"
