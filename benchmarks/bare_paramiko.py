"""The least that paramiko can do for a scan: `python bare_paramiko.py HOSTS PORT KEY SCRIPT`."""

import getpass
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import paramiko


def run(port: int, key: paramiko.PKey, script: bytes) -> bytes:
    with paramiko.Transport(("127.0.0.1", port)) as transport:
        transport.banner_timeout = 60
        transport.connect(username=getpass.getuser(), pkey=key)
        channel = transport.open_session()
        channel.exec_command("python3 -IBS -")
        channel.sendall(script)
        channel.shutdown_write()
        return channel.makefile("rb").read()


if __name__ == "__main__":
    arguments = int(sys.argv[2]), paramiko.PKey.from_path(sys.argv[3]), Path(sys.argv[4]).read_bytes()
    with ThreadPoolExecutor(64) as pool:
        answers = list(pool.map(lambda _: run(*arguments), range(int(sys.argv[1]))))
    sys.exit(not all(b"</inv-answer>" in answer for answer in answers))
