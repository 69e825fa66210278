"""Save what this release stores and answers: `python -m tests.freeze`.

test_releases.py then holds every later release to those answers.
"""

import contextlib
import gzip
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import inv
import migrations
from collector import capture
from collector.capture import Observation
from collector.errors import HostError, Reason
from collector.inventory.load import load
from collector.probe.options import Options
from collector.probe.root import Root
from collector.probe.run import take_capture
from db.maintenance import host_names
from db.write.writer import ScanWriter
from reports import ledger
from reports.news import mail
from tests import PROJECT, contract
from tests.lab import bmc, fabric, machines, node_lists, roots
from tests.lab.nights import DAY, HOUR, xid

RELEASES = PROJECT / "tests/fixtures/releases"
FIRST_NIGHT = datetime(2025, 3, 1, 2, tzinfo=UTC)
NIGHTS = 6

INVENTORY = """\
# Simulated hosts. Their root does not exist, so a scan fails without leaving this machine.
defaults: {transport: local, root: no-such-folder, timeout: 60, retries: 0}
hosts:
  - login1
  - {name: spare1, address: 192.0.2.7, port: 2222, user: ops, identity_file: keys/ops, sudo: true}
groups:
  mi300x:
    hosts: ["gpu[1-5]"]
    labels: {rack: r12}
    expect:
      host.gpu_count: 8
      gpu.vbios: [113-M3000100-102]
      gpu.driver_version: ">=6.8"
  h100:
    hosts: [nv1]
    extra: {image: {file: /etc/image-release}}
waive:
  - {hosts: "@mi300x", field: "gpu.*_partition", reason: the job prolog sets it}
  - {hosts: gpu4, until: 2025-03-03, reason: away for repair}
  - {cve: [SITE-8], reason: no untrusted jobs here}
rollouts:
  - {name: r610, hosts: "@mi300x", set: {gpu.driver_version: 6.10.5}, start: 2025-03-02, due: 2025-03-04}
advisories: [advisories.yaml]
"""

ADVISORIES = """\
advisories:
  - {id: SITE-7, score: 7.8, when: {gpu.vbios: 113-M3000100-103}, fixed: 113-M3000100-104}
  - {id: SITE-8, when: {gpu.driver_version: "<6.10", gpu.vendor: amd}}
"""

#: What an operator does on the day after the last night.
BY_DAY = """\
ingest mockup --host nv1
ingest nodes.json
note nv1 'drained, ticket 4711'
note {serial} 'sent back as RMA 88213'
hosts --rename head1 login1
ingest first-walk.txt --fabric compute --at 2025-03-04
ingest second-walk.txt --at 2025-03-06T03:00
ack nv1 --rule narrow-link --reason 'riser on order' --until 2099-01-01
ack gpu3 --rule expectation --component 0000:27:00.0 --intended --reason 'new VBIOS on trial'
ack spine2 --reason 'cable on order'
"""

#: In order, since the last ones write. None may depend on today's date.
QUESTIONS = """\
db check --format json
hosts --all --format json
hosts --at 2025-03-03 --format csv
hosts --where gpu.driver_version<6.10 --format nodeset
hosts --where gpu.driver_version<6.10 --since 2025-03-01 --format json
scans --format json
show head1 host.kernel --format json
show gpu2 --format json
show nv1 --format json
show gpu3@2025-03-01 --format json
show gpu1 --env ROCR_VISIBLE_DEVICES=2,0 --format json
show nobody --format json
topo gpu1 --format json
topo nv1 --format json
diff gpu1 gpu3 --format json
diff gpu1@scan:1 gpu1 --format csv
diff gpu1 gpu1 --format json
diff gpu1 gpu[2-4] --format json
diff gpu[3-4] gpu[1-2] --format json
drift --format json
drift --since 2025-03-01 --until 2025-03-06 --format json
drift gpu3 --since 2025-03-01 --field host.gpu_count --format csv
audit --at 2025-03-06 --format json
audit --at 2025-03-01 --format json
audit --pin gpu1 --format json
audit --at 2025-03-07 --severity critical --format nodeset
audit --format json
audit --since 2025-03-01 --format json
ack --format json
reliability --since 2025-03-01 --until 2025-03-07 --format json
topo --format json
status --format json
events --all --format json
note --format json
rollout --at 2025-03-06 --format json
advisories --at 2025-03-06 --format json
count gpu.model gpu.vbios --format json
history gpu4 --format json
history gpu2 --field gpu.ecc_corrected --format json
history old1 --format json
history nv1 gpu5 --format json
history --serial {serial} --format json
explain gpu2 gpu.vbios --format json
explain nv1 gpu.serial --component 0000:05:00.0 --format json
export hosts --format json
export fleet --at 2025-03-07
export gpus
export gpus --at 2025-03-01 --columns host,pci_address,serial
export changes
export findings --at 2025-03-06
export advisories --at 2025-03-06
export sysinfo @mi300x
export agent-info gpu5
export agent-info gpu1 --format json
export capture login1
export prometheus gpu3 nv1 --at 2025-03-06
{tables}
audit --new --format json
ingest capture.json --format json
ingest capture.json inventory.yaml --format json
show gpu1 --format json
hosts --format json
scan login1 --quiet --format json
scan login1 --format json
"""


def main():
    folder = RELEASES / inv.__version__
    if folder.exists():
        sys.exit(f"{folder} is frozen already; raise the version in pyproject.toml, and install again")
    for name in ("INV_DB", "INV_INVENTORY"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), contract.in_utc():
        Path("inventory.yaml").write_text(INVENTORY)
        Path("advisories.yaml").write_text(ADVISORIES)
        serial = _store_history()
        files = {name: Path(name).read_bytes() for name in ("inventory.db", "capture.json")}
        interface = contract.interface()
        tables = [name for name in inv.tables() if f"export {name}" not in QUESTIONS]
        lines = QUESTIONS.format(
            serial=serial, tables="\n".join(f"export {name} gpu2 nv1" for name in tables)
        ).splitlines()
        files["answers.json"] = json.dumps({line: contract.answer(line) for line in lines}, indent=1).encode()
    folder.mkdir(parents=True)
    (folder / "inventory.yaml").write_text(INVENTORY)
    (folder / "advisories.yaml").write_text(ADVISORIES)
    (folder / "interface.json").write_text(json.dumps(interface, indent=1) + "\n")
    for name, content in files.items():
        (folder / f"{name}.gz").write_bytes(gzip.compress(content, mtime=0))
    print(f"Froze {folder}")


def thaw(release, folder):
    """Put a release's files in a folder, as a site would have them."""
    for path in release.iterdir():
        if path.suffix == ".gz":
            (folder / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
        else:
            shutil.copy(path, folder)


def _store_history():
    """Store the nights, save one more capture, and give the serial of a GPU that was taken out."""
    amd = [machines.mi300x(f"gpu{number}") for number in range(1, 6)]
    others = [machines.h100("nv1"), machines.cpu_only("head1"), machines.cpu_only("old1")]
    fleet = {machine.name: machine for machine in [*amd, *others]}
    serial = fleet["gpu4"].gpus[2].serial
    with migrations.writing("inventory.db") as archive:
        for night in range(1, NIGHTS + 1):
            at = FIRST_NIGHT + timedelta(days=night - 1)
            down = _events(fleet, night)
            outage = HostError(Reason.UNREACHABLE, "cannot connect: No route to host")
            writer = ScanWriter(archive, "scan", load(Path("inventory.yaml")).fleet, at)
            writer.store_all(
                [
                    Observation(
                        name, at, outage if name in down else capture.from_document(_capture(machine))
                    )
                    for name, machine in fleet.items()
                ]
            )
            writer.finish(at)
            ledger.update(archive)
            with archive.transaction(write=True) as connection:
                if night == 3:
                    mail.remember(connection, mail.gather(connection)[1]._replace(at=at))
                    host_names.retire(connection, [fleet.pop("old1").name], at + timedelta(hours=8))
        _by_day(fleet, serial, at + timedelta(hours=8))
        archive.vacuum()
    fleet["gpu1"].kernel = "5.15.0-122-generic"
    fleet["gpu1"].reboot()
    fleet["gpu1"].uptime = HOUR
    taken_at = (FIRST_NIGHT + timedelta(days=NIGHTS)).timestamp()
    Path("capture.json").write_text(json.dumps(_capture(fleet["gpu1"]) | {"taken_at": taken_at}))
    return serial


def _by_day(fleet, serial, at):
    """Run the operator's commands. faketime keeps today's date out of the archive."""
    bmc.server_tree("SYS-NV1", [gpu.serial for gpu in fleet["nv1"].gpus]).write(Path("mockup"))
    nodes = [node_lists.slurm_node(fleet[name], gres="gpu:8") for name in ("gpu3", "nv1")]
    Path("nodes.json").write_text(node_lists.slurm(*nodes))
    _write_walks(fleet)
    for minute, line in enumerate(BY_DAY.format(serial=serial).splitlines()):
        clock = f"{at + timedelta(minutes=minute):%F %T}"
        subprocess.run(["faketime", clock, sys.executable, "-m", "inv", *shlex.split(line)], check=True)


def _write_walks(fleet):
    """Save two walks of the fabric. In the second, each spine has one slow cable."""
    subnet = fabric.on_rails([machine for machine in fleet.values() if machine.gpus])
    Path("first-walk.txt").write_text(subnet.text())
    subnet.set_rate(("leaf-0-0", fabric.FIRST_UPLINK), "2xHDR")
    subnet.set_rate(("leaf-1-1", fabric.FIRST_UPLINK + 2), "2xHDR")
    Path("second-walk.txt").write_text(subnet.text())


def _capture(machine):
    if machine.unreadable:
        return take_capture(Root(str(roots.write(machine, "root"))), Options())
    return roots.capture(machine, Path.cwd())


def _events(fleet, night):
    """Change the fleet as the story says, and return the hosts that are down that night."""
    for machine in fleet.values():
        machine.uptime = (30 + night) * DAY
    fleet["gpu2"].gpus[3].ecc_corrected += 10
    if night == 2:
        fleet["gpu1"].upgrade_driver("6.10.5")
    fleet["gpu5"].nics[1].up = night not in (3, 5)
    if night == 4:
        fleet["gpu4"].replace_gpu(2)
        fleet["gpu5"].partition("DPX")
    if night == 5:
        fleet["gpu2"].unreadable.add(f"{fleet['gpu2'].gpus[0].folder}/vbios_version")
        fleet["gpu3"].gpus[1].vbios = "113-M3000100-103"
        fleet["nv1"].gpus[5].slot_width = 8
    if night == 6:
        nv1 = fleet["nv1"]
        nv1.kmsg += [
            (nv1.uptime - hours * HOUR, xid(nv1.gpus[0], code)) for hours, code in [(9, 13), (5, 79)]
        ]
        del fleet["gpu3"].gpus[6]
    return {2: ["gpu4"], 3: ["gpu4", "nv1"]}.get(night, [])


if __name__ == "__main__":
    main()
