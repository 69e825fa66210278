"""What must hold for any evidence. `INV_EXAMPLES=50` tries fifty times as many examples."""

import copy
import json
import math
import os
import re
import tempfile
from collections import Counter
from dataclasses import replace
from datetime import timedelta
from functools import cache
from types import SimpleNamespace

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from collector import capture, normalize
from collector.probe.wire import canonical, digest
from collector.schema import plain
from db.changes.history import KnownFacts, PastChanges, advance
from reports.changes.diff import diff
from tests.lab import machines, roots
from tests.lab.archives import contents
from tests.lab.standins import nvml
from tests.site import FIRST_NIGHT, night


def examples(count):
    return settings(
        max_examples=count * int(os.environ.get("INV_EXAMPLES", "1")),
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


BUILDS = {
    "mi300x": machines.mi300x,
    "partitioned": lambda name: machines.mi300x(name, "DPX"),
    "mi300a": machines.mi300a,
    "mi210": lambda name: machines.instinct(name, "740f", "AMD Instinct MI210"),
    "h100": machines.h100,
    "cpu": machines.cpu_only,
}

EVENTS = {
    "reboot": lambda machine: machine.reboot(),
    "kernel": lambda machine: vars(machine).update(kernel=machine.kernel + "1"),
    "driver": lambda machine: machine.upgrade_driver("6.10.5"),
    "no driver": lambda machine: vars(machine).update(driver_loaded=not machine.driver_loaded),
    "no root": lambda machine: vars(machine).update(as_root=not machine.as_root),
    "renumber": lambda machine: machine.renumber_buses(1),
    "lose GPU": lambda machine: machine.gpus and machine.gpus.pop(0),
    "replace GPU": lambda machine: machine.gpus and machine.replace_gpu(-1),
    "VBIOS": lambda machine: machine.gpus and vars(machine.gpus[0]).update(vbios="113-NEW"),
    "off the bus": lambda machine: machine.gpus and vars(machine.gpus[-1]).update(responding=False),
    "lose DIMM": lambda machine: machine.dimms["DIMM_C1"] and machine.lose_dimm("DIMM_C1"),
    "lose NIC": lambda machine: machine.nics and machine.nics.pop(0),
    "lose disk": lambda machine: machine.disks and machine.disks.pop(0),
}

JUNK = [
    *("", " ", "\n", "\0", "\ud800", "²", "٣", "(", "N/A", "nan", "inf", "1e999", "0x", "..", "/", ":", "="),
    *("0", "1", "-1", "255", "4294967295", "9" * 15, "9" * 19, "9" * 5000, "0x" + "f" * 17, "0-99999"),
    *("[]", "{}", "null", "[1]", '{"a": 1}', "0000:05:00.0", "ffff:ff:ff.7", "00", "ff" * 40),
]

builds = st.sampled_from(list(BUILDS))
events = st.lists(st.sampled_from(list(EVENTS)), max_size=3).map(tuple)
#: A seed, and the share of paths that it harms.
harms = st.tuples(st.randoms(use_true_random=True), st.sampled_from([0.003, 0.02, 0.1, 0.4]))


@cache
def probed(build, happened=(), name="node"):
    machine = BUILDS[build](name)
    del machine.gpus[3:]
    for event in happened:
        EVENTS[event](machine)
    with tempfile.TemporaryDirectory() as folder:
        return roots.capture(machine, folder if not happened and nvml.can_build() else None)


def garbled(text, random):
    words = re.split(r"([\s:=,/-])", text)
    words[random.randrange(len(words))] = random.choice(JUNK)
    lines = text.splitlines(keepends=True) or [""]
    line = random.randrange(len(lines))
    cut = random.randrange(len(text) + 1)
    return random.choice(
        [
            *["".join(words)] * 3,
            random.choice(JUNK),
            re.sub(r"\d+", lambda number: random.choice([number[0]] * 5 + JUNK[17:24]), text),
            "".join(lines[:line] + lines[line + 1 :]),
            text[:cut],
            text[:cut] + random.choice("0f9") + text[cut + 1 :],
            text * 2,
        ]
    )


def damaged(document, random, share):
    """Still a valid capture, but with evidence that is garbled, missing, unread or in the wrong place."""
    document = copy.deepcopy(document)

    def harm(texts, unread):
        for path in [path for path in texts if random.random() < share]:
            kind = random.randrange(9)
            if kind > 3:
                texts[path] = garbled(texts[path], random)
            elif kind == 3:
                texts[path] = random.choice(list(texts.values()))
            elif kind == 2:
                texts[garbled(path, random)] = texts.pop(path)
            else:
                del texts[path]
                unread.update({path: "denied"} if kind else {})

    harm(document["readings"], {})
    for name, section in list(document["sections"].items()):
        del section["digest"]
        harm(section["files"], section["unread"])
        harm(section["links"], section["unread"])
        listings = {path: "\n".join(names) for path, names in section["dirs"].items()}
        harm(listings, section["unread"])
        section["dirs"] = {path: text.splitlines() for path, text in listings.items()}
        if random.random() < share / 4:
            section["status"] = random.choice(capture.STATUSES)
        section["digest"] = digest(canonical(section))
        if random.random() < share / 8:
            del document["sections"][name]
    return document


def snapshot(document):
    taken = capture.from_document(document)
    return normalize.with_readings(normalize.derive(taken.evidence()), taken.readings)


def state(name, facts):
    return SimpleNamespace(name=name, known=KnownFacts(facts, FIRST_NIGHT))


@examples(30)
@given(builds, harms)
def test_normalizers_never_raise_and_give_what_can_be_stored(build, harm):
    for record in snapshot(damaged(probed(build), *harm)).values():
        for name in record.stored():
            value = plain(getattr(record, name))
            if isinstance(value, str):
                value.encode()
            elif isinstance(value, float):
                assert math.isfinite(value), (record.ref, name)
            elif value is not None:
                assert -(2**63) <= value < 2**63, (record.ref, name)


@examples(15)
@given(builds, harms)
def test_a_snapshot_never_differs_from_itself(build, harm):
    document = damaged(probed(build), *harm)
    first, second = (normalize.derive(capture.from_document(document).evidence()) for _ in range(2))
    for name in ("node", "twin"):
        assert diff(state("node", first), state(name, second), everything=True).changes == []
    known, found = advance(
        KnownFacts(first, FIRST_NIGHT), second, FIRST_NIGHT + timedelta(days=1), PastChanges()
    )
    assert (known.facts, found) == (first, [])


@examples(20)
@given(builds, st.none() | builds, events, events, st.none() | harms, st.sampled_from(["node", "other"]))
@example("mi300x", None, (), ("no driver", "renumber"), None, "node")
def test_diff_is_symmetric(build, other_build, ours, theirs, harm, name):
    document = probed(other_build or build, theirs, name)
    a = state("node", snapshot(probed(build, ours)))
    b = state(name, snapshot(damaged(document, *harm) if harm else document))
    there, back = diff(a, b, everything=True), diff(b, a, everything=True)
    opposite = {"added": "removed", "removed": "added"}

    def listed(found):
        """A device that has moved is named by its new place, which is the other one on the way back."""
        return Counter((each.field, each.kind, each.old, each.new) for each in found)

    assert listed(item.change for item in there.changes) == listed(
        replace(change, kind=opposite.get(change.kind, change.kind), old=change.new, new=change.old)
        for change in (item.change for item in back.changes)
    )
    assert there.not_compared == back.not_compared


@examples(2)
@given(builds, st.lists(st.tuples(events, st.none() | harms), min_size=3, max_size=3), st.data())
def test_any_order_of_ingest_gives_the_same_history(site, build, nights, data):
    for number, (happened, harm) in enumerate(nights, 1):
        document = probed(build, happened)
        (site.folder / f"{number}.json").write_text(
            json.dumps(damaged(document, *harm) if harm else document)
        )
    in_order = list(range(1, len(nights) + 1))
    shuffled = data.draw(st.permutations(in_order).filter(lambda order: order != in_order))
    histories = []
    for order in (in_order, [*shuffled, shuffled[0]]):
        site.db.unlink(missing_ok=True)
        for number in order:
            assert site.run("ingest", f"{number}.json", "--host", "node", "--at", night(number)).status == 0
        histories.append(contents(site.db))
    assert histories[0] == histories[1]
