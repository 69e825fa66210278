"""A stand-in for NVML, compiled against NVIDIA's own nvml.h. It answers from a table beside it."""

import atexit
import functools
import importlib.util
import shutil
import subprocess
import tempfile
from pathlib import Path

#: A value in a table that is an instance of this is a status instead.
Status = type("Status", (int,), {})
NO_PERMISSION, LOST, NEEDS_RESET, MISMATCH, UNKNOWN, HANG, CRASH = map(Status, (4, 15, 16, 18, 999, -1, -2))


def header_folder():
    """Return the folder that has nvml.h, or None."""
    package = importlib.util.find_spec("nvidia")
    folders = package.submodule_search_locations if package else ()
    return next(
        (header.parent for folder in folders for header in Path(folder).glob("cu*/include/nvml.h")), None
    )


def can_build():
    """Return whether there is a C compiler, and nvml.h."""
    return bool(shutil.which("cc") and header_folder())


@functools.cache
def _compiled(old):
    """Compile the stand-in once for this process, and return its path. `old` defines the macro OLD."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    library = Path(folder) / "nvml.so"
    flags = [
        "-shared",
        "-fPIC",
        "-Wall",
        "-Werror",
        "-Wno-deprecated-declarations",
        f"-I{header_folder()}",
        *(["-DOLD"] if old else []),
    ]
    subprocess.run(["cc", *flags, "-o", library, Path(__file__).with_suffix(".c"), "-ldl"], check=True)
    return library


def install(library, table, old=False):
    """Copy the stand-in to the path `library`, write its table beside it, and return the path.

    `table` has, for "system" and for each device, its values by key. None means "not supported".
    """
    Path(library).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(_compiled(old), library)
    lines = [
        f"{device}\t{key}\t{value if isinstance(value, Status) else 0}\t{value}\n"
        for device, values in table.items()
        for key, value in sorted(values.items())  # "*" first
        if value is not None
    ]
    Path(f"{library}.txt").write_text("".join(lines))
    return str(library)


def table_of(machine):
    """Return what NVML would say of a simulated machine."""
    release = machine.driver_on_disk or machine.driver_version
    system = {"init": 0 if release == machine.driver_version else MISMATCH, "version": f"12.{release}"}
    table = {"system": system | {"cuda": 12040 if machine.driver_version < "560" else 12080}}
    for gpu in machine.gpus:
        table[gpu.address] = _h100(machine, gpu) | gpu.nvml | ({} if gpu.responding else {"handle": UNKNOWN})
        for index, profile in enumerate(gpu.mig):
            slices = profile.partition("g")[0]
            mig = {"handle": 0, "name": f"{gpu.model} MIG {profile}", "attributes": f"{slices} {slices} 9984"}
            table[f"{gpu.address}/{index}"] = mig
    return table


def _h100(machine, gpu):
    """Return what NVML would say of one H100."""
    switches = [f"00000000:{bus:02X}:00.0" for bus in machine.nvswitches]
    links = {
        f"link{link}": f"{int(link >= gpu.nvlinks_down)} 2 {switches[link % len(switches)]}"
        for link in range(18 if switches else 0)
    }
    return (
        links
        | {
            "handle": 0,
            "name": gpu.model,
            "uuid": gpu.uuid,
            "serial": gpu.serial,
            "vbios": gpu.vbios.upper(),
            "part_number": "692-2G520-0200-000",
            "inforom_image": "G520.0200.00.05",
            "inforom_oem": "2.1",
            "inforom_ecc": "7.16",
            "gsp": machine.driver_version,
            "architecture": 9,
            "capability": "9.0",
            "cores": 16896,
            "memory": 81559 << 20,
            "milliwatts": 700_000,
            "persistence": 1,
            "compute_mode": 0,
            "ecc": "1 1",
            "mig": "1 1" if gpu.mig else "0 0",
            "remapped": "0 0 0 0",
            **dict.fromkeys(["replays", "field230", "sram", "unrepairable", "inforom_valid"], 0),
            **{
                f"field{field}" + (f"/{link}" if link else ""): 0
                for field in (161, 162, 163)
                for link in range(len(links))
            },
            "reasons": 1 if machine.moments % 2 else 4,  # idle, or at its software power cap
            "repairs": "0 0",
            "fabric": f"{3 if switches else 0} 0 0 0 0 {'0' * 32}",
            "platform": "0 0",
            "module": int(gpu.address[5:7], 16) % 251,
            "corrected": gpu.ecc_corrected,
            "uncorrected": gpu.ecc_uncorrected,
            "volatile": gpu.ecc_uncorrected if gpu.ecc_since_reset is None else gpu.ecc_since_reset,
            "max_sclk": 1980,
            "max_mclk": 2619,
            "application_sclk": 1980,
            "application_mclk": 2619,
            "current_sclk": 345 + 15 * (machine.moments % 100),
            "current_mclk": 2619,
        }
    )
