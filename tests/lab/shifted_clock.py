"""Run inv's commands under faketime, in one process that stays. A new one for each would cost a second."""

import contextlib
import io
import json
import os
import subprocess
import sys

from inv import cli
from tests import PROJECT
from tests.lab import speed


class ShiftedClock:
    """Starts the process, and hands it one command at a time."""

    def __init__(self, faketime):
        self._process = subprocess.Popen(
            [faketime, "-f", "+0", sys.executable, "-m", __name__],
            cwd=PROJECT,
            env=os.environ | {"FAKETIME_NO_CACHE": "1"},  # Then a new shift counts at once.
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def run(self, shift, arguments):
        """Run a command in the caller's folder and environment, with the clock shifted, as by "+30d".

        Return its exit status, its output and its errors.
        """
        request = [os.getcwd(), os.environ | {"FAKETIME": shift}, [str(argument) for argument in arguments]]
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def close(self):
        """End the process."""
        self._process.communicate()


def _serve():
    """Answer each line of the input with a line, until the input ends."""
    speed.share_compiled_statements()
    speed.collect_garbage_seldom()
    of_faketime = {
        name: value for name, value in os.environ.items() if name.startswith(("LD_PRELOAD", "FAKETIME"))
    }
    for request in sys.stdin:
        folder, environment, arguments = json.loads(request)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(of_faketime | environment)
        output, errors = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
            status = cli.run(arguments)
        print(json.dumps([status, output.getvalue(), errors.getvalue()]), flush=True)


if __name__ == "__main__":
    _serve()
