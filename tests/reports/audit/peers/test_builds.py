"""What peers alone can prove about hardware. No host here has lost anything since it was first seen."""

from dataclasses import replace

import pytest

from collector.schema import ABSENT, Bmc, Disk, NumaNode, NvSwitch, Psu
from tests.lab.views import (
    GIB,
    TB,
    adapter,
    adapters,
    address,
    dimms,
    drive,
    drives,
    findings,
    gpus,
    hosts,
    judge,
    nic,
    night,
    verdicts,
    view,
)


def server(**values):
    """Four GPUs, two adapters, two drives and eight DIMMs, unless `values` give other records or fields."""
    usual = {"gpus": gpus(4), "adapters": adapters(2), "drives": drives(2), "dimms": dimms(8)}
    records = {kind: values.pop(kind, usual[kind]) for kind in usual}
    return night(*records.values(), **values)


USUAL = server()
NO_ROOT = {"dimms": [], "dimm_count": None}
ONE_DRIVE = server(drives=drives(1))
OTHER_DRIVES = drives(2, model="CM7", size_bytes=int(4.01 * TB))
LACKS_DRIVE, FEWER_DRIVES = "critical missing-device disk", "warning missing-device disk"


def verdict(count, snapshot, other_count, other=USUAL):
    """The findings of each of `count` hosts beside others, which must have none."""
    by_host = verdicts(hosts("odd", count, snapshot), hosts("n", other_count, other))
    first = by_host.get("odd1", [])
    assert by_host == {f"odd{number}": first for number in range(1, count + 1) if first}
    return sorted(first)


@pytest.mark.parametrize(
    ("count", "other_count", "expected"),
    [
        (1, 1, []),
        (1, 2, [LACKS_DRIVE]),
        (2, 6, [LACKS_DRIVE]),
        (2, 5, [FEWER_DRIVES]),
        (6, 6, [FEWER_DRIVES]),
        (7, 6, []),
    ],
)
def test_only_a_small_build_that_lacks_parts_is_critical(count, other_count, expected):
    assert verdict(count, ONE_DRIVE, other_count) == expected


@pytest.mark.parametrize(
    ("values", "rule", "field", "place"),
    [
        ({"gpus": gpus(3)}, "missing-device", "gpu", address(4)),
        ({"adapters": adapters(1)}, "missing-device", "nic", address(0x22)),
        ({"drives": drives(1)}, "missing-device", "disk", address(0x32)),
        ({"dimms": dimms(7)}, "missing-device", "dimm", "A8"),
        ({"adapters": [adapter(), adapter(0x22, state="down")]}, "port-down", "port.state", address(0x22)),
    ],
)
def test_each_kind_names_the_part_that_is_missing(values, rule, field, place):
    (finding,) = findings(view(server(**values)), hosts("well", 3, USUAL))
    assert (finding.rule.severity, finding.rule.name, finding.field) == ("critical", rule, field)
    assert (finding.components, finding.agreeing, finding.peers) == ((place,), 3, 4)


def test_one_gpu_fewer_is_critical_whatever_else_differs():
    assert verdict(1, server(gpus=gpus(3), drives=drives(4)), 3) == ["critical missing-device gpu"]
    assert verdict(1, server(gpus=gpus(2), drives=drives(4)), 3) == []
    assert verdict(1, server(gpus=gpus(2), drives=drives(4)), 3, server(gpus=gpus(3))) == []
    assert verdict(3, server(gpus=gpus(3), drives=drives(4)), 3) == []


def test_an_adapter_that_went_with_a_gpu_is_named_too():
    assert verdict(1, server(gpus=gpus(3), adapters=adapters(1)), 3) == [
        "critical missing-device gpu",
        "critical missing-device nic",
    ]


@pytest.mark.parametrize(
    ("values", "field"),
    [
        ({"drives": drives(2, size_bytes=2 * TB)}, "disk.size_bytes"),
        ({"dimms": dimms(8, 16)}, "dimm.size_bytes"),
        ({"dimms": dimms(8, rated_speed=4400)}, "dimm.rated_speed"),
        ({"adapters": [adapter(), adapter(0x22, rate=200)]}, "port.rate"),
    ],
)
def test_smaller_or_slower_parts_are_a_warning_up_to_a_tie(values, field):
    assert verdict(1, server(**values), 3) == verdict(3, server(**values), 3) == [f"warning outlier {field}"]
    assert verdict(4, server(**values), 3) == []


@pytest.mark.parametrize(
    ("values", "field"),
    [
        ({"drives": OTHER_DRIVES}, "disk.model"),
        ({"dimms": dimms(8, part_number="HMCG")}, "dimm.part_number"),
        ({"adapters": adapters(2, device_id="a2dc")}, "nic.device_id"),
        ({"adapters": adapters(2, link_layer="Ethernet")}, "port.link_layer"),
    ],
)
def test_other_parts_that_are_no_better_are_a_warning_only_in_a_small_build(values, field):
    assert verdict(2, server(**values), 6) == [f"warning outlier {field}"]
    assert verdict(3, server(**values), 6) == []


@pytest.mark.parametrize(
    "values",
    [
        {"drives": drives(3)},
        {"drives": drives(2, model="CM7", size_bytes=8 * TB)},
        {"drives": drives(1, model="CM7", size_bytes=16 * TB)},
        {"dimms": dimms(8, 64)},
        {"adapters": adapters(2, rate=800)},
    ],
)
def test_the_better_side_is_never_a_finding(values):
    assert verdict(1, server(**values), 5) == []


def test_less_of_several_kinds_is_a_warning_only_on_one_or_two_hosts():
    smaller = server(drives=drives(1), dimms=dimms(4))
    assert verdict(2, smaller, 20) == ["warning missing-device dimm", FEWER_DRIVES]
    assert verdict(3, smaller, 20) == []
    assert verdict(1, server(drives=drives(1), dimms=dimms(16)), 20) == []


def test_two_purchases_differ_in_nothing_that_follows_from_their_hardware():
    small = server(drives=drives(1), dimms=dimms(8, speed=4800), memory_bytes=256 * GIB, pci_devices=90)
    large = server(drives=drives(4), dimms=dimms(16, speed=4400), memory_bytes=512 * GIB)
    assert judge(hosts("small", 10, small), hosts("large", 10, large)) == ([], [])


def test_without_root_memory_is_compared_only_within_a_build():
    usual, half = server(memory_bytes=512 * GIB, **NO_ROOT), {"memory_bytes": 256 * GIB, **NO_ROOT}
    assert verdict(1, server(**half), 3, usual) == ["warning outlier host.memory_bytes"]
    assert verdict(4, server(drives=drives(1), adapters=adapters(1), **half), 4, usual) == []


def test_a_loss_within_one_of_two_purchases_is_held_against_its_own():
    large = {"drives": drives(4), "dimms": dimms(16)}
    sick = view(server(drives=drives(1)), name="sick")
    (finding,) = findings(sick, hosts("small", 3, USUAL), hosts("large", 9, server(**large)))
    assert (finding.host, finding.rule.severity, finding.value, finding.expected) == (
        "sick",
        "critical",
        1,
        2,
    )


def test_a_kind_that_was_not_read_is_left_out():
    assert verdict(1, server(**NO_ROOT), 3) == []
    assert verdict(1, server(drives=drives(1), **NO_ROOT), 3) == [LACKS_DRIVE]


def test_a_host_that_was_not_read_whole_is_no_small_build_of_its_own():
    purchase = [*hosts("old", 7, ONE_DRIVE), view(server(drives=drives(1), **NO_ROOT), name="old8")]
    assert verdicts(purchase, hosts("new", 6, USUAL)) == {}


def test_a_drive_whose_model_is_unknown_may_be_any():
    assert verdict(1, server(drives=[drive(), drive(0x32, model=None, size_bytes=None)]), 3) == []


def test_addresses_do_not_count():
    first = server(adapters=[adapter(mtu=9000), adapter(function=1, state="down", mtu=1500)])
    second = server(adapters=[adapter(state="down", mtu=1500), adapter(function=1, mtu=9000)])
    assert judge(view(first), hosts("other", 3, second)) == ([], [])
    assert verdict(1, server(drives=[drive(0x41), drive(0x42)]), 3) == []


def test_a_dead_port_that_cannot_be_told_from_a_spare_one_is_not_named():
    def with_cable_in(function):
        return server(adapters=[adapter(function=n, state="up" if n == function else "down") for n in (0, 1)])

    fleet = view(with_cable_in(None)), hosts("a", 2, with_cable_in(0)), hosts("b", 2, with_cable_in(1))
    (finding,) = findings(*fleet)
    assert (finding.host, finding.rule.name, finding.components) == ("n1", "port-down", ())


def test_an_adapter_that_is_lent_to_a_guest_has_no_dead_port():
    lent = server(adapters=[adapter(), nic(0x22, driver="vfio-pci")])
    assert verdict(1, lent, 3) == ["warning outlier nic.driver"]
    unbound = server(adapters=[adapter(), nic(0x22, driver=ABSENT)])
    assert verdict(1, unbound, 3) == ["critical no-driver nic.driver"]


def test_only_the_odd_one_of_several_drives_is_named():
    def sata(*models):
        return [
            Disk(component=f"sd{letter}", type="hdd", model=model)
            for letter, model in zip("ab", models, strict=True)
        ]

    (finding,) = findings(
        view(server(drives=sata("A", "B"))), hosts("well", 3, server(drives=sata("A", "A")))
    )
    assert (finding.value, finding.expected, finding.components) == ("B", "A", ("sdb",))


def test_a_loss_that_the_past_proves_is_critical_on_any_number_of_hosts():
    assert verdicts(hosts("n", 5, USUAL, ONE_DRIVE), hosts("well", 2, USUAL)) == {
        f"n{number}": [LACKS_DRIVE] for number in range(1, 6)
    }


def supplies(count):
    return [Bmc(psu_count=count), *(Psu(name=f"PSU{number}") for number in range(count))]


def switches(count):
    return [NvSwitch(pci_address=address(0x51 + number), device_id="22a3") for number in range(count)]


#: What a host has, and the better hardware that others have.
LESSER_AND_BETTER = {
    "more drives": (USUAL, server(drives=drives(4))),
    "larger drives": (USUAL, server(drives=drives(2, model="CM7", device_id="0013", size_bytes=8 * TB))),
    "larger DIMMs": (USUAL, server(dimms=dimms(8, 64))),
    "more memory": (server(memory_bytes=256 * GIB, **NO_ROOT), server(memory_bytes=512 * GIB, **NO_ROOT)),
    "another cable": (server(adapters=[adapter(), adapter(0x22, state="down")]), USUAL),
    "faster ports": (USUAL, server(adapters=adapters(2, rate=800))),
    "faster adapters": (USUAL, server(adapters=adapters(2, device_id="1023", rate=800))),
    "a fifth GPU": (USUAL, server(gpus=gpus(5))),
    "more cores": (server(cpu_cores=32), server(cpu_cores=64)),
    "more supplies": (night(supplies(2)), night(supplies(4))),
    "more NVSwitches": (night(switches(3)), night(switches(4))),
}
with_better_peers = pytest.mark.parametrize(
    ("lesser", "better"), LESSER_AND_BETTER.values(), ids=LESSER_AND_BETTER
)


@with_better_peers
@pytest.mark.parametrize(("arrival_day", "is_blamed"), [(7, True), (8, False)])
def test_hosts_that_arrive_a_week_later_blame_nobody(lesser, better, arrival_day, is_blamed):
    blamed = verdicts(view(lesser), hosts("new", 9, better, first_day=arrival_day))
    assert list(blamed) == (["n1"] if is_blamed else [])


@with_better_peers
def test_what_hosts_have_gained_blames_nobody(lesser, better):
    assert verdicts(view(lesser), hosts("upgraded", 9, lesser, better)) == {}


def test_a_newcomer_is_judged_by_the_hosts_that_were_there():
    assert verdicts(view(ONE_DRIVE, first_day=30), hosts("old", 3, USUAL)) == {"n1": [LACKS_DRIVE]}


def test_a_delivery_does_not_hide_what_the_old_hosts_show():
    fleet = view(ONE_DRIVE), hosts("old", 3, USUAL), hosts("new", 20, server(drives=drives(4)), first_day=30)
    assert [(finding.host, finding.expected) for finding in findings(*fleet)] == [("n1", 2)]


def test_an_upgrade_of_all_does_not_hide_a_missing_adapter():
    sick = view(server(adapters=adapters(1)), server(adapters=adapters(1), drives=drives(3)))
    assert verdicts(sick, hosts("well", 3, USUAL, server(drives=drives(3)))) == {
        "n1": ["critical missing-device nic"]
    }


@pytest.mark.parametrize(
    "change",
    [
        {"adapters": adapters(1)},
        {"adapters": [adapter(), adapter(0x22, state="down")]},
        {"dimms": dimms(8, part_number="HMCG")},
        {"drives": drives(2)},
    ],
    ids=["a lost adapter", "a dead port", "other DIMMs", "another drive"],
)
def test_a_change_of_one_host_does_not_make_the_rest_of_its_purchase_critical(change):
    changed = view(ONE_DRIVE, server(**{"drives": drives(1)} | change), name="changed")
    by_host = verdicts(changed, hosts("small", 2, ONE_DRIVE), hosts("large", 6, USUAL))
    assert by_host["small1"] == by_host["small2"] == [FEWER_DRIVES]


def test_changes_of_other_builds_do_not_hide_a_missing_part():
    swapped = hosts("swapped", 5, USUAL, server(drives=OTHER_DRIVES))
    assert verdicts(view(ONE_DRIVE), swapped, hosts("well", 3, USUAL))["n1"] == [LACKS_DRIVE]


def test_an_upgrade_that_makes_two_purchases_more_alike_blames_nobody():
    more_memory = server(drives=drives(1), dimms=dimms(8, 64))
    upgraded = hosts("b", 12, USUAL, server(dimms=dimms(8, 64)))
    assert verdicts(hosts("a", 3, more_memory), upgraded) == {}
    assert verdicts(view(more_memory, first_day=30), upgraded) == {"n1": [LACKS_DRIVE]}


def test_a_refit_is_judged_only_by_other_refits_unless_one_gpu_is_missing():
    def refitted(count):
        return server(gpus=gpus(8, device_id="1e04")), server(gpus=gpus(count))

    lacks_gpus = {"n1": ["critical missing-device gpu"]}
    assert verdicts(view(*refitted(2)), hosts("bought", 6, USUAL)) == {}
    assert verdicts(view(*refitted(3)), hosts("bought", 6, USUAL)) == lacks_gpus
    assert verdicts(view(*refitted(2)), hosts("refitted", 6, *refitted(4))) == lacks_gpus


def test_a_missing_adapter_hides_no_dead_port_on_another():
    sick = server(adapters=[adapter(state="down"), adapter(0x22)])
    assert verdict(1, sick, 3, server(adapters=adapters(3))) == [
        "critical missing-device nic",
        "warning port-down port.state",
    ]


def test_a_tie_in_dimms_is_one_finding_where_the_host_proves_the_loss():
    unbalanced = server(dimms=dimms(7), cpu_sockets=2, memory_bytes=224 * GIB)
    assert verdict(3, unbalanced, 3) == ["critical missing-memory host.memory_bytes"]
    assert verdict(1, unbalanced, 3) == ["critical missing-device dimm"]


def test_a_dead_port_hides_no_slow_one():
    sick = server(adapters=[adapter(state="down"), adapter(0x22, rate=100)])
    assert verdict(1, sick, 3) == ["warning outlier port.rate", "warning port-down port.state"]


def test_a_cards_settings_are_compared_across_builds():
    odd = night(nic(pcie_max_read_request=128), drives(3))
    assert verdict(1, odd, 3, night(nic(pcie_max_read_request=4096), drives(2))) == [
        "warning outlier nic.pcie_max_read_request"
    ]


def test_newcomers_are_no_evidence_against_what_follows_from_hardware():
    def with_threads(count):
        return night(NumaNode(node="node0", cpus=f"0-{count - 1}"), cpu_threads=count)

    assert verdicts(view(with_threads(8)), hosts("new", 5, with_threads(16), first_day=30)) == {}


def test_a_host_that_was_repaired_is_no_longer_blamed():
    assert verdicts(view(ONE_DRIVE, USUAL), hosts("well", 3, USUAL)) == {}


def test_supplies_are_compared_by_a_simple_majority():
    assert verdict(2, night(supplies(3)), 2, night(supplies(4))) == ["critical missing-device psu"]


def test_a_dimm_in_the_wrong_slot():
    misplaced = [*dimms(7), replace(dimms(1)[0], slot="B1")]
    assert verdict(1, server(dimms=misplaced), 3) == ["warning outlier dimm.slot"]
