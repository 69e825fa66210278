"""The fan-out, through a real sshd."""

import json
import signal
import socket
import sqlite3
import subprocess
import threading
import time

import pytest

from collector import capture
from collector.scan.local import Local
from collector.scan.ssh import login_limit
from tests.lab import machines
from tests.lab.sshd import free_port, make_key
from tests.site import INV


@pytest.fixture
def silent_port():
    """It takes connections, and says nothing."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def test_many_hosts_behind_one_server_take_one_login_each(site, sshd):
    root = site.root(machines.cpu_only("node"))
    site.inventory(settings=sshd.settings(), hosts=[{"name": "n[01-30]", "root": str(root)}])
    assert site.run("scan").status == 0
    assert [row["cpu_threads"] for row in site.json("export", "hosts")] == [16] * 30
    assert sshd.log.read_text().count("Accepted publickey") == 30


def test_a_login_keeps_its_slot_as_long_as_sshd_counts_it(site, sshd, monkeypatch):
    monkeypatch.setattr(login_limit, "MAX_LOGINS", 1)
    sshd.restart("MaxStartups 1")
    root = site.root(machines.cpu_only("node"))
    site.inventory(settings=sshd.settings(), hosts=[{"name": "n[01-20]", "root": str(root)}])
    assert site.reasons() == {}


def test_a_server_that_is_full_is_quoted_and_not_called_slow(site, sshd):
    sshd.restart("MaxStartups 1")
    site.inventory(machines.cpu_only("node"), settings=sshd.settings())
    with socket.create_connection(("127.0.0.1", sshd.port)) as other_user:
        other_user.recv(1)
        with socket.create_connection(("127.0.0.1", sshd.port)) as refused:
            words = refused.recv(100).decode().strip()  # They differ between OpenSSH's releases.
        result = site.run("scan")
    assert f"node: its SSH server closed the connection before the login, and said: {words}\n" in result.err
    assert [row["status"] for row in site.json("hosts")] == ["connection_failed"]


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["SPX", "CPX"])
def test_night_two_moves_under_2_kb(site, sshd, monkeypatch, mode):
    sizes = []
    parse = capture.from_answer
    monkeypatch.setattr(
        capture, "from_answer", lambda answer, held: sizes.append(len(answer)) or parse(answer, held)
    )
    machine = machines.mi300x("node", mode)
    site.inventory(machine, settings=sshd.settings())
    site.run("scan")
    machine.idle()
    site.root(machine)
    assert site.run("scan", "--quiet") == (0, "", "")
    assert sizes[0] > 5000
    assert sizes[1] < 2000
    machine.gpus[0].vbios = "113-M3000100-103"
    site.root(machine)
    assert [change["field"] for change in site.json("scan")["changes"]] == ["gpu.vbios"]


@pytest.mark.slow
def test_failed_hosts_are_stored_with_reasons_and_cost_the_others_nothing(site, sshd, silent_port):
    stranger = make_key(site.folder / "stranger")
    site.inventory(
        machines.cpu_only("good"),
        settings=sshd.settings(),
        hosts=[
            {"name": "refused[1-2]", "port": free_port()},
            {"name": "silent", "port": silent_port, "timeout": 1},
            {"name": "denied", "identity_file": str(stranger)},
            {"name": "keyless", "identity_file": "missing"},
            {"name": "rootless", "root": str(site.folder / "nowhere")},
        ],
    )
    result = site.spawn("scan")
    assert result.status == 3
    assert "refused[1-2]: connection refused" in result.err
    assert "Traceback" not in result.err
    assert {row["host"]: row["status"] for row in site.json("hosts")} == {
        "good": "ok",
        "refused1": "refused",
        "refused2": "refused",
        "silent": "silent",
        "denied": "login_denied",
        "keyless": "bad_settings",
        "rootless": "probe_failed",
    }
    assert [(row["stored"], row["failed"]) for row in site.json("scans")] == [(1, 6)]
    site.run("show", "denied").assert_refused("never been read", "login denied")


def test_the_deadline_covers_a_lookup_that_hangs(site, sshd, monkeypatch):
    release, lookup = threading.Event(), socket.getaddrinfo

    def resolver(name, *arguments, **options):
        if name == "stuck":
            release.wait()
        if name in ("stuck", "nameless"):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return lookup(name, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolver)
    others = [{"name": name, "address": name, "timeout": 1} for name in ("stuck", "nameless")]
    site.inventory(machines.cpu_only("good"), settings=sshd.settings(), hosts=others)
    try:
        assert site.reasons("stuck", "nameless", "good", "--workers", 1) == {
            "stuck": "timeout",
            "nameless": "no_such_name",
        }
    finally:
        release.set()


def test_no_more_hosts_run_at_once_than_asked(site, monkeypatch):
    running, most, probe = [], [], Local.run

    def counted(*arguments):
        running.append(1)
        most.append(len(running))
        try:
            return probe(*arguments)
        finally:
            running.pop()

    monkeypatch.setattr(Local, "run", counted)
    site.inventory(hosts=["n[1-9]"])
    assert site.run("scan", "--workers", 3).status == 0
    assert (len(most), max(most)) == (9, 3)


class TestTheFarEnd:
    def plant_python(self, sshd, script):
        sshd.script("python3", script)

    def test_a_chatty_login_cannot_spoil_the_answer(self, site, sshd, node):
        python = (sshd.bin / "python3").resolve()
        self.plant_python(
            sshd, f"printf 'Welcome {{ </inv-answer>'; echo warning >&2; {python} \"$@\"; echo bye"
        )
        assert site.reasons() == {}

    @pytest.mark.parametrize(
        ("script", "reason"),
        [
            ("exit 127", "no_python"),
            ("echo oops >&2; exit 1", "probe_failed"),
            ("printf '<inv-answer>eJyrVs'", "bad_answer"),
            ("echo '<inv-answer>!!</inv-answer>'", "bad_answer"),
            ("yes", "endless_answer"),
        ],
    )
    def test_no_usable_answer(self, site, sshd, node, script, reason):
        self.plant_python(sshd, script)
        assert site.reasons() == {"node": reason}

    def test_the_deadline_covers_an_answer_that_trickles(self, site, sshd):
        self.plant_python(sshd, "while printf .; do sleep 0.1; done")
        site.inventory(machines.cpu_only("node"), settings=sshd.settings() | {"timeout": 2})
        assert site.reasons() == {"node": "probe_hangs"}

    def test_words_from_the_host_stay_text(self, site, sshd, node):
        self.plant_python(sshd, r"printf '\033]0;title\007\033[2Jgone' >&2")
        result = site.run("scan")
        assert "gone" in result.err
        assert "\x1b" not in result.err + site.run("hosts").out

    def test_a_root_is_data_and_meets_no_shell(self, site, sshd):
        odd = site.root(machines.cpu_only("node")).rename(site.folder / 'it\'s $(touch x) "é"')
        site.inventory(settings=sshd.settings(), hosts=[{"name": "node", "root": str(odd)}])
        assert site.reasons() == {}

    def test_python_3_6(self, site, sshd, python36):
        self.plant_python(sshd, f'exec {python36} "$@"')
        machine = machines.mi300x("node", "DPX")
        site.inventory(machine, settings=sshd.settings())
        assert site.reasons() == {}
        ours = json.loads(site.run("probe", "--root", site.root(machine)).out)
        with sqlite3.connect(site.db) as archive:
            digests = {digest for (digest,) in archive.execute("SELECT digest FROM sections")}
        assert digests >= {each["digest"] for name, each in ours["sections"].items() if "extra" not in name}


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_scan_keeps_what_was_done(site, sshd, silent_port, stop):
    slow = {"name": "slow", "port": silent_port, "timeout": 600}
    site.inventory(machines.mi300x("quick"), settings=sshd.settings(), hosts=[slow])
    site.run("db", "upgrade")
    with subprocess.Popen(
        [*INV, "scan"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # A background job inherits "ignore".
    ) as scan:
        while scan.poll() is None and not site.json("hosts"):
            time.sleep(0.1)
        scan.send_signal(stop)
        assert "interrupted" in scan.stderr.read()
    assert scan.returncode == 130
    assert len(site.json("export", "gpus")) == 8
    assert site.json("scans")[0]["finished_at"] is None


@pytest.mark.parametrize(
    ("offered", "used"),
    [("aes128-ctr,aes256-gcm@openssh.com", "aes256-gcm@openssh.com"), ("aes256-ctr", "aes256-ctr")],
)
def test_gcm_is_used_where_the_server_offers_it(site, sshd, offered, used):
    sshd.restart(f"Ciphers {offered}", "LogLevel DEBUG1")
    site.inventory(machines.cpu_only("node"), settings=sshd.settings())
    assert site.reasons() == {}
    assert f"client->server cipher: {used} " in sshd.log.read_text()
