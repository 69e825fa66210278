"""Stand-ins for ROCm's libraries, compiled for one simulated machine.

HSA's and ROCm SMI's are built against the real headers, so the compiler checks each constant, type
and signature. AMD SMI's is built against the declarations in AMD's own binding: see amd_smi_header.py.
Debian does not package RDC, so rdc.c declares its interface itself, after rdc.h.
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.lab import amd, reuse
from tests.lab.machines import CHIPS, PARTITIONS
from tests.lab.standins import amd_smi_header

HERE = Path(__file__).parent
_LIBRARIES = reuse.Cache(size=100)


def can_build():
    """Return whether there is a C compiler, and ROCm's headers."""
    includes = "#include <hsa/hsa_ext_amd.h>\n#include <stdbool.h>\n#include <rocm_smi/rocm_smi.h>\n"
    check = ["cc", "-E", "-x", "c", "-"]
    return (
        shutil.which("cc")
        and not subprocess.run(check, input=includes.encode(), capture_output=True).returncode
    )


def build(folder, name, machine, hidden=(), order=reversed, **defines):
    """Write a library for a machine to a new folder within `folder`, and return its path.

    It lacks the `hidden` GPUs, and by default lists agents backwards. `defines` are macros for its source.
    """
    rows = [
        f"{{{node}, {gpu.domain}, {gpu.bus << 8}, {partition},"
        f" {CHIPS[gpu.device_id].compute_units // PARTITIONS[gpu.compute_partition]}}}"
        for node, (gpu, partition) in enumerate(amd.agents(machine.gpus), machine.sockets)
        if gpu not in hidden
    ]
    defines |= {"GPUS": ",".join(order(rows)), "CPUS": machine.sockets}
    library = Path(tempfile.mkdtemp(dir=folder)) / f"{name}.so"
    library.write_bytes(_LIBRARIES.get((name, defines), lambda: _compile(name, defines)))
    return str(library)


def _compile(name, defines):
    """Return the bytes of a library that is compiled with these macros."""
    flags = ["-shared", "-fPIC", "-Wall", "-Werror", *(f"-D{key}={value}" for key, value in defines.items())]
    with tempfile.TemporaryDirectory() as folder:
        if name == "amd_smi":
            Path(folder, "amdsmi.h").write_text(amd_smi_header.text())
        library = Path(folder, f"{name}.so")
        subprocess.run(["cc", *flags, f"-I{folder}", "-o", library, HERE / f"{name}.c"], check=True)
        return library.read_bytes()
