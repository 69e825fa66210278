"""Schedulers' node lists, for `ingest` and as host lists."""

import pytest

from collector.inventory.load import load
from tests.lab import machines
from tests.lab.node_lists import kubernetes, kubernetes_node, slurm, slurm_node

NODE = machines.cpu_only("n1")
LABELS = {"node-role.kubernetes.io/worker": "", "topology.kubernetes.io/zone": "a"}
SLURM = slurm(slurm_node(NODE, address="127.0.0.2"), slurm_node(NODE, ["FUTURE"], name="later"))
KUBERNETES = kubernetes(kubernetes_node(NODE, {}, LABELS))


def said(site, content):
    site.start_afresh()
    (site.folder / "nodes").write_bytes(content if isinstance(content, bytes) else content.encode())
    assert site.json("ingest", "nodes")["stored"] == ["n1"]
    return site.json("export", "schedulers")[0]


@pytest.mark.parametrize(
    ("text", "state"),
    [
        (slurm(slurm_node(NODE, ["IDLE", "CLOUD", "POWERED_DOWN"])), "in service"),
        (slurm(slurm_node(NODE, ["MIXED", "DRAIN"])), "draining"),
        (slurm(slurm_node(NODE, ["IDLE", "FAIL"])), "drained"),
        (slurm(slurm_node(NODE, ["IDLE", "NOT_RESPONDING"])), "down"),
        (slurm(slurm_node(NODE) | {"state": "idle", "state_flags": ["DRAIN"]}), "drained"),
        (KUBERNETES, "in service"),
        (kubernetes(kubernetes_node(NODE, {}, unschedulable=True)), "drained"),
        (kubernetes(kubernetes_node(NODE, {}, ready="Unknown")), "down"),
    ],
    ids=lambda value: value[:10],
)
def test_states(site, text, state):
    assert said(site, text)["state"] == state


def test_as_host_lists(site):
    said(site, SLURM)
    inventory = load(site.folder / "nodes")
    assert (inventory.targets["n1"].address, inventory.fleet.groups) == ("127.0.0.2", {"main": ["n1"]})
    said(site, KUBERNETES)
    fleet = load(site.folder / "nodes").fleet
    assert (fleet.groups, fleet.labels) == ({"worker": ["n1"]}, {"n1": {"zone": "a"}})


@pytest.mark.parametrize("text", [SLURM, KUBERNETES], ids=["slurm", "kubernetes"])
def test_as_people_save_them(site, text):
    clean = said(site, text), load(site.folder / "nodes")
    for saved in (text.replace("\n", "\r\n").encode("utf-16"), f"Warning: old client\n{text}\n$ "):
        assert (said(site, saved), load(site.folder / "nodes")) == clean


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (SLURM[:200], "is it cut off?"),
        (f"{SLURM}\n{SLURM}", "several node lists"),
        ('{"nodes": []}', "has no node"),
        ('{"nodes": [], "errors": [{"error": "Unable to contact"}]}', "with an error: Unable to contact"),
        ('{"sinfo": [{}]}', "scontrol show nodes --json"),
        ('{"nodes": [{"id": 1}]}', "not a list of nodes as Slurm prints it"),
        ('{"nodes": [{"name": "a;b"}]}', "is not a valid host name"),
        ('{"kind": "List", "items": [{"kind": "Pod"}]}', "kubectl get nodes"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_no_node_list(site, text, complaint):
    (site.folder / "nodes").write_text(text)
    site.run("ingest", "nodes").assert_refused(complaint)
    site.run("audit", "-i", "nodes").assert_refused(complaint)
    assert not site.db.exists()
