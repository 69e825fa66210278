"""Each fault, on any share of a fleet of any size, from the first night or new: only the sick are named."""

import shutil
from datetime import datetime

import pytest

import migrations
from db.archive import reading
from db.write.writer import ScanWriter
from reports import ledger
from reports.audit import rules
from tests.lab import machines
from tests.lab.archives import sql
from tests.lab.observations import store_run, taken
from tests.lab.sickness import FAULTS, Shows
from tests.site import night

#: A fleet's size, and how many of its hosts are sick: one, half, most and all.
SMALL, LARGE = [(1, 1), (3, 1), (3, 2), (3, 3)], [(24, 1), (24, 12), (24, 20), (24, 24)]
SEVERITIES = {rule.name: rule.severity for rule in rules.ALL if rule not in rules.UNPROVEN}


def series(size):
    """The well, those that fall sick, and those that arrive so. A fleet is made by retiring the rest."""
    return [[f"{prefix}{n}" for n in range(size)] for prefix in ("well", "fell", "came")]


def captures(fleet, folder):
    return [taken(machine, folder) for machine in fleet]


def store(archive, number, hosts, their_captures):
    at = datetime.fromisoformat(night(number))
    with migrations.writing(str(archive)) as opened:
        store_run(ScanWriter(opened, "scan", None, at), at, dict(zip(hosts, their_captures, strict=True)))


@pytest.fixture(scope="module")
def first_night(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first-night")

    def archive_of(build, hosts):
        if not (archive := folder / f"{build.__name__}-{len(hosts)}.db").exists():
            store(archive, 1, hosts, captures(map(build, hosts), folder))
        return archive

    return archive_of


def findings_among(archive, hosts):
    """Return the findings of a fleet that has only these hosts. All others are marked as retired."""
    names = ", ".join(f"'{host}'" for host in hosts)
    retired_at = f"CASE WHEN name NOT IN ({names}) THEN '2025-03-03 02:00:00.000000' END"
    sql(archive, f"UPDATE host_names SET retired_at = {retired_at}")
    with reading(str(archive)) as connection:
        findings = ledger.read(connection, ledger.Request()).findings
    return sorted((finding.host, finding.rule.name, finding.rule.severity) for finding in findings)


@pytest.mark.parametrize("fleets", [SMALL, pytest.param(LARGE, marks=pytest.mark.slow)], ids=["1-3", "24"])
@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.plant.__name__)
def test_exactly_the_sick_are_named(tmp_path, first_night, nvml_header, fault, fleets):
    well, fell, came = series(max(size for size, _ in fleets))
    archive = shutil.copyfile(first_night(fault.build, well + fell), tmp_path / "inventory.db")
    sick = list(map(fault.build, fell))
    for number, machine in enumerate(sick):
        fault.plant(machine, number)
    store(archive, 2, fell + came, 2 * captures(sick, tmp_path))

    for size, count in fleets:
        half_are_well = size >= 3 and 2 * count <= size
        at_first_sight = fault.shows is Shows.BY_ITSELF or (
            fault.shows is Shows.BESIDE_PEERS and half_are_well
        )
        for names, is_decidable in ((fell, True), (came, at_first_sight)):
            found = findings_among(archive, names[:count] + well[: size - count])
            assert [host for host, *_ in found] == sorted(names[:count] if is_decidable else []), (
                size,
                found,
            )
            assert {rule for _, rule, _ in found} <= set(fault.rules), (size, found)
            is_only_a_tie = names is came and fault.shows is Shows.BESIDE_PEERS and 2 * count == size
            for _, rule, severity in found:
                assert severity == ("warning" if is_only_a_tie else SEVERITIES[rule]), (size, found)


def test_peers_that_lose_different_adapters_differ_in_nothing_else(site):
    fleet = [machines.cpu_only(f"n{number}") for number in range(3)]
    site.night_of(fleet)
    for number, machine in enumerate(fleet):
        del machine.nics[number % 2]
    site.night_of(fleet)
    assert [each["rule"] for each in site.json("audit")["findings"]] == ["missing-device"] * 3


def unused_port(machine):
    machine.nics[1].up = False


def four_gpus(machine):
    del machine.gpus[4:]


def half_filled_memory(machine):
    machine.lose_dimm("DIMM_B1")
    machine.lose_dimm("DIMM_D1")


def old_corrected_errors(machine):
    gpu, nic = machine.gpus[2], machine.nics[0]
    gpu.ecc_corrected, gpu.pcie_replays, gpu.bad_pages, gpu.aer = 5, 30, "RR", (12, 0, 0)
    nic.counters = {"link_downed": 3, "symbol_error": 40}
    machine.memory_errors = {"DIMM_A1": (2, 0)}


def errors_before_the_last_reset(machine):
    machine.gpus[2].ecc_uncorrected, machine.gpus[2].ecc_since_reset = 3, 0
    machine.gpus[2].nvml = {"remapped": "1 3 0 0"}


def split_cable(machine):
    machine.nics[1].rate, machine.nics[1].lanes = 200, 2


def slot_of_an_older_generation(machine):
    for file in ("current_link_speed", "max_link_speed"):
        machine.files[f"*/{machine.gpus[2].bridges[0]}/{file}"] = "16.0 GT/s PCIe"


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize(
    ("build", "as_built"),
    [
        *((machines.mi300x, each) for each in (unused_port, four_gpus, half_filled_memory, split_cable)),
        *((machines.mi300x, each) for each in (old_corrected_errors, slot_of_an_older_generation)),
        *((machines.h100, each) for each in (four_gpus, old_corrected_errors, errors_before_the_last_reset)),
    ],
)
def test_a_healthy_fleet_that_looks_sick(site, nvml_header, build, as_built, size):
    fleet = [build(f"n{number}") for number in range(size)]
    for machine in fleet:
        as_built(machine)
    for _ in range(3):
        site.night_of(fleet, with_nvml=True)
        assert site.json("audit")["findings"] == []
        fleet[0].idle()  # An H100's link is slow every other night.


def reboot_resets_counters(machine):
    machine.gpus[2].ecc_corrected, machine.gpus[2].pcie_replays, machine.gpus[2].aer = 0, 0, (0, 0, 0)
    machine.nics[0].counters, machine.memory_errors = {}, {}


def switch_reboots(machine):
    machine.nics[0].counters["link_downed"] += 1


def more_memory(machine):
    for dimm in filter(None, machine.dimms.values()):
        dimm.gib, dimm.serial = 2 * dimm.gib, dimm.serial[::-1]
    machine.memory_kib *= 2


def spare_port_cabled(machine):
    machine.nics[1].up = True


def extra_drive(machine):
    machine.disks.append(machines.Disk(0x33, f"S64H{machine.serial}"))


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize(
    "event", [reboot_resets_counters, switch_reboots, more_memory, spare_port_cabled, extra_drive]
)
def test_what_is_no_loss_blames_nobody(site, event, count):
    fleet = [machines.mi300x(f"n{number}") for number in range(4)]
    for machine in fleet:
        four_gpus(machine)
        old_corrected_errors(machine)
        unused_port(machine)
    site.night_of(fleet)
    for machine in fleet[:count]:
        event(machine)
        machine.reboot()
    site.night_of(fleet)
    assert site.json("audit")["findings"] == []
