"""The part of amdsmi.h that the stand-in needs, written from AMD's own declarations.

AMD's package `amdsmi` has no C header, but it has the ctypes binding that AMD generates from that header.
"""

import ctypes
import functools
import importlib.metadata
import runpy
from unittest import mock

FUNCTIONS = (
    "amdsmi_init",
    "amdsmi_shut_down",
    "amdsmi_get_socket_handles",
    "amdsmi_get_processor_handles",
    "amdsmi_get_gpu_bdf_id",
    "amdsmi_status_code_to_string",
)
CONSTANTS = ("AMDSMI_INIT_AMD_GPUS", "AMDSMI_STATUS_SUCCESS", "AMDSMI_STATUS_INVAL")
C_TYPES = {
    ctypes.c_uint32: "uint32_t",
    ctypes.c_uint64: "uint64_t",
    ctypes.c_void_p: "void *",
    ctypes.c_char: "const char",
}


@functools.cache
def text():
    """Return the header's text."""
    path = importlib.metadata.distribution("amdsmi").locate_file("amdsmi/amdsmi_wrapper.py")
    with mock.patch("ctypes.CDLL"):  # The binding loads the real library, to give its functions their types.
        binding = runpy.run_path(str(path))
    lines = [f"#define {name} {binding[name]}" for name in CONSTANTS]
    for name in FUNCTIONS:
        arguments = ", ".join(map(_c_type, binding[name].argtypes)) or "void"
        lines.append(f"{_c_type(binding[name].restype)} {name}({arguments});")
    return "\n".join(lines) + "\n"


def _c_type(kind):
    """Return C's name for a type of ctypes."""
    return C_TYPES.get(kind) or f"{_c_type(kind._type_)} *"
