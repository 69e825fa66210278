"""No secret of a BMC or a host list is stored, and those that a former release stored are removed."""

import contextlib
import json
import sqlite3
import zlib

import pytest
from alembic import command, config

import migrations
from collector import urls
from collector.errors import InputError
from collector.inventory import secrets
from collector.redfish import evidence
from collector.redfish.secrets import public_value
from db.archive import Archive
from tests import PROJECT
from tests.lab import archives, bmc, machines

SECRET = "hunter2"


@pytest.mark.parametrize(
    "name",
    [
        *("AdminPw", "ADMIN_PW", "adminpw", "BMCPw2", "SetupPass", "PowerOnPin", "KmsCreds", "TlsKeyData"),
        *("AdminPswrd", "AdminPaswd", "BiosPwrd", "TpmOwnerAuth", "WpaKeyPhrase", "Userpin", "OpalPsid"),
    ],
)
def test_an_attribute_that_is_named_like_a_secret_is_dropped(name):
    assert public_value(name, "1234") is None


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(
            ("AcPwrRcvry", "Last"),
            ("PciPassThru", "Slot1"),
            ("TpmPpiBypassClear", "Ask"),
            ("HwPwm", "Native"),
        ),
        *(("MemTestPassCount", "3"), ("SpinUpDelay", "5"), ("PuttyKeyPad", "VT100"), ("PwPrompt", "Enabled")),
        *(("Tpm2Hash", "SHA256"), ("ChannelHash", "Enabled"), ("NumLockKey", "On"), ("IscsiAuth", "Chap")),
    ],
)
def test_an_ordinary_setting_stays(name, value):
    assert public_value(name, value) == value


def store_three_nights(site):
    """The secrets change each night, and on the third so do the boot file and an ordinary setting."""
    tree = bmc.server_tree("S1")
    root = site.root(machines.cpu_only("n1"))
    for night in (1, 2, 3):
        secret = f"{SECRET}-{night}"
        url = f"https://boot/{night // 3}.efi?password={secret}"
        tree[bmc.BIOS]["Attributes"] = {"AdminPw": secret, "BootUri": url, "ProcSMT": night // 3}
        tree[bmc.PENDING]["Attributes"] = {"AdminPw": f"{secret}-next", "BootUri": f"{url}-next"}
        if night == 2:
            tree.log("2025-03-02T01:00:00Z", f"Cannot mount https://me:{secret}@nas/a.iso")
        (site.folder / "hosts.csv").write_text(f"host,rack,root_pw\nn1,r1,{secret}\n")
        site.ingest(root, "-i", "hosts.csv")
        site.nights -= 1
        site.ingest(tree.write(site.folder / "bmc"), "--host", "n1")


@contextlib.contextmanager
def without_filters():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(evidence, "public_value", lambda _, value: value)
        patch.setattr(urls, "without_secrets", lambda text: text)
        patch.setattr(secrets, "without_secrets", lambda fleet: fleet)
        yield


def everything_in(location):
    bodies = [zlib.decompress(body) for (body,) in archives.sql(location, "SELECT body FROM sections")]
    return repr([archives.image(location), bodies])


def assert_clean_and_whole(site, location):
    assert SECRET not in everything_in(location)
    assert site.run("db", "check", "--db", location).status == 0
    changes = site.json("export", "changes", "--db", location)
    assert sorted((row["field"], row["old"], row["new"]) for row in changes) == [
        ("bios.BootUri", "https://boot/0.efi", "https://boot/1.efi"),
        ("bios.ProcSMT", "0", "1"),
    ]
    assert archives.sql(location, "SELECT count(*) FROM incidents") == [(1,)]
    [(document,)] = archives.sql(location, "SELECT document FROM inventories")
    assert json.loads(document)["labels"] == {"n1": {"rack": "r1"}}


def copy_to_schema_0013(source, target):
    with Archive(str(target), write=True) as archive, archive.transaction(write=True) as connection:
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", str(PROJECT / "migrations"))
        command.upgrade(settings, "0013")
    listing = "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'alembic_version'"
    with contextlib.closing(sqlite3.connect(target, isolation_level=None)) as connection:
        connection.execute("ATTACH ? AS source", [str(source)])
        for (table,) in set(archives.sql(source, listing)) & set(archives.sql(target, listing)):
            shared = set(archives.columns(source, table)) & set(archives.columns(target, table))
            columns = ", ".join(f'"{name}"' for name in shared)
            connection.execute(f"INSERT INTO main.{table} ({columns}) SELECT {columns} FROM source.{table}")


@pytest.fixture
def leaky(site):
    """An archive of release 0.2.0's schema, which has all the secrets, also in its free pages."""
    with without_filters():
        store_three_nights(site)
    source = site.folder / "old.db"
    copy_to_schema_0013(site.db, source)
    site.db.unlink()
    with contextlib.closing(sqlite3.connect(source)) as connection:
        connection.executescript(
            f"PRAGMA secure_delete = OFF; CREATE TABLE gone AS SELECT '{SECRET * 9999}'; DROP TABLE gone;"
        )
    assert SECRET in str(archives.sql(source, "SELECT * FROM changes"))
    return source


def test_none_is_stored(site):
    store_three_nights(site)
    assert_clean_and_whole(site, site.db)


def test_the_upgrade_removes_them(site, leaky, caplog):
    site.run("db", "upgrade", "--db", leaky)
    assert "label.root_pw, bios.AdminPw, bios.BootUri. Change those" in caplog.text
    assert_clean_and_whole(site, leaky)


@pytest.mark.slow
def test_the_upgrade_removes_them_on_postgresql(site, leaky, caplog, postgres):
    test_the_upgrade_removes_them(site, postgres.copy_of(leaky), caplog)


def test_they_are_gone_before_any_replay(site, leaky):
    with migrations.writing(str(leaky)):
        assert SECRET not in everything_in(leaky)
    assert site.run("db", "check", "--db", leaky).status == 0


def test_the_next_run_erases_what_the_upgrade_could_not(site, leaky, monkeypatch, caplog):
    def fail(_):
        raise InputError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(Archive, "erase_deleted", fail)
        site.run("db", "upgrade", "--db", leaky)
    assert "still on the disk" in caplog.text
    site.run("db", "upgrade", "--db", leaky)
    assert_clean_and_whole(site, leaky)


@pytest.mark.slow
def test_a_merge_with_an_older_copy_does_not_bring_them_back(site, leaky):
    site.db.write_bytes(leaky.read_bytes())
    site.run("db", "upgrade")
    before = site.sql("SELECT count(*) FROM observations")
    assert site.run("db", "merge", leaky).status == 0
    assert site.sql("SELECT count(*) FROM observations") == before
    assert_clean_and_whole(site, site.db)
