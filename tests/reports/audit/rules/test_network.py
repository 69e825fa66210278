"""Network ports."""

import pytest

from tests.lab.views import adapter, address, faults, night

FIRST, SECOND = address(0x21), address(0x21, 1)


def two_ports(states, **second):
    """A card with two ports. "+-" means that the first is up and the second is down."""
    words = [{"+": "up", "-": "down"}[state] for state in states]
    return night(adapter(state=words[0]), adapter(function=1, state=words[1], **second))


@pytest.mark.parametrize(
    ("nights", "down"),
    [
        ("+- +-", []),
        ("+- --", [FIRST]),
        ("+- -- +-", []),
        ("+- -+", []),  # The cable has moved.
        ("+- -- -+", []),  # It was out for a night.
        ("+- -+ +-", []),  # It has moved back.
        ("+- -+ --", [SECOND]),  # It has moved, and is then pulled.
        ("+- -+ +- --", [FIRST]),
        ("+- ++ -+", [FIRST]),  # A second cable is no stand-in for the first.
        ("++ +- -- -+", [FIRST]),  # Nor is a port that is back from its own outage.
    ],
)
def test_a_port_that_was_up_must_be_up_unless_its_cable_has_moved(nights, down):
    assert faults(*map(two_ports, nights.split())) == [("port-down", "port.state", place) for place in down]


@pytest.mark.parametrize("other_port", [{"rate": 100}, {"link_layer": "Ethernet"}])
def test_a_lesser_port_that_comes_up_is_not_the_same_cable(other_port):
    nights = two_ports("+-", **other_port), two_ports("-+", **other_port)
    assert faults(*nights) == [("port-down", "port.state", FIRST)]


@pytest.mark.parametrize(
    ("new_port", "nights_between", "is_moved"),
    [
        ({"function": 1}, 7, True),
        ({"function": 1}, 8, False),
        ({"number": 0x22}, 0, True),
        ({"number": 0x22}, 1, False),
        ({"number": 0x22, "device_id": "101b"}, 0, False),
    ],
)
def test_a_link_that_comes_up_much_later_or_elsewhere_has_its_own_cable(new_port, nights_between, is_moved):
    spare, dead = adapter(state="down", **new_port), adapter(state="down")
    nights = [
        night(adapter(), spare),
        *[night(dead, spare)] * nights_between,
        night(dead, adapter(**new_port)),
    ]
    assert faults(*nights) == ([] if is_moved else [("port-down", "port.state", FIRST)])


def test_one_new_link_stands_in_for_one_lost_link_on_its_own_card():
    before = night(adapter(0x20), adapter(), adapter(function=1, state="down"))
    after = night(adapter(0x20, state="down"), adapter(state="down"), adapter(function=1))
    assert faults(before, after) == [("port-down", "port.state", address(0x20))]


def test_a_card_of_another_model_may_be_slower_but_must_be_up():
    assert faults(night(adapter()), night(adapter(device_id="101b", rate=200))) == []
    assert faults(night(adapter()), night(adapter(device_id="101b", state="down"))) == [
        ("port-down", "port.state", FIRST)
    ]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"state": "down"}, []),
        ({"state": "init"}, [("port-down", "port.state", FIRST)]),
        ({"lanes": 1, "rate": 100}, [("narrow-port", "port.rate", FIRST)]),
        ({"lanes": 2, "rate": 200}, []),
    ],
)
def test_a_port_on_its_first_night(values, expected):
    assert faults(night(adapter(**values))) == expected


@pytest.mark.parametrize(
    ("rates", "second_model", "is_sick"),
    [
        ((400, 10), "1021", True),
        ((400, 10), "101b", False),
        ((400, 40), "1021", False),
        ((10, 10), "1021", False),
    ],
)
def test_a_port_at_sdr_beside_a_twin(rates, second_model, is_sick):
    ports = adapter(rate=rates[0], lanes=4), adapter(0x22, device_id=second_model, rate=rates[1], lanes=4)
    assert faults(night(*ports)) == ([("slow-port", "port.rate", address(0x22))] if is_sick else [])


@pytest.mark.parametrize(
    ("counter", "counts", "rule"),
    [
        ("link_downed", [3, 4], None),
        ("link_downed", [3, 5], "port-flaps"),
        ("carrier_losses", [1, 400], "port-flaps"),
        ("carrier_losses", [5, 4, 3, 2, 5, 4, 3, 2], None),  # It reboots every night.
        ("symbol_errors", [40, 49], None),
        ("symbol_errors", [40, 50], "port-errors"),
        ("buffer_overruns", [0, 1], "port-errors"),
    ],
)
def test_counters_that_rise(counter, counts, rule):
    nights = [night(adapter(**{counter: count})) for count in counts]
    assert faults(*nights) == ([(rule, f"port.{counter}", FIRST)] if rule else [])
