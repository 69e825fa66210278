import pytest

from collector.schema import Agent
from reports.topology.visibility import CUDA, HIP, OMP, ORDINAL, ROCR, resolve
from tests.lab import amd, machines

UUIDS = ["GPU-aa00000000000000", "GPU-ab00000000000000", "GPU-c000000000000000", None]
GPUS = [Agent(component=str(number), partition=0, uuid=uuid) for number, uuid in enumerate(UUIDS)]


@pytest.mark.parametrize(
    ("environment", "hsa", "hip", "warning"),
    [
        ({}, "0123", "0123", None),
        ({ROCR: "2,0", HIP: "1"}, "20", "0", None),
        ({HIP: "3,1"}, "0123", "31", None),
        ({CUDA: "1"}, "0123", "1", None),
        ({HIP: "1", CUDA: "1"}, "0123", "1", None),
        ({HIP: "1", CUDA: "2"}, "0123", "1", "disagree"),
        ({ROCR: "gpu-C000000000000000, 0"}, "20", "20", None),
        ({ROCR: "GPU-ab"}, "1", "1", "part of a UUID"),
        ({ROCR: "3,GPU-a,2"}, "3", "3", "ambiguous"),
        ({ROCR: "", HIP: "0"}, "", "", "empty"),
        ({ROCR: "1,9,2"}, "1", "1", "the rest of the list is ignored"),
        ({ROCR: "1,-1,2"}, "1", "1", "the rest of the list is ignored"),
        ({ROCR: "1,1,2"}, "1", "1", "repeated"),
        ({ROCR: "0 1"}, "", "", "spaces"),
        ({ROCR: "2,0", HIP: "2"}, "20", "", "no visible GPU"),
        ({ROCR: "01,2"}, "12", "12", None),
        ({HIP: "1,1,2"}, "0123", "12", None),
        ({CUDA: "2,GPU-c000000000000000,0,"}, "0123", "20", None),
        ({HIP: "0, 1,2"}, "0123", "0", "spaces"),
        ({HIP: "0 ,1"}, "0123", "", "spaces"),
        ({HIP: "2,01,3"}, "0123", "2", "the rest of the list is ignored"),
        ({HIP: "2,,3"}, "0123", "2", "the rest of the list is ignored"),
        ({HIP: "3,GPU-a,2"}, "0123", "302", "part of a UUID"),
        ({HIP: "3,GPU-C000000000000000"}, "0123", "3", "the rest of the list is ignored"),
        ({HIP: "", CUDA: ""}, "0123", "", "empty"),
        ({ORDINAL: "1"}, "0123", "0123", "OpenCL"),
    ],
)
def test_as_the_runtimes_have_it(environment, hsa, hip, warning):
    job = resolve(GPUS, environment)
    seen = {library: "".join(agent.component for agent in agents) for library, agents in job.seen_by.items()}
    assert seen == {"hsa": hsa, "hip": hip, "rccl": hip, "rocdecode": hip, "openmp": hsa}
    assert warning in job.warnings[0] if warning else not job.warnings


@pytest.mark.parametrize(
    ("environment", "default", "warns"),
    [
        ({}, 0, False),
        ({OMP: "3", HIP: "0"}, 3, False),
        ({OMP: "1", ROCR: "2,0"}, 1, False),
        ({OMP: "2", ROCR: "2,0"}, None, True),
        ({OMP: "0,1"}, None, True),
        ({OMP: ""}, None, True),
        ({ROCR: ""}, None, False),
    ],
)
def test_openmps_default_device_is_one_of_hsas(environment, default, warns):
    job = resolve(GPUS, environment)
    assert (job.openmp_default, any(OMP in warning for warning in job.warnings)) == (default, warns)


def test_ordinals_count_partitions_in_kfds_order(site):
    machine = machines.mi300x("node", "DPX")
    machine.gpus.reverse()
    site.observe(machine)
    arguments = ("show", "node", "--env", f"{ROCR}=3,0", "--env", f"{HIP}=1")
    visible = site.json(*arguments)["visible"]
    assert [(row["pci_address"], row["partition"]) for row in visible["hsa"]] == [
        ("0000:c7:00.0", 1),
        ("0000:e5:00.0", 0),
    ]
    assert [row["pci_address"] for row in visible["hip"]] == ["0000:e5:00.0"]
    assert "rocDecode 0 0000:e5:00.0" in " ".join(site.run(*arguments).out.split())
    arguments += ("--env", f"{OMP}=1")
    assert site.json(*arguments)["openmp_default"] == 1
    assert "OpenMP 1 (default) 0000:e5:00.0" in " ".join(site.run(*arguments).out.split())
    site.run("show", "node", "--env", "HIP_VISIBLE_DEVICE=0").assert_refused(f'did you mean "{HIP}"')


def test_the_variables_are_recorded_and_are_no_drift(site, monkeypatch):
    site.inventory(machines.mi300x("swapped"), hosts=["real"])
    site.run("scan")
    monkeypatch.setenv(ROCR, "")
    monkeypatch.setenv(HIP, "1,0")
    monkeypatch.setenv(OMP, "1")
    assert site.json("scan")["changes"] == []
    found = [[row[name.lower()] for name in (ROCR, HIP, CUDA, OMP)] for row in site.json("export", "hosts")]
    assert found == [["", "1,0", None, "1"], [None] * 4]
    assert len(site.json("export", "gpus", "swapped")) == 8


def test_an_unreadable_gpu_keeps_its_ordinal_and_an_unbound_one_does_not(site):
    machine = machines.mi300x("node")
    site.observe(machine)

    def third():
        site.observe(machine)
        job = site.json("show", "node", "--env", f"{ROCR}=2")
        return job["visible"]["hsa"][0]["pci_address"], len(job["warnings"])

    machine.unreadable = {f"{amd.NODES}/4/properties"}
    assert third() == ("0000:47:00.0", 1)
    machine.unreadable, machine.gpus[2].bound = set(), False
    assert third() == ("0000:65:00.0", 0)
