import contextlib
import os
import sqlite3
import subprocess
import sys

import pytest

from inv import cli, completion


@pytest.fixture
def offers(site, lab_fleet, monkeypatch, capfd):
    """What is offered for the last of some words, which are parted as bash parts them."""
    site.copy_fleet(lab_fleet)

    def ask(line):
        words = ["inv", *line.split(" ")]
        monkeypatch.setenv("COMP_WORDS", "\n".join(words))
        monkeypatch.setenv("COMP_CWORD", str(len(words) - 1))
        monkeypatch.setenv("_INV_COMPLETE", "complete_bash")
        completion.rejoin_bash_words()
        with pytest.raises(SystemExit):
            cli._command().main([], "inv")
        out, err = capfd.readouterr()
        assert err == ""
        return out.split()

    return ask


def test_what_is_offered(offers):
    for line, expected in {
        "dri": ["drift"],
        "db ba": ["backup"],
        "show log": ["login1", "login2"],
        "show @": [],
        "scan @ m": ["@mi300x"],
        "diff gpu001 @ p": ["@partitioned"],
        "audit --pin nv08": ["nv08"],
        "explain gpu017 @ 7d gpu.vb": ["gpu.vbios"],
        "count --hosts @ h100 gpu.firmware.me": ["gpu.firmware.mec"],
        "drift --since scan : 2 --field = gpu.vb": ["gpu.vbios"],
        "hosts --where status = ok --where host.reb": ["host.reboot_pending"],
        "count label.r": ["label.rack"],
        "count gpu.vbios @ h": ["@h100"],
        "export gp": ["gpus"],
    }.items():
        assert offers(line) == expected, line


def test_where_hosts_come_from(offers, site):
    site.db.rename("other #1.db")
    (site.folder / "inventory.yaml").write_text("hosts: [listed]")
    (site.folder / "inventory.db").symlink_to("other #1.db")
    assert (offers("scan l"), offers("show l")) == (["listed"], ["login1", "login2"])
    (site.folder / "junk").write_text("hosts: [")
    os.mkfifo("pipe")
    for archive in ("junk", "pipe", "missing", ".", "postgresql://nowhere.invalid/inv"):
        assert offers(f"show --db {archive} l") == ["listed"]
    for inventory in ("junk", "pipe", "missing", "-"):
        assert offers(f"scan --db junk -i {inventory} l") == []
    assert offers("scan -i ~/inventory.yaml l") == ["listed"]
    assert not (site.folder / "missing").exists()


def test_text_from_a_host_is_never_offered_as_shell(offers, site):
    with contextlib.closing(sqlite3.connect(site.db)) as archive, archive:
        for number, name in enumerate(["x$(id)", "x;id", "x y", "x\x1b[2J", "x`id`", "x'", "x-1.y"], 1):
            archive.execute("UPDATE host_names SET name = ? WHERE id = ?", (name, number))
            archive.execute("UPDATE cmdline SET name = ? WHERE id = ?", (name, number))
    assert offers("show x") == ["x-1.y"]
    assert offers("count host.cmdline.x") == ["host.cmdline.x-1.y"]


def test_in_bash_and_fish_it_loads_nothing_heavy(site, lab_fleet, program):
    site.copy_fleet(lab_fleet)
    (site.folder / "inv").write_text(
        f"#!{sys.executable}\nimport sys\n"
        "sys.modules.update(pandas=None, paramiko=None, sqlalchemy=None)\n"
        "from inv.cli import main\nmain()\n"
    )
    (site.folder / "inv").chmod(0o755)
    environment = {"PATH": f"{site.folder}:{os.environ['PATH']}", "PYTHONPATH": os.environ["PYTHONPATH"]}
    environment["HOME"] = str(site.folder)
    bash = """inv --install-completion >&2; . ~/.bashrc
        COMP_WORDS=(inv scan @ mi) COMP_CWORD=3; _inv_completion inv; echo "${COMPREPLY[@]}"
    """
    fish = "inv --show-completion | source; complete -C 'inv count gpu.firmware.me'"
    for shell, script, expected in [("bash", bash, "@mi300x\n"), ("fish", fish, "gpu.firmware.mec\n")]:
        done = subprocess.run([program(shell), "-c", script], env=environment, capture_output=True, text=True)
        assert done.stdout == expected, done.stderr
