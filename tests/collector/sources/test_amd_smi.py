"""The saved output of `amd-smi static`: real files, and the forms of other releases."""

import json

import pytest

from tests.lab import machines
from tests.site import brief

AS_ROOT, NO_ACCESS = "8x-mi300x.amd-smi-static.json", "8x-mi300x-no-access.amd-smi-static.txt"
MI300A = "4x-mi300a.amd-smi-static.txt"


def column(site, name):
    return [gpu[name] for gpu in site.json("export", "gpus", "--all")]


def assert_each(site, **expected):
    for gpu in site.json("export", "gpus", "--all"):
        assert {name: gpu[name] for name in expected} == expected


def findings(site):
    return [(finding["rule"], finding["component"]) for finding in site.json("audit")["findings"]]


def test_real_json_and_then_the_same_without_access(site, corpus):
    site.ingest(corpus / "tools/amd" / AS_ROOT, "--host", "node")
    assert site.ingest(corpus / "tools/amd" / NO_ACCESS, "--host", "node") == []
    assert_each(
        site,
        device_id="74a1",
        arch="gfx942",
        compute_units=304,
        memory_bytes=196592 << 20,
        power_cap_watts=750,
        driver_version="6.16.13",
        vbios="113-M3000108-103",
        ifwi="00159017",
        memory_unrepairable=False,
        compute_partition=None,
    )
    assert column(site, "module_id") == [1, 0, 3, 2, 6, 7, 5, 4]
    assert column(site, "numa_node") == [0] * 4 + [1] * 4
    fourth = [column(site, name)[3] for name in ("pci_address", "serial", "part_number", "uuid")]
    assert fourth == ["0000:5f:00.0", "692409006600", "102-G30211-0C", "GPU-002f6a94e6c0d368"]
    assert findings(site) == []


def test_real_json_without_access_and_then_with_it(site, corpus):
    site.ingest(corpus / "tools/amd" / NO_ACCESS, "--host", "node")
    assert_each(site, device_id=None, vbios=None, driver_version=None, memory_bytes=None, power_cap_watts=750)
    assert (len(set(column(site, "serial"))), findings(site)) == (8, [])
    assert site.ingest(corpus / "tools/amd" / AS_ROOT, "--host", "node") == []


def test_real_text(site, corpus):
    site.ingest(corpus / "tools/amd" / MI300A, "--host", "node")
    assert_each(
        site,
        device_id="74a0",
        model="AMD Instinct MI300A",
        memory_bytes=64289 << 20,
        power_cap_watts=550,
        compute_partition="SPX",
        memory_partition="NPS1",
        driver_version="6.9.0-rc5+",
        vbios=None,
        serial=None,
        part_number=None,
    )
    assert column(site, "pci_address") == [f"000{domain}:01:00.0" for domain in range(4)]
    assert column(site, "module_id") == column(site, "numa_node") == [0, 1, 2, 3]
    assert (column(site, "uuid")[0], findings(site)) == ("GPU-7e8f7e20764e2714", [])
    assert "asic/oam_id: 3" in site.run("explain", "node", "gpu.module_id").out


def devices_of(site, machine):
    """What amd-smi would say of a simulated host, which is probed for its values."""
    site.observe(machine)
    return [
        {
            "gpu": number,
            "asic": {
                "device_id": f"0x{gpu['device_id']}",
                "asic_serial": f"0x{gpu['uuid'][4:].upper()}",
                "oam_id": number ^ 1,
                "num_compute_units": gpu["compute_units"],
            },
            "bus": {"bdf": gpu["pci_address"]},
            "vbios": {"part_number": gpu["vbios"], "version": "022.040.003.043.000001"},
            "limit": {"socket_power": {"value": gpu["power_cap_watts"], "unit": "W"}},
            "driver": {"name": "amdgpu", "version": gpu["driver_version"]},
            "board": {"model_number": gpu["part_number"], "product_serial": gpu["serial"]},
            "ras": {"bad_page_threshold_exceeded": "False"},
            "vram": {"size": {"value": gpu["memory_bytes"] >> 20, "unit": "MB"}},
        }
        for number, gpu in enumerate(site.json("export", "gpus", "--all"))
    ]


@pytest.fixture
def devices(site):
    return devices_of(site, machines.mi300x("node"))


def as_text(devices):
    def lines(values, depth):
        for name, value in values.items():
            if isinstance(value, dict) and "unit" not in value:
                yield f"{'    ' * depth}{name.upper()}:\n"
                yield from lines(value, depth + 1)
            else:
                shown = f"{value['value']} {value['unit']}" if isinstance(value, dict) else value
                yield f"{'    ' * (depth if name != 'gpu' else 0)}{name.upper()}: {shown}\n"

    return "\n".join("".join(lines(device, 1)) for device in devices)


def saved(site, text):
    (site.folder / "out").write_text(text)
    return "out"


def ingest(site, devices, form=json.dumps, host="node"):
    return brief(site.ingest(saved(site, form(devices)), "--host", host))


@pytest.mark.parametrize(
    "form",
    [
        as_text,
        lambda devices: as_text(devices).replace(" ", "\xa0").replace("GPU:", "\x1b[1mGPU\x1b[0m:"),
        json.dumps,
        lambda devices: json.dumps({"cpu_data": [{"cpu": 0}], "gpu_data": devices}, sort_keys=True),
        lambda devices: f'[WARNING] Not root\n[{{"cpu": 0}}]\n{json.dumps(devices, indent=4)}\n$ ',
    ],
)
def test_a_file_between_two_scans_is_no_drift_unless_a_value_differs(site, devices, form):
    assert ingest(site, devices, form) == []
    assert site.observe(machines.mi300x("node")) == []
    devices[2]["vbios"]["part_number"] = "113-NEW"
    assert [change[0] for change in ingest(site, devices, form)] == ["gpu.vbios"]


@pytest.mark.parametrize("version", ["6.8.0-45-generic", "Linuxversion6.8.0-45-generic(ann@builder)(gcc)"])
def test_the_kernels_own_driver_has_one_spelling(site, version):
    machine = machines.mi300x("node")
    machine.driver_version = None
    devices = devices_of(site, machine)
    for device in devices:
        device["driver"]["version"] = version
    assert (ingest(site, devices), set(column(site, "driver_version"))) == ([], {"in-kernel"})
    ingest(site, devices, host="other")
    assert "ann@" not in site.run("export", "capture", "other", "--redact").out
    machine.name = "other"
    assert site.observe(machine) == []


@pytest.mark.parametrize("functions", [(0, 0), (0, 1)], ids=["one address", "a function each"])
def test_partitions_are_one_gpu(site, devices, functions):
    partitions = []
    for device in devices:
        for function in functions:
            address = device["bus"]["bdf"][:-1] + str(function)
            asic = device["asic"] | {
                "num_compute_units": 152,
                "asic_serial": f"0x{len(partitions) + 17:016X}",
            }
            partitions.append(device | {"gpu": len(partitions), "bus": {"bdf": address}, "asic": asic})
    assert (ingest(site, partitions), len(column(site, "serial"))) == ([], 8)


def test_a_guests_gpus_at_the_functions_of_one_slot_are_no_partitions(site, devices):
    for number, device in enumerate(devices):
        device["bus"]["bdf"] = f"0000:00:05.{number}"
    ingest(site, devices, host="guest")
    assert len(site.json("export", "gpus", "guest")) == 8


@pytest.mark.parametrize("chosen", [slice(0, 1), slice(0, 2), slice(0, 4), slice(3, 4), slice(2, 6)])
def test_some_chosen_gpus_remove_no_other(site, devices, chosen):
    assert (ingest(site, devices[chosen]), findings(site)) == ([], [])


def test_a_choice_before_or_after_the_whole_output_is_no_change(site, devices):
    for chosen in (devices[:2], devices, devices[:2], devices):
        assert ingest(site, chosen, host="saved") == []
    assert len(site.json("export", "gpus", "saved")) == 8


@pytest.mark.parametrize("left", [slice(0, 7), slice(4, 8)], ids=["the last one", "the first half"])
def test_lost_gpus_are_not_taken_for_a_choice(site, devices, left):
    ingest(site, devices, host="saved")
    remaining = [device | {"gpu": number} for number, device in enumerate(devices[left])]
    changes = ingest(site, remaining, host="saved")
    assert [change[1] for change in changes] == ["removed"] * (8 - len(remaining))


def test_a_lost_gpu_is_removed_and_named_by_its_oam_id(site, devices):
    ingest(site, devices, host="saved")
    lost = devices.pop(1)
    devices = [device | {"gpu": number} for number, device in enumerate(devices)]
    assert [change[:3] for change in ingest(site, devices, host="saved")] == [
        ("gpu", "removed", lost["bus"]["bdf"])
    ]
    ingest(site, devices, host="first")
    assert "without module 0" in site.run("audit", "first").out


def test_too_many_bad_pages_are_a_finding(site, devices):
    devices[4]["ras"]["bad_page_threshold_exceeded"] = "True"
    ingest(site, devices)
    assert findings(site) == [("gpu-worn-out", devices[4]["bus"]["bdf"])]


def test_a_redacted_capture_has_no_id_and_can_be_ingested(site, devices):
    ingest(site, devices, host="saved")
    capture = site.run("export", "capture", "saved", "--redact").out
    assert devices[0]["board"]["product_serial"] not in capture
    assert devices[0]["asic"]["asic_serial"][2:] not in capture.upper()
    site.ingest(saved(site, capture), "--host", "copy")
    assert len({gpu["uuid"] for gpu in site.json("export", "gpus", "copy")}) == 8


@pytest.mark.parametrize(
    ("form", "words"),
    [
        (lambda devices: json.dumps(devices)[:-200], "cut off"),
        (lambda devices: as_text(devices)[:-200], "cut off, at GPU 7"),
        (
            lambda devices: json.dumps(devices).replace('"gpu": 0', '"gpu": null'),
            "number is None, which is not an integer",
        ),
        (lambda devices: as_text(devices) * 2, "GPU 0 is there twice"),
        (lambda devices: as_text(devices).replace("    ", ""), "lost its indentation"),
        (lambda devices: json.dumps([device | {"bus": "N/A"} for device in devices]), "no GPU's PCI address"),
    ],
)
def test_bad_output_is_refused(site, devices, form, words):
    site.run("ingest", saved(site, form(devices))).assert_refused(words)
