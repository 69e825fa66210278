import pytest

from collector.scan import host_by_host
from tests.lab import machines
from tests.lab.relay import Relay
from tests.lab.sshd import free_port, make_key, public


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(host_by_host, "FIRST_PAUSE_SECONDS", 0.01)


@pytest.mark.parametrize("transport", ["ssh", "openssh"])
@pytest.mark.parametrize(("drops", "failures"), [(2, {}), (3, {"node": "connection_failed"})])
def test_a_transient_fault_is_tried_twice_more(site, sshd, quick_retries, transport, drops, failures):
    sshd.known_hosts.write_text(f"* {public(sshd.host_keys[0])}\n")
    with Relay(sshd.port, drops=drops) as relay:
        settings = sshd.settings() | {"port": relay.port, "transport": transport}
        del settings["retries"]
        site.inventory(machines.cpu_only("node"), settings=settings)
        assert (site.reasons(), relay.connections) == (failures, 3)


@pytest.mark.parametrize("transport", ["ssh", "openssh"])
def test_a_denied_login_is_not_tried_again(site, sshd, quick_retries, transport):
    sshd.known_hosts.write_text(f"* {public(sshd.host_keys[0])}\n")
    stranger = {"identity_file": str(make_key(site.folder / "stranger")), "transport": transport}
    with Relay(sshd.port) as relay:
        settings = sshd.settings() | stranger | {"port": relay.port, "retries": 5}
        site.inventory(machines.cpu_only("node"), settings=settings)
        assert (site.reasons(), relay.connections) == ({"node": "login_denied"}, 1)


def test_retry_failed_goes_over_the_last_scans_failures(site, sshd):
    fleet = [machines.cpu_only(name) for name in ("a", "b")]
    late = {"name": "late[1-2]", "root": str(site.root(fleet[0]))}
    site.inventory(*fleet, settings=sshd.settings(), hosts=[late | {"port": free_port()}])
    assert site.reasons() == {"late1": "refused", "late2": "refused"}
    site.inventory(*fleet, settings=sshd.settings(), hosts=[late])
    assert sorted(site.json("scan", "--retry-failed")["stored"]) == ["late1", "late2"]
    assert site.run("scan", "--retry-failed").status == 0
    assert sshd.logins() == 4


def test_a_retry_has_the_failures_of_every_shard(site):
    site.inventory(hosts=[{"name": "n[1-8]", "root": "/nowhere"}])
    failed = [site.reasons("--shard", f"{number}/2") for number in (1, 2)]
    assert (all(failed), len(site.reasons("--retry-failed"))) == (True, 8)
