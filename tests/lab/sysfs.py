"""Probe a few files, for tests that spell out what the kernel shows."""

import errno
import os

from collector import capture, normalize
from collector.ingest.memory_root import MemoryRoot, Symlink
from collector.probe.run import take_capture
from collector.schema import records_of
from tests.lab import pci

EINVAL, EIO, EACCES = (OSError(code, os.strerror(code)) for code in (errno.EINVAL, errno.EIO, errno.EACCES))


class Sysfs(MemoryRoot):
    """Files by their real paths. One whose content is an OSError fails with it. `reads` lists each read."""

    def __init__(self, files):
        self.files, self.reads = files, []
        super().__init__((tuple(path.split("/")[1:]), _node(content)) for path, content in files.items())

    def _read(self, path, offset, size):
        self.reads.append(path)
        if isinstance(self.files.get(path), OSError):
            raise self.files[path]
        return super()._read(path, offset, size)


def _node(content):
    """Return a file's content in the form that `MemoryRoot` takes."""
    if isinstance(content, pci.Link):
        return Symlink(content)
    return content if isinstance(content, bytes) else f"{content}\n".encode()


def records(subject, files):
    """Probe some files, and return the records of one subject."""
    taken = capture.from_document(take_capture(Sysfs(files)))
    return list(
        records_of(subject, normalize.with_readings(normalize.derive(taken.evidence()), taken.readings))
    )


def reads(files):
    """Probe some files, and return the path of each read."""
    root = Sysfs(files)
    take_capture(root)
    return root.reads


def values(record, names):
    """Return a record's values. `names` are separated by spaces."""
    return tuple(getattr(record, name) for name in names.split())


def amd_gpu(own_files, device_id="74a1", pci_class="120000", driver="amdgpu"):
    """Return the files of an AMD GPU that has `own_files` in its folder."""
    files = {}
    folder = pci.device(files, ["0000:05:00.0"], "1002", device_id, pci_class, driver)
    return files | {f"{folder}/{name}": content for name, content in own_files.items()}


def adapter(port_files, address="0000:10:00.0", device_id="1021", layer="InfiniBand", **own_files):
    """Return the files of a Mellanox function with one port, which by default is up."""
    files, name = {}, f"mlx5_{address[-1]}"
    pci_class = "020700" if layer == "InfiniBand" else "020000"
    folder = pci.device(files, [address], "15b3", device_id, pci_class, "mlx5_core")
    pci.link(files, f"/sys/class/infiniband/{name}", f"{folder}/infiniband/{name}")
    port = {"link_layer": layer, "state": "4: ACTIVE", "rate": "400 Gb/sec (4X NDR)"} | port_files
    files |= {f"{folder}/infiniband/{name}/ports/1/{file}": content for file, content in port.items()}
    return files | {f"{folder}/{file}": content for file, content in own_files.items()}


def roce(gids=(), **interface_files):
    """Return the files of an Ethernet adapter with eth0. `gids` has each entry's GID, type and interface."""
    table = {}
    for index in range(16):
        gid, version, name = dict(enumerate(gids)).get(index) or (":".join(["0000"] * 8), EINVAL, EINVAL)
        table |= {f"gids/{index}": gid, f"gid_attrs/types/{index}": version, f"gid_attrs/ndevs/{index}": name}
    interface = {"type": 1, "operstate": "up", "speed": 400000} | interface_files
    files = adapter(table, layer="Ethernet", **{f"net/eth0/{name}": text for name, text in interface.items()})
    pci.link(files, "/sys/class/net/eth0", "/sys/devices/pci0000:10/0000:10:00.0/net/eth0")
    for name, uevent in (("eth0.7", "DEVTYPE=vlan\nINTERFACE=eth0.7"), ("macvlan0", "INTERFACE=macvlan0")):
        pci.link(files, f"/sys/class/net/{name}", f"/sys/devices/virtual/net/{name}")
        files[f"/sys/devices/virtual/net/{name}/uevent"] = uevent
    return files
