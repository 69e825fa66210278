"""A real PostgreSQL on loopback, in a temporary folder."""

import contextlib
import itertools
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from glob import glob
from pathlib import Path

import psycopg
from alembic import command, config
from sqlalchemy import MetaData, Table

import migrations
from db.archive import REVISIONS, Archive
from db.models import METADATA
from tests import PROJECT
from tests.lab import archives
from tests.lab.sshd import free_port

_INITDB = shutil.which("initdb") or max(glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
PROGRAMS = _INITDB and Path(_INITDB).parent

_EMPTY = f"""
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND pid != pg_backend_pid();
{"".join(f"DELETE FROM {table.name};" for table in reversed(METADATA.sorted_tables))}
SELECT setval(oid, 1, false) FROM pg_class WHERE relkind = 'S';
UPDATE alembic_version SET version_num = '{REVISIONS[-1]}';
"""


class Server:
    """Makes databases and archives on a running server."""

    def __init__(self, port, password):
        self.port, self.password, self._numbers = port, password, itertools.count()
        self._reused = None

    def url(self, database, user="lab"):
        return f"postgresql://{user}:{self.password}@127.0.0.1:{self.port}/{database}"

    def run(self, statement, url=None):
        """Run a statement, by default in the database `postgres`."""
        with psycopg.connect(url or self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self, template="template1"):
        """Create a database, and return its URL."""
        name = f"inv{next(self._numbers)}"
        self.run(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY FILE_COPY")
        return self.url(name)

    def new_archive(self):
        """Create an empty archive, as the migrations leave it, and return its URL."""
        return self.new_database("migrated")

    def copy_of(self, path):
        """Copy a SQLite archive to a new database, and return its URL. The schema stays as old as it is."""
        url = self.new_database()
        [(revision,)] = archives.sql(path, "SELECT version_num FROM alembic_version")
        with (
            Archive(str(path), write=False) as source,
            source.transaction() as theirs,
            Archive(url, write=True) as copy,
            copy.transaction(write=True) as ours,
        ):
            settings = config.Config(attributes={"connection": ours})
            settings.set_main_option("script_location", str(PROJECT / "migrations"))
            command.upgrade(settings, revision)
            (tables := MetaData()).reflect(theirs, only=lambda name, _: name != "alembic_version")
            for table in tables.sorted_tables:
                if rows := [row._asdict() for row in theirs.execute(table.select())]:
                    ours.execute(Table(table.name, MetaData(), autoload_with=ours).insert(), rows)
                if "id" in table.c and table.c.id.type.python_type is int:
                    sequence = f"pg_get_serial_sequence('{table.name}', 'id')"
                    ours.exec_driver_sql(f"SELECT setval({sequence}, max(id)) FROM {table.name}")
        return url

    def emptied_archive(self):
        """Return the URL of an empty archive. Emptying the same one is ten times as quick as a new one."""
        if self._reused is None:
            url = self.new_archive()
            self._reused = url, psycopg.connect(url, autocommit=True)
        url, connection = self._reused
        connection.execute(_EMPTY)
        return url

    def close(self):
        if self._reused:
            self._reused[1].close()


@contextlib.contextmanager
def running():
    """Start a server, and yield it."""
    memory = os.environ.get("PYTEST_DEBUG_TEMPROOT")
    with tempfile.TemporaryDirectory(dir=memory) as folder:
        options = {"cwd": folder, "stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # It will not run as root.
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        server = Server(free_port(), secrets.token_hex())
        Path(folder, "password").write_text(server.password)
        Path(folder, "password").chmod(0o644)
        # Not the C locale, which sorts as SQLite does, and which few sites have.
        locale = ["-E", "UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en-US"]
        login = ["-U", "lab", "-A", "md5", "--pwfile=password"]
        subprocess.run([PROGRAMS / "initdb", "--no-sync", *login, *locale, "data"], check=True, **options)
        start = [PROGRAMS / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(server.port), "-k", ""]
        start += ["--fsync=off", "--full-page-writes=off", "--autovacuum=off"]
        log = Path(folder, "log")
        with log.open("w") as file, subprocess.Popen(start, stderr=file, **options) as process:
            try:
                while "ready to accept connections" not in log.read_text():
                    assert process.poll() is None, log.read_text()
                    time.sleep(0.02)
                server.run("CREATE DATABASE migrated")
                with migrations.writing(server.url("migrated")):
                    pass
                yield server
            finally:
                server.close()
                process.send_signal(signal.SIGQUIT)
