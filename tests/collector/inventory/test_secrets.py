"""No secret in an inventory reaches a label or a message."""

import pytest

from collector.inventory.load import load
from tests.lab import machines

SECRET = "hunter2"


def save(site, text, name="hosts.csv"):
    (site.folder / name).write_text(text)
    return site.folder / name


@pytest.mark.parametrize(
    "column",
    [
        *("BMC password", "IPMI PW", "root_pw", "RootPW", "API key", "iLO pass", "pass2", "P/W", "passwd"),
        *("Credentials", "BMC login", "BIOS PIN", "SNMP community", "auth", "PSK", "Kennwort", "密码"),
        *("BMC pwrd", "IPMI Kg", "iLO code", "root", "LUKS", "TOTP"),
    ],
)
def test_a_column_that_is_named_like_a_secret_is_left_out_and_named(site, column):
    inventory = load(save(site, f"host,rack,{column}\nn1,r1,{SECRET}\nn1,r1,other\n"))
    assert inventory.fleet.labels == {"n1": {"rack": "r1"}}
    assert inventory.warnings[0].endswith(": " + column.lower().replace(" ", "_").replace("/", "_"))


def test_ordinary_columns_stay(site):
    columns = ["pwr_feed", "passthrough", "bypass", "keyboard", "author", "private_ip", "spine", "mapping"]
    columns += ["bootproto", "footprint", "hotplug", "site_code", "root_disk", "weight"]
    inventory = load(save(site, f"host,login,{','.join(columns)}\nn1,yes{',x7' * len(columns)}\n"))
    assert (list(inventory.fleet.labels["n1"]), inventory.warnings) == (["login", *columns], [])


def test_secrets_under_innocent_names(site):
    text = f"host,notes,console\nn1,spare,https://me:{SECRET}@n1/kvm?sid={SECRET}\nn2,root pw: {SECRET},\n"
    assert load(save(site, text)).fleet.labels == {"n1": {"console": "https://n1/kvm"}}


def test_a_value_that_looks_like_a_password(site):
    text = "host,misc,model,mail\nn1,Winter2026!,DL380-Gen11a,Ops2@example.org\n"
    assert list(load(save(site, text)).fleet.labels["n1"]) == ["model", "mail"]


def test_a_header_of_two_words_does_not_shift_a_password_into_another_column(site):
    result = site.run("audit", "-i", save(site, f"hostname BMC password\nn1 {SECRET}\n", "hosts"))
    result.assert_refused(":2:", "commas")


def test_labels_and_conditions_in_yaml(site):
    url = f"http://boot/a?token={SECRET}"
    text = f"""
hosts:
  - name: n1
    labels: {{rack: r1, bmc_pw: {SECRET}}}
    expect: {{bios.BootUri: ["{url}", "http://boot?/b"], bios.AdminPw: {SECRET}}}
waive: [{{field: bios.BootUri, value: "{url}", reason: a trial}}]
rollouts: [{{name: boot, set: {{bios.BootUri: "{url}"}}}}]
"""
    fleet = load(save(site, text, "inventory.yaml")).fleet
    assert SECRET not in fleet.to_json()
    assert [expectation.allowed for expectation in fleet.expectations] == [
        ["http://boot/a", "http://boot?/b"]
    ]
    assert fleet.waivers[0].values == fleet.plans[0].targets["bios.BootUri"] == ["http://boot/a"]


@pytest.mark.parametrize(
    "settings",
    [
        *("bmc: {password:%s}", "bmc: {password=%s}", "bmc: {password %s}", "bmc: {user: inv,%s}"),
        *("bmc: {pw:%s, pw:%s}", "bmc: {timeout: 5 password:%s}", "bmc: {user:inv/%s}", "password:%s"),
        *("ipmi:%s", "address: 'ssh://root:%s@n1'", "user: root password:%s"),
        *("password;%s", "port: 22 password %s"),
    ],
)
def test_a_typo_is_not_echoed(site, settings):
    path = save(site, "hosts: [n1]\ndefaults: {" + settings.replace("%s", SECRET) + "}\n", "inventory.yaml")
    result = site.run("audit", "-i", path)
    result.assert_refused(":2:")
    assert SECRET not in result.err


def test_an_ingest_says_what_it_left_out(site):
    path = save(site, f"host,rack,IPMI PW,API key\nn1,r1,{SECRET},{SECRET}\n")
    assert "api_key, ipmi_pw" in site.run("ingest", site.root(machines.cpu_only("n1")), "-i", path).err
    assert SECRET.encode() not in site.db.read_bytes()
