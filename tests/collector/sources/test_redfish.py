"""Real BMCs' trees, and the quirks that other vendors are known for."""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.lab import bmc as lab
from tests.lab import machines
from tests.lab.bmc import IMAGES, POWER, link
from tests.site import brief

#: The BMC's firmware, the BIOS, the serial, and the numbers of GPUs and power supplies.
ANSWERS = {
    "dgx-h100": ("23.11.20", "1.1.3", "1662923610124", 8, 6),
    "gb200-nvl": ("GB200Nvl-24.12-8", "buildbrain-gcid-38635631", "1333024020524", 4, 0),
    "dell-r750": ("6.00.30.00", "1.8.2", "F54P1G3", 1, 2),
}


def exported(site, table, *columns):
    return [tuple(row[name] for name in columns) for row in site.json("export", table)]


def check(site, corpus, name, **more_findings):
    expected = json.loads((corpus / "redfish/expected.json").read_text())[name]
    columns = "firmware", "bios_version", "system_serial", "gpu_count", "psu_count"
    assert exported(site, "bmcs", *columns) == [ANSWERS[name]]
    assert dict(exported(site, "platform_firmware", "name", "version")) == {
        key.rpartition("__")[2]: version
        for key, version in expected["firmware"].items()
        if not key.startswith(("Current-", "Previous-"))
    }
    boards = dict(exported(site, "boards", "serial", "type"))
    assert all(
        boards[gpu["SerialNumber"]] == "GPU" for gpu in expected["gpus"].values() if gpu["SerialNumber"]
    )
    assert ("1663123650029" in boards) == (name == "dgx-h100")
    for supplies in expected["psus"].values():
        assert exported(site, "psus", "serial", "firmware", "state") == [
            (*each[:2], "ok") for each in supplies
        ]
    settings = [own for (own,) in exported(site, "bios_settings", "name")]
    assert 0 <= max(each["bios_attributes"] for each in expected["systems"].values()) - len(settings) <= 15
    assert not [own for own in settings if "Password" in own or "Secret" in own]
    findings = {each["rule"]: each["value"] for each in site.json("audit")["findings"]}
    if name == "gb200-nvl":
        assert len(findings.pop("critical-part").split(", ")) == 7
        assert findings.pop("mixed-platform-firmware") == "97.00.72.00.00"
    assert findings == more_findings


@pytest.mark.parametrize("name", ANSWERS)
def test_a_real_tree_as_a_tarball_and_as_a_folder(site, corpus, name):
    site.ingest(tarball := corpus / f"redfish/{name}.tar.gz")
    check(site, corpus, name)
    folder = lab.of_mockup(tarball).write(site.folder / name)
    for level in ("", "redfish", "redfish/v1"):
        assert site.ingest(folder / level, "--host", name) == []
    assert site.sql("SELECT count(*) FROM captures") == [(1,)]


@pytest.mark.parametrize("name", ANSWERS)
def test_a_real_tree_served_by_sushy(site, corpus, name):
    folder = lab.of_mockup(corpus / f"redfish/{name}.tar.gz").write(site.folder / name)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        Path(sys.executable).with_name("sushy-static"),
        "-i",
        "127.0.0.1",
        "-p",
        str(port),
        "-m",
        folder / "redfish/v1",
    ]
    site.inventory(
        machines.cpu_only(name),
        settings={"transport": "local", "bmc": {"address": f"http://127.0.0.1:{port}"}},
    )
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None and not _listens(port):
                time.sleep(0.05)
            assert site.json("scan")["bmcs_failed"] == []
        finally:
            server.terminate()
    check(site, corpus, name, **{"gpu-only-in-bmc": 0})  # The host beside it has no GPU.
    assert site.json("ingest", folder)["changes"] == []


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def ingest(site, tree):
    return brief(site.ingest(tree.write(site.folder / f"night{site.nights}"), "--host", "node"))


@pytest.mark.parametrize(
    ("start", "field"), [("HGX_", "platform_firmware.HGX_FW_BMC_0"), ("", "bmc.firmware")]
)
def test_a_bundles_upgrade_is_one_change(site, corpus, start, field):
    tree = lab.of_mockup(corpus / "redfish/dgx-h100.tar.gz")
    ingest(site, tree)
    for path, resource in tree.items():
        for key in ("Version", "FirmwareVersion", "BiosVersion"):
            if resource.get(key) and start in path:
                resource[key] += "1"
    assert [change[0] for change in ingest(site, tree)] == [field]
    assert len(site.json("drift", "--all")["changes"]) >= 50


def test_dells_ids_change_with_the_version_and_its_spare_images_are_no_drift(site, corpus):
    tree = lab.of_mockup(corpus / "redfish/dell-r750.tar.gz")
    ingest(site, tree)
    tree.remove(f"{IMAGES}/Installed-27763-1.0.5__CPLD.Embedded.1")
    tree.add(f"{IMAGES}/Installed-27763-1.0.9__CPLD.Embedded.1", Version="1.0.9")
    tree.add(f"{IMAGES}/Previous-27763-1.0.5__CPLD.Embedded.1", Version="1.0.5")
    assert ingest(site, tree) == [("platform_firmware.CPLD.Embedded.1", "changed", None, "1.0.5", "1.0.9")]


def test_hpe_numbers_its_images_and_spells_links_in_its_own_way(site):
    def numbered(*images):
        tree = lab.server_tree("S1")
        tree[IMAGES]["Members"].clear()
        for number, (name, version) in enumerate(images, 1):
            tree.add(f"{IMAGES}/{number}", Name=name, Version=version)
        tree[lab.SYSTEM]["Bios"] = link("/systems/1/bios/")
        return tree

    ingest(
        site,
        numbered(("iLO 6", "1.59"), ("Redundant System ROM", "v1"), ("Drive", "HPD3"), ("Drive", "HPD3")),
    )
    assert [name for (name,) in exported(site, "platform_firmware", "name")] == [
        "Drive",
        "Drive #2",
        "iLO 6",
    ]
    assert ("ProcSMT", "Enabled") in exported(site, "bios_settings", "name", "value")
    assert ingest(site, numbered(("Drive", "HPD3"), ("Drive", "HPD3"), ("iLO 6", "1.59"))) == []
    assert ingest(site, numbered(("Drive", "HPD3"), ("iLO 6", "1.59"))) == [
        ("platform_firmware.Drive #2", "removed", None, "HPD3", None)
    ]


def test_an_older_dells_ids_have_only_the_version(site):
    def at(version):
        tree = lab.server_tree("S1")
        tree.add(f"{IMAGES}/Installed-104480-{version}", Name="Adapter - 0C:42:A1:00:00:01", Version=version)
        tree.add(f"{IMAGES}/Previous-104480-0.{version}", Name="Adapter", Version=f"0.{version}")
        return ingest(site, tree)

    assert at("20.1") + at("20.2") == [("platform_firmware.Adapter", "changed", None, "20.1", "20.2")]


def test_hpes_last_supply_keeps_its_name(site):
    tree = lab.server_tree("S1")
    tree[POWER]["PowerSupplies"] = [{"Name": "HpeServerPowerSupply", "SerialNumber": n} for n in ("A1", "B2")]
    ingest(site, tree)
    tree[POWER]["PowerSupplies"][1] = {"Status": {"State": "Absent"}}
    assert [change[:3] for change in ingest(site, tree)] == [("psu", "removed", "HpeServerPowerSupply 1/1")]


def test_a_gpu_in_two_systems_counts_once_and_a_numbered_part_is_named(site):
    tree = lab.server_tree("S1", ["1650", "1650", "1651"])
    tree.add("/Systems/HGX_0", Processors=link("/Systems/HGX_0/Processors"))
    tree.add("/Systems/HGX_0/Processors/GPU_0", ProcessorType="GPU", SerialNumber="1651")
    tree.add(f"{lab.SYSTEM}/Processors/1", Status={"Health": "Critical"})
    ingest(site, tree)
    assert exported(site, "bmcs", "gpu_count", "critical_parts") == [(3, "Processors/1")]


def test_supermicros_log_of_logins_and_its_keys_are_not_kept(site):
    tree = lab.server_tree("S1")
    tree[f"{lab.SYSTEM}/LogServices/SEL"]["Name"] = "Maintenance Event Log Service"
    tree.log("2024-01-01T00:00:00Z", "A login failed")
    tree[lab.BIOS]["Attributes"] = {"ClientKey#010C": "x", "PuttyKeyPad#0097": "VT100"}
    ingest(site, tree)
    assert site.json("events", "--all")["events"] == []
    assert exported(site, "bios_settings", "name") == [("PuttyKeyPad#0097",)]


def test_a_log_that_is_too_long_costs_nothing_else(site, monkeypatch):
    monkeypatch.setattr("collector.redfish.walk.MAX_LINKS", 10)
    monkeypatch.setattr("collector.redfish.tree.MAX_REQUESTS", 50)
    tree = lab.server_tree("S1")
    for _ in range(50):
        tree.log("2024-01-01T00:00:00Z", "Again")
    ingest(site, tree)
    ((supplies, unread),) = exported(site, "bmcs", "psu_count", "unread")
    assert (
        supplies,
        "Entries: skipped, because reading this list would take over 10 requests" in unread,
    ) == (4, True)


def test_supermicro_lists_its_gpus_as_pcie_devices_and_an_empty_bay_is_no_supply(site):
    tree = lab.server_tree("S1")
    tree["/Chassis/1"]["PCIeDevices"] = link("/Chassis/1/PCIeDevices")
    for name in ("GPU1", "GPU2", "NIC1"):
        tree.add(f"/Chassis/1/PCIeDevices/{name}", SerialNumber=f"165{name}")
    tree[POWER]["PowerSupplies"].append({"Name": "PSU5", "SerialNumber": "", "Status": {"State": "Absent"}})
    ingest(site, tree)
    assert (exported(site, "bmcs", "gpu_count", "psu_count"), site.json("audit")["findings"]) == (
        [(2, 4)],
        [],
    )


@pytest.mark.parametrize("odd", [None, 7, "text", [], [[1]], {"@odata.id": 5}, {"Members": [None]}])
def test_any_property_may_have_any_shape(site, odd):
    tree = lab.server_tree("S1", ["1650"])
    for path, resource in tree.items():
        if "Members" not in resource and path:
            resource.update(dict.fromkeys(sorted(resource)[len(path) % 2 :: 2], odd))
    ingest(site, tree)
    assert (len(site.json("export", "bmcs")), site.run("audit").status) == (1, 0)


def test_a_mockup_with_no_server_in_it_is_refused(site):
    result = site.run("ingest", lab.Tree({"": {"RedfishVersion": "1"}}).write(site.folder / "empty"))
    assert (result.status, "no system and no manager" in result.err) == (2, True)
