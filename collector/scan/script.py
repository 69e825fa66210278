"""Turn the probe's modules into one script for `python3 -`."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files

from collector.probe.options import Options

_LOADER = """
import gc
gc.disable()  # The probe is short-lived, and makes little garbage.
import signal
import sys

class Loader:
    def find_spec(self, name, path=None, target=None):
        if name in SOURCES:
            return type(sys.__spec__)(name, self, is_package="." not in name)

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        exec(compile(SOURCES[module.__name__], module.__name__, "exec"), vars(module))

if sys.version_info < (3, 6):
    sys.exit("the probe needs Python 3.6 or later, and this is " + sys.version.split()[0])
sys.meta_path.insert(0, Loader())

from inv_probe.options import Options
from inv_probe.run import main

def start(options):
    # Whatever hangs, even the answer on its way out, the kernel ends this process.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(int(options.seconds * 1.5) + 2)
    main(options, "SOURCES = %a\\nLOADER = %a\\nexec(LOADER)\\n" % (SOURCES, LOADER) if options.sudo else "")
"""


@cache
def _library() -> str:
    """The probe's modules, unchanged, so that a site can read what it runs."""
    lines = ["# The inv probe. It reads files, prints a capture, and writes nothing.", "SOURCES = {"]
    for file in sorted(files("collector.probe").iterdir(), key=lambda file: file.name):
        if file.name.endswith(".py"):
            module = f"inv_probe.{file.name.removesuffix('.py')}".removesuffix(".__init__")
            source = file.read_text(encoding="ascii")
            assert "'''" not in source
            lines.append(f"{module!r}: r'''{source}''',")
    return "\n".join([*lines, "}", f"LOADER = r'''{_LOADER}'''", "exec(LOADER)", ""])


def probe_script(options: Options) -> str:
    return _library() + f"start({options!a})\n"


def probe_script_by_node(options: Mapping[str, Options]) -> str:
    """One script for all nodes of a Slurm job, from which each takes its own options."""
    return _library() + f"import os\nstart({dict(options)!a}[os.environ['SLURMD_NODENAME']])\n"
