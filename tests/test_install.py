"""Installed outside the checkout, `inv` is ours and works."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import uv

from tests import PROJECT

UV_LINE = "uv tool install --excludes uv-excludes.txt ."
SHIPPED = ["collector", "db", "migrations", "reports", "inv"]
FILES = ["pyproject.toml", "README.md", "inventory.yaml", "uv-excludes.txt"]


@pytest.fixture
def shell(tmp_path):
    """Runs a line in a copy of the project, with uv's tools kept in the test's folder."""
    checkout = tmp_path / "checkout"
    for name in SHIPPED:
        shutil.copytree(PROJECT / name, checkout / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in FILES:
        shutil.copy(PROJECT / name, checkout)
    dropped = "INV_", "PYTHONPATH", "PYTHONDONTWRITEBYTECODE"
    environment = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    (tmp_path / "path").mkdir()
    (tmp_path / "path/uv").symlink_to(uv.find_uv_bin())
    environment |= {
        "PATH": os.pathsep.join([str(tmp_path / "path"), os.environ["PATH"]]),
        "UV_TOOL_DIR": str(tmp_path / "tools"),
        "UV_TOOL_BIN_DIR": str(tmp_path / "bin"),
        # Copying and compiling all of pandas and pyarrow would take most of the time.
        "UV_LINK_MODE": "symlink",
        "UV_COMPILE_BYTECODE": "0",
        "UV_PYTHON": str(Path(sys.executable).resolve()),
    }

    def run(line, folder=checkout, check=True):
        done = subprocess.run(line, shell=True, cwd=folder, env=environment, capture_output=True, text=True)
        assert not check or done.returncode == 0, done.stderr
        return done

    if run("echo hatchling | uv pip compile --no-cache --no-deps -", check=False).returncode:
        pytest.skip("needs a package index: connect to PyPI or a mirror of it")
    return run


def source(shell, tmp_path, kind):
    if kind == "wheel":
        shell("uv build --wheel")
        return next((tmp_path / "checkout/dist").glob("*.whl"))
    if not shutil.which("git"):
        pytest.skip("needs git: apt-get install git")
    shell("git init -q && git add . && git -c user.name=t -c user.email=t@t commit -qm t --no-gpg-sign")
    return f"git+file://{tmp_path / 'checkout'}"


def assert_works(shell, tmp_path, programs):
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    (tmp_path / "checkout/inventory.yaml").rename(elsewhere / "inventory.yaml")
    shutil.rmtree(tmp_path / "checkout")
    assert "1 host stored" in shell(f"{programs}/inv scan", elsewhere).stderr
    exported = shell(f"{programs}/fleetinv export hosts", elsewhere)
    assert (exported.stdout.splitlines()[1].split(",")[0], exported.stderr) == ("localhost", "")


@pytest.mark.slow
def test_pip(shell, tmp_path):
    shell(f"{sys.executable} -m venv {tmp_path}/env")
    shell(f"{tmp_path}/env/bin/pip install --no-compile {source(shell, tmp_path, 'wheel')}")
    assert_works(shell, tmp_path, tmp_path / "env/bin")
    assert "<style>" in shell(f"{tmp_path}/env/bin/inv report -o /dev/stdout", tmp_path / "elsewhere").stdout
    refusal = shell(f"{tmp_path}/env/bin/inv hosts --db postgresql:///inv", tmp_path, check=False)
    assert "`postgres` extra" in refusal.stderr


@pytest.mark.parametrize(
    "kind", ["checkout", *(pytest.param(kind, marks=pytest.mark.slow) for kind in ("wheel", "git"))]
)
def test_the_readmes_uv_line(shell, tmp_path, kind):
    assert UV_LINE in (PROJECT / "README.md").read_text()
    shell(UV_LINE if kind == "checkout" else f"{UV_LINE[:-1]}{source(shell, tmp_path, kind)}")
    assert_works(shell, tmp_path, tmp_path / "bin")


@pytest.mark.slow
def test_uv_run(shell):
    assert "1 host stored" in shell("uv run inv scan").stderr


@pytest.mark.slow
def test_fleetinv_says_how_to_mend_an_inv_that_is_invokes(shell, tmp_path):
    shell("uv tool install .")
    shell(f"uv pip install --no-config -p {tmp_path}/tools/fleetinv --reinstall invoke", tmp_path)
    assert "Invoke" in shell(f"{tmp_path}/bin/inv --version").stdout
    advice = shell(f"{tmp_path}/bin/fleetinv fields").stderr
    assert shell(f"{tmp_path}/bin/fleetinv scan --quiet").stderr == ""
    shell(advice[advice.index("uv tool install") :])
    assert_works(shell, tmp_path, tmp_path / "bin")
