"""Turn the probe's modules into one script for `python3 -`."""

import base64
import re
import threading
import zlib
from collections.abc import Collection, Mapping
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


#: These modules are sent only if an option asks for them.
_ON_REQUEST = {
    "sudo": "sudo",
    "ibnetdiscover": "walk",
    "amd_smi": "opt_in",
    "hsa": "opt_in",
    "rdc": "opt_in",
    "rocm_smi": "opt_in",
}
_UNPACK = "# The inv probe, packed. `inv probe --script` prints it as it is written.\nimport binascii, zlib\n"
#: Without this lock, each thread that comes before the cache is filled would compress the modules too.
_COMPRESSING = threading.Lock()


def sources() -> dict[str, str]:
    """Return the source of each of the probe's modules, by name."""
    all_files = sorted(files("collector.probe").iterdir(), key=lambda file: file.name)
    return {
        file.name.removesuffix(".py"): file.read_text(encoding="ascii")
        for file in all_files
        if file.name.endswith(".py")
    }


def stripped(source: str) -> str:
    """Return source code without docstrings, comments and empty lines, and with one space for each indent."""
    code = re.sub(r'(?ms)^( *)""".*?"""\n', r"\1pass\n", source)
    code = re.sub(r"(?m)^ *(#.*)?\n|  # .*", "", code)
    return re.sub(r"(?m)^(    )+", lambda indent: " " * (len(indent[0]) // 4), code)


def _library(modules: Mapping[str, str]) -> str:
    """Return a script that defines the modules and the function `start`, but does not call it."""
    lines = ["# The inv probe. It reads files, prints a capture, and writes nothing.", "SOURCES = {"]
    for name, source in modules.items():
        assert "'''" not in source
        lines.append(f"{f'inv_probe.{name}'.removesuffix('.__init__')!r}: r'''{source}''',")
    return "\n".join([*lines, "}", f"LOADER = r'''{_LOADER}'''", "exec(LOADER)", ""])


def readable_script(options: Options) -> str:
    """Return the probe as a script with its modules unchanged, so that a site can read what it runs."""
    return _library(sources()) + f"start({options!a})\n"


def probe_script(options: Options) -> str:
    """Return the packed script that runs the probe with these options."""
    return _packed([options], f"start({options!a})\n")


def probe_script_by_node(options: Mapping[str, Options]) -> str:
    """Return one packed script for all nodes of a Slurm job. Each node picks its own options from it."""
    return _packed(options.values(), f"import os\nstart({dict(options)!a}[os.environ['SLURMD_NODENAME']])\n")


def _packed(options: Collection[Options], start: str) -> str:
    """Return the probe as a short script that unpacks and runs itself on a host.

    It has only the modules that these options need, compressed, and then runs the code in `start`.
    """
    unused = (
        name
        for name, option in _ON_REQUEST.items()
        if not any(getattr(host_options, option) for host_options in options)
    )
    with _COMPRESSING:
        library, compressor = _compressed(frozenset(unused))
    compressor = compressor.copy()
    data = library + compressor.compress(start.encode()) + compressor.flush()
    return f"{_UNPACK}exec(zlib.decompress(binascii.a2b_base64({base64.b64encode(data)!r})))\n"


@cache
def _compressed(unused: frozenset[str]) -> tuple[bytes, "zlib._Compress"]:
    """Return the compressed modules, except the unused ones, and a compressor that can continue from there.

    The result is cached, so the part that all hosts share is compressed only once.
    """
    text = _library({name: stripped(source) for name, source in sources().items() if name not in unused})
    compressor = zlib.compressobj(9)
    return compressor.compress(text.encode()) + compressor.flush(zlib.Z_SYNC_FLUSH), compressor
