"""Read three values of each NVMe drive's SMART log. Names and numbers are those of linux/nvme_ioctl.h."""

import array
import errno
import fcntl
import os
import re
import struct

from .pci import addresses_in, is_asleep
from .section import Section
from .storage import NVME

SMART = "NVME_IOCTL_ADMIN_CMD"

NVME_IOCTL_ADMIN_CMD = 0xC0484E41
#: This is struct nvme_passthru_cmd, with only its opcode, nsid, addr, data_len and cdw10.
COMMAND = struct.Struct("=B3xI16xQ4xII28x")
GET_LOG_PAGE, SMART_LOG, ALL_NAMESPACES, LOG_BYTES = 0x02, 0x02, 0xFFFFFFFF, 512
#: Without this bit, reading the log would clear an event that a monitor may be waiting for.
RETAIN_ASYNCHRONOUS_EVENT = 1 << 15

#: The rest of the log, such as the temperature and the data written, changes by itself.
VALUES = {"critical_warning": slice(0, 1), "percentage_used": slice(5, 6), "media_errors": slice(160, 176)}


def drives(section: Section) -> None:
    """Read the SMART log of each physical NVMe drive that is awake and live."""
    if section.root.swapped:
        section.absent_because = "no ioctl is used under a swapped root"
        return
    for name in filter(re.compile(r"nvme\d+").fullmatch, section.names(NVME) or []):
        addresses = addresses_in(section.place(f"{NVME}/{name}"))
        if not addresses or section.job.virtual.intersection(addresses):
            continue
        if is_asleep(section, addresses[-1]):
            section.skip(f"{SMART}/{name}", "asleep")
        elif not (section.peek(f"{NVME}/{name}/state") or "live").startswith("live"):
            section.skip(f"{SMART}/{name}", "its controller is not live")
        else:
            _keep_values(section, name)


def _keep_values(section: Section, name: str) -> None:
    """Read a drive's SMART log, and keep each of VALUES as a number."""
    log = section.attempt(lambda _: read_log("/dev/" + name), f"{SMART}/{name}/log")
    if log is not None:
        for value, byte_range in VALUES.items():
            section.files[f"{SMART}/{name}/{value}"] = "{}\n".format(
                int.from_bytes(log[byte_range], "little")
            )


def read_log(device: str) -> bytes:
    """Return the SMART log page of a device such as /dev/nvme0. Raise OSError if it gives none."""
    log = array.array("B", bytes(LOG_BYTES))
    request = (LOG_BYTES // 4 - 1) << 16 | RETAIN_ASYNCHRONOUS_EVENT | SMART_LOG
    # The command keeps the kernel's own timeout, since the kernel resets a controller that misses one.
    command = COMMAND.pack(GET_LOG_PAGE, ALL_NAMESPACES, log.buffer_info()[0], LOG_BYTES, request)
    descriptor = os.open(device, os.O_RDONLY)
    try:
        status = fcntl.ioctl(descriptor, NVME_IOCTL_ADMIN_CMD, bytearray(command))
    finally:
        os.close(descriptor)
    if status:
        raise OSError(errno.EIO, f"the drive answered with status {status:#x}")
    # Some drives return only zeros if the event is retained. A real log has at least a temperature.
    if not any(log):
        raise OSError(errno.ENODATA, "the drive answered with a page of zeros")
    return log.tobytes()
