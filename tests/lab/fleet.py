"""A simulated fleet of 32 nodes, with three weeks of nights behind it."""

import copy
from datetime import UTC, datetime, timedelta
from pathlib import Path

import migrations
from collector.errors import HostError, Reason
from collector.inventory.load import load
from db.write.writer import ScanWriter
from tests.lab import machines, roots
from tests.lab.observations import store_run, taken
from tests.lab.standins import nvml

NIGHTS = 21

INVENTORY = """\
# A simulated fleet: each host is a folder under roots/. Nothing here ran on real hardware.
defaults: {transport: local, labels: {simulated: "yes"}}
groups:
  mi300x: ["gpu[001-020]"]
  partitioned: ["gpu[021-022]"]
  h100: ["nv[01-08]"]
  login: ["login[1-2]"]
waive:
  - {hosts: "@partitioned", field: "gpu.*_partition", reason: the job prolog sets it}
hosts:
"""


def build(folder):
    """Write the fleet's inventory, archive and roots to a new folder."""
    folder = Path(folder)
    fleet = _new_machines()
    folder.mkdir(parents=True)
    inventory = folder / "inventory.yaml"
    libraries = folder / "nvml" if nvml.can_build() else None  # Without a C compiler, procfs will do.
    entries = (
        f"name: {name}, root: roots/{name}, labels: {{rack: r{place // 8 + 1}}}"
        + (f", nvml_library: nvml/{name}.so" if libraries and "nv" in name else "")
        for place, name in enumerate(fleet)
    )
    inventory.write_text(INVENTORY + "".join(f"  - {{{entry}}}\n" for entry in entries))
    stored_inventory = load(inventory).fleet
    written, captures = {}, {}
    now = datetime.now(UTC)
    with migrations.writing(str(folder / "inventory.db")) as archive:
        for nights_ago in reversed(range(NIGHTS)):
            down = _events(fleet, nights_ago)
            at = now - timedelta(days=nights_ago, hours=1)
            for name, machine in fleet.items():
                if machine != written.get(name):
                    captures[name] = taken(machine, libraries)
                    written[name] = copy.deepcopy(machine)
            outage = HostError(Reason.UNREACHABLE, "cannot connect: No route to host")
            writer = ScanWriter(archive, "simulated", stored_inventory, started_at=at)
            store_run(writer, at, captures | dict.fromkeys(down, outage))
    for name, machine in fleet.items():
        roots.write(machine, folder / "roots" / name)


def replace_cables(folder, name):
    """Bring up every port of one host of a fleet that `build` has written."""
    fleet = _new_machines()
    for nights_ago in reversed(range(NIGHTS)):
        _events(fleet, nights_ago)
    for nic in fleet[name].nics:
        nic.up = True
    roots.write(fleet[name], Path(folder) / "roots" / name)


def _new_machines():
    """Return the machines by name, as they are before the first night."""
    amd = [machines.mi300x(f"gpu{number:03d}", "QPX" if number > 20 else "SPX") for number in range(1, 23)]
    nvidia = [machines.h100(f"nv{number:02d}") for number in range(1, 9)]
    login = [machines.cpu_only(f"login{number}") for number in (1, 2)]
    return {machine.name: machine for machine in amd + nvidia + login}


def _events(fleet, nights_ago):
    """Change the fleet as the story says, and return the hosts that are down that night."""
    if nights_ago == 17:
        fleet["login1"].kernel = "5.15.0-122-generic"
        fleet["login1"].reboot()
    if nights_ago == 12:
        fleet["gpu004"].replace_gpu(2)
    if nights_ago == 9:
        fleet["nv03"].gpus[5].slot_width = 8
    if nights_ago in (6, 5):
        for number in range(1, 10) if nights_ago == 6 else range(10, 19):
            fleet[f"gpu{number:03d}"].upgrade_driver("6.10.5")
    if nights_ago == 4:
        fleet["gpu021"].partition("DPX")
    if nights_ago == 3:
        for gpu in fleet["gpu017"].gpus:
            gpu.vbios = "113-M3000100-103"
    if nights_ago == 2:
        fleet["nv06"].gpus[1].ecc_corrected = 14
        fleet["gpu009"].nics[1].up = False
    if nights_ago == 1:
        fleet["gpu019"].driver_on_disk = fleet["gpu020"].driver_on_disk = "6.10.5"
    if nights_ago == 0:
        del fleet["gpu017"].gpus[6]
    return {"gpu004"} if nights_ago in (14, 13) else set()
