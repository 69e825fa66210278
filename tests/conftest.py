import contextlib
import fcntl
import os
import shutil
import sqlite3
import subprocess
import sys

import pytest
from sqlalchemy import inspect

import migrations
from collector.probe.host import VISIBILITY_VARIABLES
from tests import PROJECT
from tests.lab import machines, reuse, speed, standins
from tests.lab import postgres as lab_postgres
from tests.lab import sshd as lab_sshd
from tests.lab.shifted_clock import ShiftedClock
from tests.lab.standins import nvml
from tests.site import Result, Site


def pytest_configure():
    """Put temporary files in memory if there is room. Simulated hosts are thousands of small files."""
    memory = "/dev/shm"
    if os.access(memory, os.W_OK) and "TMPDIR" not in os.environ:
        room = os.statvfs(memory)
        if room.f_bavail * room.f_frsize > 4 << 30 and not room.f_flag & os.ST_NOEXEC:
            os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", memory)


def pytest_collection_finish():
    """Apply `tests.lab.speed`, now that all tests are imported."""
    speed.share_compiled_statements()
    speed.collect_garbage_seldom()


def pytest_xdist_auto_num_workers():
    """Use one process more than there are cores, since some tests only wait for a server's timeouts."""
    return (os.cpu_count() or 1) + 1


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped, as CI does")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """With --no-skips, turn a skipped test into a failed one."""
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"may not be skipped: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def migrated(tmp_path_factory):
    """The statements that create an empty archive, as the migrations leave it."""
    path = tmp_path_factory.mktemp("empty") / "empty.db"
    with migrations.writing(str(path)), contextlib.closing(sqlite3.connect(path)) as connection:
        return [line for line in connection.iterdump() if line.startswith(("CREATE", "INSERT"))]


def pytest_generate_tests(metafunc):
    """Run each test that is marked `both_engines` on SQLite, and as a slow test on PostgreSQL."""
    marked = metafunc.definition.get_closest_marker
    if "engine" in metafunc.fixturenames and marked("both_engines") and not marked("sqlite_only"):
        metafunc.parametrize("engine", ["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])


@pytest.fixture
def engine():
    """The engine of the site's archive. `both_engines` overrides it."""
    return "sqlite"


@pytest.fixture(scope="session")
def postgres():
    """A PostgreSQL server for this test process."""
    if not lab_postgres.PROGRAMS:
        pytest.skip("needs PostgreSQL's server: apt-get install postgresql")
    with lab_postgres.running() as server:
        yield server


@pytest.fixture(autouse=True)
def reuse_of_results(request):
    """Turn on `tests.lab.reuse`, unless the test may patch the code or the environment, or reads the log."""
    with reuse.switched(is_on={"monkeypatch", "caplog"}.isdisjoint(request.fixturenames)):
        yield


@pytest.fixture(autouse=True)
def site_patches():
    """A `monkeypatch` for `site` alone. Being automatic, it is undone after the test's own."""
    with pytest.MonkeyPatch.context() as patches:
        yield patches


@pytest.fixture
def site(tmp_path, site_patches, capfd, migrated, engine, request):
    """An empty folder to work in, which is also home, so that the user's own keys stay out of it."""
    for name in ("INV_DB", "INV_INVENTORY", "SSH_AUTH_SOCK", "ROCM_PATH", "ROCM_VER", *VISIBILITY_VARIABLES):
        site_patches.delenv(name, raising=False)
    site_patches.setenv("HOME", str(tmp_path))
    site_patches.setenv("PYTHONPATH", str(PROJECT))
    site_patches.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    site_patches.chdir(tmp_path)
    run_alembic = migrations._run_alembic

    def create_quickly(connection):
        """Create an empty SQLite archive from `migrated`. Alembic would take a fifth of all the time."""
        if connection.dialect.name != "sqlite" or inspect(connection).get_table_names():
            run_alembic(connection)
        else:
            for statement in migrated:
                connection.exec_driver_sql(statement)

    site_patches.setattr(migrations, "_run_alembic", create_quickly)
    if engine == "sqlite":
        return Site(tmp_path, capfd)
    site = Site(tmp_path, capfd, request.getfixturevalue("postgres"))
    site_patches.setenv("INV_DB", site.db)
    return site


@pytest.fixture(scope="session")
def shifted_clock(program):
    """A process that runs commands under faketime. Tests use it through `run_shifted`."""
    with contextlib.closing(ShiftedClock(program("faketime"))) as clock:
        yield clock


@pytest.fixture
def run_shifted(site, shifted_clock):
    """A function like `site.run`, whose first argument shifts the command's clock, as "+30d" does."""
    return lambda shift, *arguments: Result(*shifted_clock.run(shift, arguments))


@pytest.fixture(scope="session")
def lab_fleet(tmp_path_factory):
    """What `python -m tests.lab` makes, once for all test processes. Copy what is to be changed."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    with (folder / "lab-fleet.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "lab-fleet").exists():
            environment = os.environ | {"PYTHONPATH": str(PROJECT)}
            subprocess.run([sys.executable, "-m", "tests.lab"], cwd=folder, env=environment, check=True)
    return folder / "lab-fleet"


@pytest.fixture
def sshd(tmp_path_factory):
    """An OpenSSH server for this test."""
    if not (lab_sshd.PROGRAM and shutil.which("ssh-keygen")):
        pytest.skip("needs OpenSSH's sshd: apt-get install openssh-server")
    server = lab_sshd.Sshd(tmp_path_factory.mktemp("sshd"))
    yield server
    server.stop()


@pytest.fixture(scope="session")
def corpus():
    """The folder with the captures of real machines."""
    folder = os.environ.get("INV_CORPUS")
    if not folder:
        pytest.skip("needs captures of real machines: point INV_CORPUS at them (docs/develop/development.md)")
    return PROJECT / folder


@pytest.fixture(scope="session")
def python36():
    """The path of the oldest Python that the probe supports."""
    python = os.environ.get("INV_PYTHON36") or shutil.which("python3.6")
    if not python or b"3.6." not in subprocess.run([python, "-V"], capture_output=True).stdout:
        pytest.skip(
            "needs Python 3.6: `micromamba create -p DIR -c conda-forge python=3.6`, and set INV_PYTHON36"
        )
    return python


@pytest.fixture(scope="session")
def rocm_headers():
    """Skip the test unless the stand-ins for ROCm's libraries can be built."""
    if not standins.can_build():
        pytest.skip(
            "needs a C compiler and ROCm's headers: apt-get install gcc libhsa-runtime-dev librocm-smi-dev"
        )


@pytest.fixture(scope="session")
def nvml_header():
    """Skip the test unless the stand-in for NVML can be built."""
    if not nvml.can_build():
        pytest.skip("needs a C compiler, and nvml.h from the test extra: apt-get install gcc")


@pytest.fixture(scope="session")
def program():
    """A function that returns a program's path, or skips the test."""

    def find(name):
        found = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin:/sbin")
        return found or pytest.skip(f"needs {name}: see the packages in .ci/run")

    return find


@pytest.fixture(scope="session")
def namespaces(program):
    """Skip the test unless it can make a network namespace."""
    if os.geteuid() or subprocess.run([program("unshare"), "--net", "true"]).returncode:
        pytest.skip("Slurm runs as root, in a network namespace of its own")


@pytest.fixture(scope="session")
def unprivileged():
    """A command prefix under which file permissions hold, even for root."""
    if os.geteuid():
        return []
    setpriv = shutil.which("setpriv")
    prefix = [setpriv, "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"]
    if not setpriv or subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("root ignores file permissions: run as another user, or install util-linux's setpriv")
    return prefix


@pytest.fixture
def lab(site, lab_fleet):
    """A site with a copy of the simulated fleet."""
    site.copy_fleet(lab_fleet)
    return site


@pytest.fixture
def four_nights(site):
    """Store four nights of three hosts, and return their machines.

    On night 2 n1 gets a new driver, on night 3 n2 is down, and on night 4 a GPU goes from n1 to n2.
    """
    n1, n2, n3 = fleet = [machines.mi300x(f"n{number}") for number in (1, 2, 3)]
    for machine in fleet:
        del machine.gpus[2:]
    n3.nics[0].firmware, n3.nics[1].up = "28.41.1000", False
    site.night_of(fleet)
    n1.upgrade_driver("6.10.5")
    site.night_of(fleet)
    site.night_of(fleet, down={"n2"})
    n2.gpus[1].serial, n2.gpus[1].unique_id = n1.gpus[0].serial, n1.gpus[0].unique_id
    n1.replace_gpu(0)
    site.night_of(fleet)
    return fleet


@pytest.fixture
def mixed_fleet(site):
    """Store two MI300X hosts, of which gpu10 has one odd GPU, an H100 host and a login node."""
    odd = machines.mi300x("gpu10")
    odd.gpus[0].vbios = "113-M3000100-103"
    odd.gpus[0].firmware["mec"] = 0xB2
    for machine in (machines.mi300x("gpu9"), odd, machines.h100("nv1"), machines.cpu_only("login")):
        site.observe(machine)
