"""A real NetBox on loopback, with a PostgreSQL and a Redis of its own. Its migrations take ten minutes."""

import contextlib
import os
import secrets
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.lab import postgres
from tests.lab.slurm import wait_for
from tests.lab.sshd import free_port

NEW_TOKEN = """
from users.models import Token, User
token = Token(user=User.objects.create_superuser("lab"))
token.save()
print(f"nbt_{token.key}.{token.token}")
"""


def _configuration(database, redis_port):
    """Return the text of NetBox's configuration.py."""
    login = {"NAME": "netbox", "USER": "lab", "PASSWORD": database.password}
    redis = {"HOST": "127.0.0.1", "PORT": redis_port}
    settings = {
        "ALLOWED_HOSTS": ["127.0.0.1"],
        "DATABASES": {"default": login | {"HOST": "127.0.0.1", "PORT": database.port}},
        "REDIS": {"tasks": redis | {"DATABASE": 0}, "caching": redis | {"DATABASE": 1}},
        "SECRET_KEY": secrets.token_hex(32),
        "API_TOKEN_PEPPERS": {1: secrets.token_hex(32)},
        # Without these, NetBox reports to its makers.
        "CENSUS_REPORTING_ENABLED": False,
        "ISOLATED_DEPLOYMENT": True,
    }
    return "".join(f"{name} = {value!r}\n" for name, value in settings.items())


@contextlib.contextmanager
def _serving(command, port, **options):
    """Run a server within a `with` block, which is entered once the server listens on its port."""

    def listens():
        assert process.poll() is None, f"{command[0]} has ended"
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, **options) as process:
        try:
            wait_for(listens, command[0])
            yield
        finally:
            process.terminate()


@contextlib.contextmanager
def running(netbox, redis):
    """Run NetBox, and yield its URL and a token. The arguments are the paths of the two programs."""
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        database, redis_port = stack.enter_context(postgres.running()), free_port()
        database.run("CREATE DATABASE netbox")
        command = [redis, "--bind", "127.0.0.1", "--port", str(redis_port), "--save", ""]
        stack.enter_context(_serving(command, redis_port, cwd=root))
        (root / "conf").mkdir()
        (root / "conf/configuration.py").write_text(_configuration(database, redis_port))
        options = {"cwd": root, "env": {"PATH": os.environ["PATH"], "NETBOX_ROOT": str(root)}}
        subprocess.run([netbox, "migrate"], check=True, **options)
        token = subprocess.check_output([netbox, "shell", "-c", NEW_TOKEN], text=True, **options).split()[-1]
        port = free_port()
        command = [netbox, "runserver", "--noreload", f"127.0.0.1:{port}"]
        stack.enter_context(_serving(command, port, stderr=subprocess.DEVNULL, **options))
        yield f"http://127.0.0.1:{port}", token
