"""`inv diff` of many hosts against one that is known to be good."""

from tests.lab import machines


def test_many_hosts_and_a_known_good_one(lab):
    answer = lab.json("diff", "gpu001", "gpu[016-017]", "gpu002")
    assert [(each["host"], each["verdict"]) for each in answer["hosts"]] == [
        ("gpu002", "same"),
        ("gpu016", "same"),
        ("gpu017", "different"),
    ]
    assert answer["changes"] == lab.json("diff", "gpu001", "gpu017")["changes"]
    assert lab.run("diff", "gpu001", "gpu[001-003]") == (
        0,
        "",
        "same as gpu001: gpu[002-003] (2 of 2 hosts)\n",
    )
    result = lab.run("diff", "gpu001", "@mi300x&gpu[001-002]@10d")
    assert " ".join(result.out.split()).endswith("gpu.driver_version 16 GPUs 6.10.5 6.8.5 gpu[001-002]")
    assert "only one side's value is known" in lab.run("diff", "gpu001", "nv[01-02]").err
    lab.run("diff", "gpu001", "gpu[021-024]").assert_refused("unknown hosts gpu[023-024]")
    lab.run("diff", "gpu001", "gpu[001]").assert_refused("no host to compare")
    lab.run("diff", "gpu001", "gpu002", "gpu002@7d").assert_refused("two different times")


def test_a_host_that_was_never_read_does_not_match(site):
    site.night_of([machines.cpu_only(f"n{number}") for number in (1, 2, 3)], down={"n3"})
    result = site.run("diff", "n1", "n[2-3]")
    assert result.status == 1
    assert result.err.endswith("not read, so not compared: n3 (1 of 2 hosts)\n")
