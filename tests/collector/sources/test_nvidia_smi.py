"""The saved output of nvidia-smi, from real nodes."""

import gzip
import json
import lzma
import re
from xml.etree import ElementTree

import pytest

from benchmarks import nvidia_smi_xml as smi
from collector.schema import Gpu
from tests.lab import machines
from tests.lab.standins import nvml, nvml_from_xml

XML_NODES = ["8x-h100.xml", "8x-b200.xml", "4x-gb200.xml"]
TEXT = "8x-h100-one-braked.txt"
#: The keys of the corpus's answers, and their columns.
COLUMNS = {
    **{name: name for name in ("model", "serial", "uuid", "vbios", "hw_slowdown", "power_brake")},
    **{name: name for name in ("remap_pending", "remap_failed")},
    "minor": "minor_number",
    "part": "part_number",
    "module": "module_id",
    "width": "pcie_own_width",
    "replays": "pcie_replays",
    "power": "power_cap_watts",
    "remap_unc": "remapped_rows_uncorrectable",
    "sram": "sram_threshold_exceeded",
    "recovery": "recovery_action",
    "fabric": "fabric_state",
    "clique": "fabric_clique",
    "chassis": "chassis_serial",
    "memory": "memory_bytes",
}
WORDS = {
    "No": False,
    "Not Active": False,
    "Active": True,
    "None": "none",
    "Completed": "completed",
    "N/A": None,
    "": None,
}


@pytest.fixture
def real(corpus):
    return lambda name: (corpus / "tools/nvidia-smi" / name).read_text()


def ingest(site, content, *more, name="node.txt"):
    (site.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return site.run("ingest", name, *more)


def gpus(site, host="node"):
    return [row | {"host": None} for row in site.json("export", "gpus", host)]


def findings(site):
    return [(each["rule"], each["field"], each["components"]) for each in site.json("audit")["findings"]]


def test_every_real_file_gives_its_known_values(site, corpus):
    for name, known in json.loads((corpus / "tools/expected.json").read_text()).items():
        assert site.run("ingest", corpus / "tools" / name).status == 0
        rows = gpus(site, name.split("/")[1].split(".")[0])
        for row, answers in zip(rows, known["gpus"], strict=True):
            assert (row["pci_address"], row["driver_version"]) == (
                answers.pop("address")[4:].lower(),
                known["driver"],
            )
            for key, said in answers.items():
                ours = row[COLUMNS[key]]
                if type(ours) is int:
                    assert ours >> (20 * (key == "memory")) == int(re.match(r"\d+", said)[0]), (name, key)
                else:
                    assert ours == WORDS.get(said, said), (name, key)
            assert row["pcie_width"] is None  # That is the narrowest link on the way, which it cannot see.


def test_single_gpus_of_many_generations(site, corpus):
    for file in sorted((corpus / "nvidia-smi").glob("*.xml")):
        assert site.run("ingest", file).status == 0
        shown = site.json("show", file.stem)
        ours = shown["gpus"][0] | {f"firmware.{row['name']}": row["version"] for row in shown["firmware"]}
        ours["memory_bytes"] >>= 20
        theirs = smi.of_gpu(ElementTree.parse(file).find("gpu"))
        assert {name: ours.get(name[4:]) for name in theirs} == theirs, file.name
    assert findings(site) == []


@pytest.mark.parametrize(
    ("name", "braked"),
    [*((name, 0) for name in XML_NODES), (TEXT, 1), ("8x-h100-power-brake.txt", 8)],
)
def test_exactly_the_braked_gpus_are_findings(site, real, name, braked):
    ingest(site, real(name))
    slow = [row["pci_address"] for row in gpus(site) if row["power_brake"]]
    assert len(slow) == braked
    assert findings(site) == ([("hardware-slowdown", "gpu.power_brake", ", ".join(slow))] if braked else [])


@pytest.mark.usefixtures("nvml_header")
@pytest.mark.parametrize("name", XML_NODES)
def test_the_probe_and_the_file_give_the_same_fields(site, real, name):
    log, node = ElementTree.fromstring(real(name)), machines.h100("node")
    elements = log.findall("gpu")
    node.nvswitches, node.driver_version = [], log.findtext("driver_version")
    node.nics, node.disks = [], []
    del node.gpus[len(elements) :]
    for gpu, element in zip(node.gpus, elements, strict=True):
        gpu.bus, gpu.bridged = int(element.findtext("pci/pci_bus"), 16), False
        gpu.device_id = element.findtext("pci/pci_device_id")[:4].lower()
        board = element.findtext("pci/pci_sub_system_id")[:4].lower()
        node.files[f"*/{gpu.address}/subsystem_device"] = f"0x{board}"
        node.unreadable.add(f"/proc/driver/nvidia/gpus/{gpu.address}/information")
    table = nvml_from_xml.table(log, *(gpu.address for gpu in node.gpus))
    library = nvml.install(site.folder / "real.so", table)
    site.scan(node, nvml_library=library)
    assert ingest(site, real(name), "--db", "file.db").status == 0
    probed, from_file = gpus(site), site.json("export", "gpus", "--db", "file.db")
    of_nvml = [name for name, fact in Gpu.declared().items() if "{nvml}" in fact.read_from]
    not_printed = {"compute_capability", "cuda_cores", "nvlink_peers"}
    for ours, theirs in zip(probed, from_file, strict=True):
        names = {*of_nvml, *(name for name in Gpu.declared() if theirs.get(name) is not None)} - not_printed
        assert {name: theirs.get(name) for name in names} == {name: ours.get(name) for name in names}
    assert site.json("ingest", "node.txt", "--at", "now")["changes"] == []
    assert site.scan(node, nvml_library=library) == []
    assert findings(site) == []


OLD_LAYOUT = """\
me@node:~$ nvidia-smi -a

==============NVSMI LOG==============

Timestamp                           : Tue Mar  3 09:10:11 2015
Driver Version                      : 340.65

Attached GPUs                       : 1
GPU 0000:04:00.0
    Product Name                    : Tesla K40m
    Serial Number                   : 0320415010473
    Clocks Throttle Reasons         : N/A
    Ecc Mode
        Current                     : Enabled
        Pending                     : Disabled
    ECC Errors
        Volatile
            Double Bit
                Device Memory       : 2
                Total               : 2
        Aggregate
            Single Bit
                Device Memory       : 30
                L2 Cache            : 4
                Total               : 34
    Retired Pages
        Single Bit ECC              : 1
        Double Bit ECC              : Unknown Error
        Pending                     : Yes
    Power Readings
        Power Limit                 : 235.00 W
        Default Power Limit         : 225.00 W
    Compute Processes               : None
"""


def test_an_old_layout(site, monkeypatch):
    monkeypatch.setenv("TZ", "JST-9")
    (site.folder / "node.txt").write_text(OLD_LAYOUT)
    assert site.spawn("ingest", "node.txt").status == 0
    assert site.json("export", "hosts")[0]["observed_at"] == "2015-03-03T00:10:11Z"
    assert (
        site.json("export", "gpus")[0].items()
        >= {
            "pci_address": "0000:04:00.0",
            "ecc_mode": True,
            "ecc_mode_pending": False,
            "ecc_corrected": 34,
            "ecc_uncorrected_since_reset": 2,
            "retired_pages_corrected": 1,
            "retired_pages_uncorrected": None,
            "retirement_pending": True,
            "power_cap_watts": 235,
        }.items()
    )


SAVED = {
    "on Windows": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "from a terminal": lambda text: f"me@node:~$ nvidia-smi -q\n{text}me@node:~$ exit\n",
    "indented": lambda text: re.sub("(?m)^", "  ", text),
    "in gzip": lambda text: gzip.compress(text.encode()),
    "in xz": lambda text: lzma.compress(text.encode()),
}


@pytest.mark.parametrize("name", [TEXT, "4x-gb200.xml"])
@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it(site, real, name, save):
    ingest(site, real(name), name="clean")
    assert ingest(site, save(real(name))).status == 0
    assert gpus(site) == gpus(site, "clean")


@pytest.mark.parametrize("name", [TEXT, "4x-gb200.xml"])
def test_a_file_that_is_cut_off_is_refused_and_the_rest_is_stored(site, real, name):
    text = real(name)
    third_gpu = [found.start() for found in re.finditer("GPU 0000|<gpu id", text)][2]
    for end in (100, 400, third_gpu, len(text) // 2, len(text) - 200):
        ingest(site, text[:end]).assert_refused("node.txt", "cut off")
    ingest(site, gzip.compress(text.encode())[:-20]).assert_refused("cut off")
    (site.folder / "whole").write_text(text)
    assert site.run("ingest", "node.txt", "whole").status == 3
    assert site.run("hosts", "--format", "nodeset").out == "whole\n"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('<!DOCTYPE nvidia_smi_log [<!ENTITY a "b">]><nvidia_smi_log>&a;</nvidia_smi_log>', "XML entities"),
        ("<nvidia_smi_log><gpu></nvidia_smi_log>", "damaged"),
        ('<nvidia_smi_log><gpu id="../x"/></nvidia_smi_log>', "PCI address"),
        ("<nvidia_smi_log></nvidia_smi_log>", "no GPU"),
        ("<nvidia_smi_log>" + " " * (16 << 20), "16 MiB"),
        (OLD_LAYOUT * 2, "more than one report"),
        (OLD_LAYOUT.replace("Tue Mar", "Di Mär"), "--at"),
        ("No devices were found\n", 'it says "No devices were found"'),
        ("Unable to determine the device handle for GPU1: Unknown Error\n", "GPU1: Unknown Error"),
        ("<html></html>", "does not know this kind of file"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files(site, content, words):
    ingest(site, content).assert_refused(words)


def without_last_gpu(text):
    return text[: text.rindex("GPU 00000000:")]


SICK = {
    "a GPU is gone": (
        lambda text: re.sub(r"(Attached GPUs +: )8", r"\g<1>7", without_last_gpu(text)),
        ("missing-device", "gpu", None),
    ),
    "a GPU has no handle": (
        lambda text: (
            without_last_gpu(text)
            + "Unable to determine the device handle for GPU7: 0000:CA:00.0: Unknown Error\n"
        ),
        ("gpu-fault", "gpu.nvml_state", "0000:ca:00.0"),
    ),
    "that is all it says": (
        lambda _: (
            "Unable to determine the device handle for GPU 0000:CA:00.0: GPU is lost.  Reboot the system\n"
        ),
        ("gpu-fault", "gpu.nvml_state", "0000:ca:00.0"),
    ),
    "a value is an error": (
        lambda text: re.sub(r"(Fan Speed +: )N/A", r"\1GPU requires reset", text, count=1),
        ("gpu-fault", "gpu.nvml_state", "0000:53:00.0"),
    ),
    "the InfoROM is corrupt": (
        lambda text: text + "WARNING: infoROM is corrupted at gpu 0000:64:00.0\n",
        ("corrupt-inforom", "gpu.inforom_corrupt", "0000:64:00.0"),
    ),
    "a reset is required": (
        lambda text: re.sub(r"(Reset Required +: )No", r"\1Yes", text, count=1),
        ("gpu-needs-reset", "gpu.recovery_action", "0000:53:00.0"),
    ),
    "a link is narrow": (
        lambda text: re.sub(r"(Current +: )16x", r"\g<1>8x", text, count=1),
        ("narrow-link", "gpu.pcie_own_width", "0000:53:00.0"),
    ),
    "the fabric waits": (
        lambda text: re.sub(r"(State +: )Completed", r"\1In Progress", text, count=1),
        ("fabric-fault", "gpu.fabric_state", "0000:53:00.0"),
    ),
}


@pytest.mark.parametrize(("edit", "finding"), SICK.values(), ids=SICK)
def test_a_sick_node(site, real, edit, finding):
    assert ingest(site, edit(real(TEXT).replace(": Active", ": Not Active"))).status == 0
    assert findings(site) == [finding]


@pytest.mark.parametrize(
    ("said", "action"),
    [
        ("Reset", "reset"),
        ("GPU_RESET", "reset"),
        ("Drain and Reset", "drain and reset"),
        ("Node Reboot Required", "reboot"),
    ],
)
def test_the_spellings_of_a_recovery_action(site, real, said, action):
    ingest(site, real("4x-gb200.xml").replace("action>None<", f"action>{said}<", 1))
    assert [row["recovery_action"] for row in gpus(site)] == [action, "none", "none", "none"]


def test_a_file_changes_only_what_it_holds(site, real):
    """It ends no outage, removes no other maker's GPU, and does not blame the driver that was on disk."""
    node = machines.h100("node")
    node.gpus[1:] = machines.mi300x("other").gpus[1:2]
    node.gpus[0].bus, node.driver_version = 4, "331.20"
    site.night_of([node])
    site.night_of([node], down=["node"])
    (site.folder / "node.txt").write_text(
        OLD_LAYOUT.replace("Tesla K40m", node.gpus[0].model).replace("0000:04:00.0", node.gpus[0].address)
    )
    assert [change["field"] for change in site.ingest("node.txt")] == ["gpu.driver_version"]
    assert site.json("hosts")[0]["status"] != "ok"
    assert "reboot-pending" not in [rule for rule, _, _ in findings(site)]


def test_a_host_that_is_known_only_from_an_old_file_is_not_late(site, real):
    ingest(site, OLD_LAYOUT.replace(": 2\n", ": 0\n").replace("Yes", "No").replace("Disabled", "Enabled"))
    site.night_of([machines.cpu_only("a"), machines.cpu_only("b")])
    assert findings(site) == []


def test_explain_shows_the_files_lines_and_nothing_else_is_stored(site, real):
    ingest(
        site,
        real("4x-gb200.xml").replace("<processes>", "<processes><process_name>/home/ann/a&b</process_name>"),
    )
    explained = site.run("explain", "node", "gpu.ecc_corrected").out
    assert "ecc_errors/aggregate/dram_correctable: 0" in explained
    assert "driver_version: 580.173.02" in site.run("explain", "node", "gpu.driver_version").out
    stored = site.run("export", "capture", "node").out
    assert "1650000000001" in stored
    assert "ann" not in stored.replace("channel", "") and "gpu_temp" not in stored


def test_a_redacted_capture_has_no_ids_and_still_parses(site, real):
    ingest(site, real("4x-gb200.xml"))
    redacted = site.run("export", "capture", "node", "--redact").out
    assert not re.search("16500000|18200000|0000000[1-3]-0000", redacted)
    assert ingest(site, redacted, "--host", "copy").status == 0
    ids = dict.fromkeys(["serial", "uuid", "chassis_serial", "fabric_cluster"])
    assert [row | ids for row in gpus(site, "copy")] == [row | ids for row in gpus(site)]
    assert [len({row[name] for row in gpus(site, "copy")} - {None}) for name in ids] == [2, 3, 1, 1]


@pytest.mark.parametrize("heading", ["", "        GPU Ceiling Power Limit\n"], ids=["535", "610"])
def test_the_power_cap_is_the_requested_limit_as_in_the_probe(site, heading):
    limits = "            Current Power Limit : 450.00 W\n            Requested Power Limit : 700.00 W\n"
    ingest(site, re.sub(r"Power Readings\n(.* W\n)+", f"GPU Power Readings\n{heading}{limits}", OLD_LAYOUT))
    assert gpus(site)[0]["power_cap_watts"] == 700


def test_a_report_that_stops_at_a_lost_gpu_names_it_and_removes_no_other(site, real):
    text = real(TEXT).replace(": Active", ": Not Active")
    ingest(site, text)
    lost = "Unable to determine the device handle for GPU 0000:75:00.0: GPU is lost.\n"
    assert ingest(site, text[: text.index("GPU 00000000:75")] + lost, "--at", "now").status == 0
    assert findings(site) == [("gpu-fault", "gpu.nvml_state", "0000:75:00.0")]


def test_text_is_not_taken_for_xml_by_a_process_name(site):
    assert ingest(site, OLD_LAYOUT.replace(": None", "\n        Name : tee nvidia_smi_log")).status == 0


@pytest.mark.parametrize("tag", ["gpu_recovery_action", "incorrect_configuration"])
@pytest.mark.parametrize("said", ["Not Supported", "Unknown Error", "N/A", "None"])
def test_a_value_that_was_not_read_is_no_fault(site, real, tag, said):
    ingest(site, re.sub(f"<{tag}>[^<]*", f"<{tag}>{said}", real("4x-gb200.xml")))
    assert findings(site) == []


def test_a_fabric_that_is_set_up_wrongly(site, real):
    ingest(site, re.sub("(<incorrect_configuration>)[^<]*", r"\1No Partition", real("4x-gb200.xml"), count=1))
    assert findings(site) == [("fabric-fault", "gpu.fabric_health", "0000:29:00.0")]
