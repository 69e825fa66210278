from prometheus_client.parser import text_string_to_metric_families

from tests.lab import machines


def test_a_port_that_is_down_has_a_state_and_no_rate(site):
    machine = machines.cpu_only("node")
    for machine.nics[1].up in (True, False):
        site.observe(machine)
    samples = {
        family.name: {sample.labels.get("component"): sample.value for sample in family.samples}
        for family in text_string_to_metric_families(site.run("export", "prometheus").out)
    }
    up, down = (nic.address for nic in machine.nics)
    assert samples["inv_port_up"] == {up: 1, down: 0}
    assert samples["inv_port_rate_bytes_per_second"] == {up: 50e9}
