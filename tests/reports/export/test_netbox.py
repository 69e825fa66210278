"""`inv export netbox`, against a stand-in, or the real NetBox that `tests.real_netbox` has started."""

import os
import secrets

import pynetbox
import pytest

from collector.errors import InputError
from reports.export import netbox
from tests.lab import machines, netbox_standin
from tests.lab.sshd import free_port


@pytest.fixture
def api(monkeypatch):
    with netbox_standin.running() as access:
        url, token = os.environ.get("INV_LAB_NETBOX", "").split() or access
        monkeypatch.setenv("NETBOX_URL", url)
        monkeypatch.setenv("NETBOX_TOKEN", token)
        yield pynetbox.api(url, token=token)


@pytest.fixture
def machine():
    machine = machines.mi300x(f"n{secrets.token_hex(4)}")
    del machine.gpus[3:], machine.nics[1:], machine.disks[1:]
    machine.dimms = {"DIMM_A1": machine.dimms["DIMM_A1"]}
    return machine


@pytest.fixture
def device(api, machine):
    """The machine's, under its full name."""
    dcim, own = api.dcim, {"name": machine.name, "slug": machine.name}
    maker = dcim.manufacturers.create(**own)
    return dcim.devices.create(
        name=f"{machine.name.upper()}.example.org",
        site=dcim.sites.create(**own).id,
        role=dcim.device_roles.create(**own).id,
        device_type=dcim.device_types.create(manufacturer=maker.id, model="Server", slug="server").id,
    )


def export(site, *more):
    """Each step but those for types and makers, which a real NetBox keeps from one test to the next."""
    steps = site.json("export", "netbox", *more)
    return [
        (each["action"], each["what"])
        for each in steps
        if each["what"] not in ("module type", "manufacturer")
    ]


def modules(api, device):
    return {each.module_bay.name: each for each in api.dcim.modules.filter(device_id=device.id)}


def test_it_shows_then_writes_and_then_changes_nothing(site, api, machine, device):
    site.night_of([machine, machines.cpu_only("stranger")])
    bays = [
        *(f"GPU {gpu.address}" for gpu in machine.gpus),
        "NIC 0000:11:00.0",
        "DISK 0000:31:00.0",
        "DIMM DIMM_A1",
    ]
    plan = [("update", "device"), *(("add", bay) for bay in bays), ("leave", "device")]
    shown = site.run("export", "netbox")
    assert "--apply writes" in shown.err and machine.gpus[0].serial in shown.out
    assert api.token not in shown.out + shown.err
    assert export(site) == plan
    assert api.dcim.module_bays.count(device_id=device.id) == 0
    assert export(site, "--apply") == plan
    assert api.dcim.devices.get(name=device.name).serial == f"SYS{machine.serial}"
    assert [modules(api, device)[bay].serial for bay in bays[:3]] == [gpu.serial for gpu in machine.gpus]
    assert site.run("export", "netbox", machine.name, "--apply") == (0, "", "no changes\n")

    machine.replace_gpu(0)
    machine.nics[0].firmware = "28.41.1000"
    machine.gpus.pop()
    site.night_of([machine])
    plan = [("update", bays[0]), ("update", bays[3]), ("update", bays[2])]
    assert export(site, machine.name) == export(site, machine.name, "--apply") == plan
    found = modules(api, device)
    assert (found[bays[0]].serial, found[bays[3]].description) == (
        machine.gpus[0].serial,
        "firmware 28.41.1000",
    )
    assert found[bays[2]].status.value == "offline"
    assert export(site, machine.name, "--apply") == []


def test_what_people_have_made_stays(site, api, machine, device):
    dcim = api.dcim
    kind = dcim.module_types.create(
        manufacturer=dcim.manufacturers.get(slug=machine.name).id, model="By hand"
    )
    first, second, third = (f"GPU {gpu.address}" for gpu in machine.gpus)
    for name, serial in [("OAM 0", machine.gpus[0].serial), (second, "other"), ("Fan", "fan")]:
        bay = dcim.module_bays.create(device=device.id, name=name)
        dcim.modules.create(
            device=device.id, module_bay=bay.id, module_type=kind.id, serial=serial, status="active"
        )
    site.night_of([machine])
    assert export(site, "--apply")[1:3] == [("leave", second), ("add", third)]
    own, nic = modules(api, device), "NIC 0000:11:00.0"
    assert first not in own
    dcim.interfaces.create(device=device.id, module=own[nic].id, name="ib0", type="infiniband-ndr")
    dcim.modules.update([{"id": own[third].id, "asset_tag": machine.name}])

    machine.replace_gpu(2)
    del machine.gpus[:2]
    pulled = machine.nics.pop()
    site.night_of([machine])
    assert export(site, "--apply") == [("leave", third), ("update", nic)]
    assert {name: each.serial for name, each in modules(api, device).items()} == {
        name: each.serial for name, each in own.items()
    }
    assert modules(api, device)[nic].status.value == "offline"
    assert export(site, "--apply") == [("leave", third)]
    machine.nics.append(pulled)
    site.night_of([machine])
    assert export(site, "--apply") == [("leave", third), ("update", nic)]
    assert modules(api, device)[nic].status.value == "active"


def test_a_component_of_any_type_outlasts_its_part(site, api, machine, device):
    site.night_of([machine])
    export(site, "--apply")
    bay = f"GPU {machine.gpus.pop().address}"
    module = modules(api, device)[bay]
    api.dcim.cooling_intakes.create(device=device.id, module=module.id, name="cold plate")
    site.night_of([machine])
    assert export(site, "--apply") == [("update", bay)]
    assert modules(api, device)[bay].id == module.id
    assert api.dcim.cooling_intakes.count(module_id=module.id) == 1


def test_a_refused_change_costs_only_its_host(site, api, machine, device):
    dcim, other = api.dcim, machines.cpu_only(f"{machine.name}z")
    kinds = {name: getattr(device, name) for name in ("site", "role", "device_type")}
    dcim.devices.create(name=other.name, **{name: getattr(each, "id", each) for name, each in kinds.items()})
    dcim.module_bays.create(device=device.id, name=f"GPU {machine.gpus[0].address}", enabled=False)
    site.night_of([machine, other])
    status, out, err = site.run("export", "netbox", "--apply")
    assert (status, err.endswith("; 1 host failed\n")) == (3, True)
    assert "NetBox answered 400" in out
    assert export(site, other.name) == []


def test_bad_access_is_named_and_not_repeated(site, api, machine, monkeypatch):
    site.night_of([machine])
    for name, value, complaint in [
        ("NETBOX_TOKEN", "", "set NETBOX_URL"),
        ("NETBOX_TOKEN", "nbt_wrong.hunter2", "NetBox answered 403"),
        ("NETBOX_TOKEN", "Token hunter2", "the token alone"),
        ("NETBOX_URL", "http://inv:hunter2@127.0.0.1", "no user or password"),
        ("NETBOX_URL", f"http://127.0.0.1:{free_port()}", "does not answer"),
    ]:
        with monkeypatch.context() as patch:
            patch.setenv(name, value)
            result = site.run("export", "netbox", "--apply")
        result.assert_refused(complaint)
        assert "hunter2" not in result.err and api.token not in result.err
    site.run("export", "netbox", "--at", "1d").assert_refused("leave out --columns and --at")
    site.run("export", "gpus", "--apply").assert_refused("only for `inv export netbox`")


def test_a_token_goes_nowhere_in_the_clear():
    with pytest.raises(InputError, match="unencrypted"):
        netbox.connect({"NETBOX_URL": "http://netbox.invalid", "NETBOX_TOKEN": "secret"})
